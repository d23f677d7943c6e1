//! Remembers across runs which values were in no tracked file when they first turned up.
//!
//! Without this, running `git add` on a file that contains a secret would make the secret count as
//! public at the next start. Each value is recorded as an empty file, named by the value's SHA-256.

use cordis_sdk::{Result, fs};
use sha2::{Digest, Sha256};

/// The folder's name is the version of the format.
const VERSION: &str = "v1";

/// The path of the marker file for `value`. Returns None if the config grants no writable folder.
fn path(value: &str) -> Option<String> {
    let folder = fs::folders().into_iter().find(|folder| folder.writable)?;
    Some(format!("{}/{VERSION}/{:x}", folder.path, Sha256::digest(value)))
}

pub async fn was_private(value: &str) -> Result<bool> {
    let Some(path) = path(value) else { return Ok(false) };
    Ok(fs::stat(path).await?.is_some())
}

pub async fn note_private(value: &str) -> Result<()> {
    let Some(path) = path(value) else { return Ok(()) };
    if !was_private(value).await? {
        fs::replace(path, Vec::new(), None).await?;
    }
    Ok(())
}

//! The files that `bearerFile` names. Each holds a key and the URL that it was stored for. The host
//! sends the key nowhere else, whatever a config says.

use std::io::{self, ErrorKind, Write};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use url::Url;

use super::grant::is_under;
use crate::capabilities::{Home, home::create_private};
use cordis_kernel::{Error, Result};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct StoredKey {
    version: u32,
    /// The key goes only to this scheme, host and port, and only to paths under this one.
    url: Url,
    key: String,
}

/// Returns the key in the file `name`, if it was stored for `url`.
pub(super) fn read(home: &Home, name: &str, url: &Url) -> Result<String> {
    let path = home.keys().join(name);
    let failed = |why: &str| {
        Error::Failed(format!("the key file {} {why}. Store the key again", path.display()))
    };
    let bytes = std::fs::read(&path).map_err(|error| match error.kind() {
        ErrorKind::NotFound => failed("does not exist"),
        _ => failed(&format!("cannot be read: {error}")),
    })?;
    // The parser's message is left out, because it could quote the key.
    let stored = serde_json::from_slice(&bytes).ok();
    let stored = stored.filter(|own: &StoredKey| own.version == VERSION && !own.key.is_empty());
    let stored = stored.ok_or_else(|| failed("is damaged, or is from a newer version"))?;
    if !is_under(url, &stored.url) {
        return Err(Error::Denied(format!(
            "the key in {name} was stored for {}, so it is not sent to {url}. Name another key",
            stored.url
        )));
    }
    Ok(stored.key)
}

/// A key under a temporary name, with which it can be tried. Dropping this deletes the key.
pub struct DraftKey(NamedTempFile);

impl DraftKey {
    /// Writes `key` for `url` to a new file that only the current user can read.
    pub fn new(home: &Home, url: Url, key: String) -> io::Result<Self> {
        create_private(&home.keys())?;
        let mut file = NamedTempFile::with_prefix_in("draft-", home.keys())?;
        file.write_all(&serde_json::to_vec(&StoredKey { version: VERSION, url, key })?)?;
        file.as_file().sync_all().map(|()| Self(file))
    }

    /// What `bearerFile` calls the draft.
    pub fn name(&self) -> String {
        self.0.path().file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// Stores the key as the file `name`, in the place of any key of that name.
    pub fn keep(self, name: &str) -> io::Result<()> {
        let path = self.0.path().with_file_name(name);
        Ok(self.0.persist(path).map(drop)?)
    }
}

//! The images of `--attach`.

use base64::{Engine, prelude::BASE64_STANDARD};
use cordis_sdk::{
    Error, Result, fail,
    harness::images,
    lifecycle::{self, Binding},
};

pub const IMAGES: &str = "cordis:harness/images";

/// Stores files that are given in base64, and returns the JSON of each one's `Image`.
pub async fn store(files: Vec<String>) -> Result<Vec<String>> {
    if !files.is_empty() && lifecycle::provider(IMAGES) != Binding::Up {
        fail!("no entry stores images. Add one with `name: builtin:images` to the config");
    }
    let mut stored = Vec::new();
    for (file, number) in files.iter().zip(1..) {
        let failed = |why: &str| {
            Error::Failed(format!("cannot attach file {number} of {}: {why}", files.len()))
        };
        let bytes = BASE64_STANDARD.decode(file).map_err(|error| failed(&error.to_string()))?;
        stored.push(images::add(bytes).await.map_err(|error| failed(error.message()))?);
    }
    Ok(stored)
}

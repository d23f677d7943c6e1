//! Stores the images that messages refer to. Each is one file, named by its SHA-256, so an image is
//! stored once however many messages and conversations have it.

mod container;
mod fit;

use cordis_sdk::{
    Error, NoConfig, Result, fail,
    fs::{self, Mode},
    harness::Image,
    provide,
};
use sha2::{Digest, Sha256};

use self::fit::{Fitted, MAX_BYTES};

cordis_sdk::plugin!(apply, {
    "description": "Scales and stores images",
    "grants": { "provide": ["cordis:harness/images"], "fs": [{ "path": "$home/images", "access": "write" }] },
    "limits": { "memory": "1GiB", "message": "128MiB", "cpu": "1m", "time": "10m", "calls": 4096, "open": 4096 },
});
provide!(images, Images);

/// The folder's name is the version of the format.
const VERSION: &str = "v1";

async fn apply(_: NoConfig) -> Result<()> {
    folder().map(drop)
}

fn folder() -> Result<String> {
    let granted = fs::folders().into_iter().find(|folder| folder.writable);
    let granted = granted
        .ok_or(Error::failed("it needs an `fs` grant with `access: write` to keep images in"))?;
    Ok(format!("{}/{VERSION}", granted.path))
}

struct Images;

impl provide::images::Guest for Images {
    async fn add(bytes: Vec<u8>) -> Result<String> {
        let Fitted { bytes, media_type, width, height } = fit::fit(bytes)?;
        let sha256 = format!("{:x}", Sha256::digest(&bytes));
        let path = format!("{}/{sha256}", folder()?);
        // Writing fails if the file exists, as it does when the image has been stored before.
        if let Err(error) = fs::replace(path.clone(), bytes, None).await
            && fs::stat(path).await?.is_none()
        {
            return Err(error);
        }
        Ok(serde_json::to_string(&Image { sha256, media_type: media_type.into(), width, height })?)
    }

    async fn get(sha256: String) -> Result<Vec<u8>> {
        if sha256.len() != 64 || !sha256.bytes().all(|c| c.is_ascii_hexdigit()) {
            fail!("`{sha256}` is not a SHA-256");
        }
        fs::open(format!("{}/{sha256}", folder()?), Mode::Read)
            .await?
            .read(0, MAX_BYTES as u32)
            .await
    }
}

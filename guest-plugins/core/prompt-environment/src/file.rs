//! Reads bounded parts of files. A file that is missing or cannot be read gives `None`, since no
//! fact in the prompt is worth failing a turn for.

use cordis_sdk::fs::{self, Kind, Mode};

/// Enough for a file that holds one path, one ref or a few settings.
pub const SMALL: u32 = 4096;

/// Reads the first `bytes` of a file.
pub async fn start(path: String, bytes: u32) -> Option<String> {
    read(path, 0, bytes).await
}

/// Reads the last `bytes` of a file.
pub async fn end(path: String, bytes: u32) -> Option<String> {
    let found = fs::stat(path.clone()).await.ok()?.filter(|found| found.kind == Kind::File)?;
    read(path, found.size.saturating_sub(bytes.into()), bytes).await
}

pub async fn exists(path: String) -> bool {
    matches!(fs::stat(path).await, Ok(Some(_)))
}

async fn read(path: String, offset: u64, bytes: u32) -> Option<String> {
    let file = fs::open(path, Mode::Read).await.ok()?;
    Some(String::from_utf8_lossy(&file.read(offset, bytes).await.ok()?).into())
}

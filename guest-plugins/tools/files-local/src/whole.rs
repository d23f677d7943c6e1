//! Work that needs all of a file's bytes.

use cordis_sdk::{
    Error, Result, fail,
    fs::{self, Kind, Mode},
};

const MAX_BYTES: u64 = 64 << 20;
/// The most that the host reads at once.
const BLOCK: u32 = 4 << 20;

pub async fn read(path: &str) -> Result<Vec<u8>> {
    let Some(found) = fs::stat(path.into()).await? else { fail!("there is no file {path}") };
    if found.size > MAX_BYTES {
        fail!("{path} is over {} MiB", MAX_BYTES >> 20);
    }
    let (file, mut bytes) = (fs::open(path.into(), Mode::Read).await?, Vec::new());
    for offset in (0..found.size).step_by(BLOCK as usize) {
        bytes.extend(file.read(offset, (found.size - offset).min(BLOCK.into()) as u32).await?);
    }
    Ok(bytes)
}

/// The bytes of `text` in the legacy encoding that the file now has, or else in UTF-8.
pub async fn encode_like(path: &str, text: String) -> Result<Vec<u8>> {
    let found = fs::stat(path.into()).await?;
    if found.is_none_or(|found| found.kind != Kind::File || found.size > MAX_BYTES) {
        return Ok(text.into());
    }
    let old = read(path).await?;
    match str::from_utf8(&old).is_err().then(|| legacy_text::decode(&old)) {
        Some(Ok((_, encoding))) => legacy_text::encode(&text, encoding)
            .map_err(|why| Error::Failed(format!("{path} {why}"))),
        _ => Ok(text.into()),
    }
}

//! Reads a log a page at a time. It takes no lock, so another process may be writing meanwhile.

use cordis_sdk::{
    Result,
    fs::{self, Mode},
    harness::LogPage,
};

use crate::header::Header;

/// The most that the host reads at once.
const MAX_BLOCK: u32 = 4 << 20;

pub async fn page(source: String, start: Option<u64>, bytes: u32) -> Result<LogPage> {
    let file = fs::open(source.clone(), Mode::Read).await?;
    let start = match start {
        Some(start) => start,
        None => Header::require(&file, &source).await?,
    };
    let (mut read, mut length) = (Vec::new(), bytes.clamp(1, MAX_BLOCK));
    let at_end = loop {
        let block = file.read(start + read.len() as u64, length).await?;
        read.extend_from_slice(&block);
        if block.len() < length as usize || block.contains(&b'\n') {
            break block.len() < length as usize;
        }
        length = MAX_BLOCK.min(length * 2);
    };
    let (lines, length) = session_log::lines::split(&read, at_end);
    Ok(LogPage { source, lines, next: (!at_end).then_some(start + length as u64) })
}

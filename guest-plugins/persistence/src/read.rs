//! Reads a log a page at a time. It takes no lock, so another process may be writing meanwhile.

use cordis_sdk::{
    Result, fail,
    fs::{self, Mode},
    harness::LogPage,
};
use serde::de::IgnoredAny;

use crate::header::Header;

/// The most that the host reads at once.
const MAX_BLOCK: u32 = 4 << 20;

/// Whether a last line with no line break was written to its end.
pub fn is_whole(line: &[u8]) -> bool {
    str::from_utf8(line).is_ok_and(|line| serde_json::from_str::<IgnoredAny>(line).is_ok())
}

pub async fn page(source: String, start: Option<u64>, bytes: u32) -> Result<LogPage> {
    let file = fs::open(source.clone(), Mode::Read).await?;
    let mut next = match start {
        Some(start) => start,
        None => Header::require(&file, &source).await?,
    };
    let (mut read, mut length) = (Vec::new(), bytes.clamp(1, MAX_BLOCK));
    let at_end = loop {
        let block = file.read(next + read.len() as u64, length).await?;
        read.extend_from_slice(&block);
        if block.len() < length as usize || block.contains(&b'\n') {
            break block.len() < length as usize;
        }
        length = MAX_BLOCK.min(length * 2);
    };
    let is_line = |line: &&[u8]| line.ends_with(b"\n") || (at_end && is_whole(line));
    let mut lines = Vec::new();
    for line in read.split_inclusive(|&byte| byte == b'\n').take_while(is_line) {
        match str::from_utf8(line.trim_ascii()) {
            Ok(text) => lines.push(text.to_owned()),
            Err(_) if lines.is_empty() => fail!("it is not UTF-8"),
            // The lines before it are good, and the next page fails.
            Err(_) => return Ok(LogPage { source, lines, next: Some(next) }),
        }
        next += line.len() as u64;
    }
    Ok(LogPage { source, lines, next: (!at_end).then_some(next) })
}

//! The `read` tool.

use std::fmt::Write;

use cordis_sdk::{
    Result, fail,
    harness::{FilePage, FileRange, files},
    text::plain,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Seen;

const USUAL_LINES: u64 = 2000;
/// With its numbers. It is under the pager's page, which then cuts only a single long line.
const MAX_BYTES: usize = 36_000;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    file_path: String,
    /// The first line, from 1.
    offset: Option<u64>,
    /// How many lines.
    limit: Option<u64>,
}

pub async fn read(
    Arguments { file_path, offset, limit }: Arguments,
    seen: &Seen,
) -> Result<String> {
    let first = offset.unwrap_or(1).max(1);
    let lines = limit.filter(|&limit| limit > 0).unwrap_or(USUAL_LINES);
    let range = FileRange { skip: first - 1, lines, bytes: MAX_BYTES as u32 };
    let Some(FilePage { path, stamp, text, mut more }) =
        files::read(file_path.clone(), range).await?
    else {
        fail!("there is no file {file_path}");
    };
    if text.is_empty() && first > 1 {
        fail!("{file_path} has fewer than {first} lines");
    }
    seen.with(|seen| seen.insert(path, stamp));
    let (mut shown, mut next) = (String::new(), first);
    for line in plain(&text).lines() {
        if !shown.is_empty() && shown.len() + line.len() > MAX_BYTES {
            more = true;
            break;
        }
        let _ = writeln!(shown, "{next}\t{line}");
        next += 1;
    }
    Ok(match more {
        true => format!("{shown}[There is more. To read on, call again with offset {next}.]"),
        false if shown.is_empty() => "[The file is empty.]".into(),
        false => shown,
    })
}

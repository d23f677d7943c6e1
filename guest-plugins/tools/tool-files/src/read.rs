//! The `read` tool.

use std::fmt::Write;

use cordis_sdk::{
    Attachments, Result, fail,
    harness::{FilePage, FileRange, Image, images},
    lifecycle::{self, Binding},
    text::plain,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    IMAGES, Seen,
    load::{Loaded, load},
    nearest,
};

const USUAL_LINES: u64 = 2000;
/// With its numbers. It is under the pager's page, which then cuts only a single long line.
const MAX_BYTES: usize = 36_000;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    /// Relative to the workspace, or absolute within it.
    file_path: String,
    /// The first line. Default 1.
    offset: Option<u64>,
    /// How many lines. Default 2000.
    limit: Option<u64>,
}

pub async fn read(
    Arguments { file_path, offset, limit }: Arguments,
    attachments: Attachments,
    seen: &Seen,
) -> Result<String> {
    let first = offset.unwrap_or(1).max(1);
    let lines = limit.filter(|&limit| limit > 0).unwrap_or(USUAL_LINES);
    let range = FileRange { skip: first - 1, lines, bytes: MAX_BYTES as u32 };
    let (FilePage { path, stamp, text, mut more }, encoding) = match load(&file_path, range).await?
    {
        Loaded::Text(page, encoding) => (page, encoding),
        Loaded::Image(bytes, format) => return show(&file_path, bytes, format, attachments).await,
        Loaded::Missing => fail!("{}", nearest::missing_file(&file_path).await),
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
    if let Some(encoding) = encoding {
        let _ = writeln!(shown, "[Decoded as {}, which `edit` and `write` keep.]", encoding.name());
    }
    Ok(match more {
        true => format!("{shown}[There is more. To read on, call again with offset {next}.]"),
        false if shown.is_empty() => "[The file is empty.]".into(),
        false => shown,
    })
}

/// Attaches an image to the result, and returns the text that goes with it.
async fn show(
    path: &str,
    bytes: Vec<u8>,
    format: &str,
    attachments: Attachments,
) -> Result<String> {
    let what = format!("{path} is a {format} image of {} bytes", bytes.len());
    if lifecycle::provider(IMAGES) != Binding::Up {
        fail!(
            "{what}. To show images, the user must add an entry for `builtin:images` to the config"
        );
    }
    let image: Image = match images::add(bytes).await {
        Ok(stored) => serde_json::from_str(&stored)?,
        Err(error) => fail!("{what}, and cannot be shown: {}", error.message()),
    };
    attachments.add(&image).await?;
    Ok(format!("{what}, attached at {}x{} pixels.", image.width, image.height))
}

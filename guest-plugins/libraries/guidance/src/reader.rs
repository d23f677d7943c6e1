//! Reads text that is meant for the model.
//!
//! A path in the workspace goes to the `files` service, whose provider may keep the workspace
//! elsewhere. The plugin's own `fs` grant serves all other paths, and links that lead from the
//! workspace to another part of its repository. It also serves files that are not UTF-8.

use std::path::Path;

use cordis_sdk::{
    Error, Result, fail,
    fs::{self, Kind, Mode},
    harness::{FileRange, files},
    text,
};
use legacy_text::{Encoding, Refusal};

use crate::places::is_in_workspace;

/// The start of a text file.
pub struct Text {
    /// The file's absolute path, with its links followed.
    pub real: String,
    /// It has no byte-order mark, and `\n` for each line end.
    pub content: String,
    /// Whether the file goes on.
    pub is_cut: bool,
}

/// Reads at most `bytes` of a file, or returns None if there is no such file. It fails for a file
/// that holds secrets or belongs to Git, since a stranger's link could lead to one.
pub async fn read(path: &str, bytes: u32) -> Result<Option<Text>> {
    let found = if is_in_workspace(path) {
        match files::read(path.into(), FileRange::up_to(bytes)).await {
            Ok(page) => {
                page.map(|page| Text { real: page.path, content: page.text, is_cut: page.more })
            }
            Err(error) => read_granted(path, bytes).await.ok().flatten().ok_or(error).map(Some)?,
        }
    } else {
        read_granted(path, bytes).await?
    };
    let Some(Text { real, content, is_cut }) = found else { return Ok(None) };
    if cordis_secrets::holds_secrets(&real, content.as_bytes()) {
        fail!("{path} is not used, because {real} holds secrets");
    }
    if Path::new(&real).iter().any(|part| part == ".git") {
        fail!("{path} is not used, because {real} is one of Git's own files");
    }
    let start = text::start(&content, bytes as usize);
    let is_cut = is_cut || start.len() < content.len();
    Ok(Some(Text { real, content: text::plain(start), is_cut }))
}

async fn read_granted(path: &str, bytes: u32) -> Result<Option<Text>> {
    let Some(found) = fs::stat(path.into()).await? else { return Ok(None) };
    let mut start = fs::open(path.into(), Mode::Read).await?.read(0, bytes).await?;
    let is_cut = found.size > start.len() as u64;
    // The cut may have split the last character.
    if let Err(error) = str::from_utf8(&start)
        && is_cut
        && error.error_len().is_none()
    {
        start.truncate(error.valid_up_to());
    }
    let content =
        String::from_utf8(start).map_or_else(|error| decode(error.as_bytes(), is_cut), Some);
    let content = content.filter(|content| !content.contains('\0')).ok_or_else(|| {
        Error::Failed(format!("{path} is not text. If it is, convert it to UTF-8 with `iconv`"))
    })?;
    Ok(Some(Text { real: found.path, content, is_cut }))
}

/// Decodes bytes that are not UTF-8, unless they are binary. The text is never written back, so a
/// few invalid bytes become U+FFFD and the rest is used.
fn decode(mut bytes: &[u8], is_cut: bool) -> Option<String> {
    // Half a character at the end would rule out the right encoding.
    if is_cut
        && Encoding::for_bom(bytes).is_none()
        && let Some(end) = bytes.iter().rposition(|&byte| byte == b'\n')
    {
        bytes = &bytes[..end];
    }
    match legacy_text::decode(bytes) {
        Ok((text, _)) => Some(text),
        Err(Refusal::Utf8) => Some(String::from_utf8_lossy(bytes).into()),
        Err(Refusal::Lossy(encoding)) => Some(encoding.decode(bytes).0.into()),
        Err(Refusal::Binary) => None,
    }
}

/// The names in a folder, sorted. There are none if `path` is missing or is a file.
pub async fn list(path: &str) -> Result<Vec<String>> {
    if !is_in_workspace(path) {
        return list_granted(path).await;
    }
    match files::list(path.into()).await {
        Err(error) => list_granted(path).await.or(Err(error)),
        names => names,
    }
}

async fn list_granted(path: &str) -> Result<Vec<String>> {
    if fs::stat(path.into()).await?.is_none_or(|found| found.kind != Kind::Directory) {
        return Ok(Vec::new());
    }
    Ok(fs::read_dir(path.into()).await?.into_iter().map(|item| item.name).collect())
}

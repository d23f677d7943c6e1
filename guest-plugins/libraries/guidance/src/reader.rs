//! Reads text that is meant for the model.
//!
//! A path in the workspace goes to the `files` service, whose provider may keep the workspace
//! elsewhere. The plugin's own `fs` grant serves all other paths, and links that lead from the
//! workspace to another part of its repository.

use std::path::Path;

use cordis_sdk::{
    Error, Result, fail,
    fs::{self, Kind, Mode},
    harness::{FileRange, files},
    text,
};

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
    let content = String::from_utf8(start).ok().filter(|content| !content.contains('\0'));
    let content = content.ok_or_else(|| {
        Error::Failed(format!("{path} is not UTF-8 text. If it is text, convert it with `iconv`"))
    })?;
    Ok(Some(Text { real: found.path, content, is_cut }))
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

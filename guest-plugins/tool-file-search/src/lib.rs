//! The `file_search` tool, which names the text files in the workspace that hold a keyword.

use std::collections::VecDeque;

use cordis_sdk::{
    Error, NoConfig, Result, context, fail,
    fs::{self, Kind, Mode},
    tool,
};
use schemars::JsonSchema;
use serde::Deserialize;

cordis_sdk::plugin!(apply, {
    "description": "Lets the model find files by their content",
    "grants": { "fs": [{ "path": "$workspace", "access": "read" }] },
    "limits": { "cpu": "2m", "time": "2m", "calls": 4096, "open": 1024 },
});

/// Folders of dependencies and build output. Hidden files and folders are passed over too.
const SKIPPED: [&str; 3] = ["node_modules", "target", "__pycache__"];
const MAX_MATCHES: usize = 50;
const MAX_ITEMS: usize = 50_000;
const BLOCK: u32 = 256 << 10;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    #[schemars(length(min = 1))]
    keyword: String,
    dir: Option<String>,
}

async fn apply(_: NoConfig) -> Result<()> {
    tool("file_search", "List the files that contain a keyword.", search).await?;
    Ok(())
}

async fn search(Arguments { keyword, dir }: Arguments) -> Result<String> {
    let dir = dir.filter(|dir| !dir.is_empty()).unwrap_or_else(|| ".".into());
    // This tool needs no approval, and asking for keywords is a slow way to read a secret.
    let is_hidden = |name: &str| name.starts_with('.') && !matches!(name, "." | "..");
    if dir.strip_prefix(&fs::workspace()).unwrap_or(&dir).split('/').any(is_hidden) {
        fail!("{dir} is hidden, and hidden folders are not searched");
    }
    let mut queue = children(&dir).await?;
    let (mut found, mut seen, mut unreadable) = (Vec::new(), 0, 0);
    while found.len() < MAX_MATCHES
        && seen < MAX_ITEMS
        && let Some((path, kind)) = queue.pop_front()
    {
        if context::is_cancelled() {
            return Err(Error::Cancelled);
        }
        seen += 1;
        let visited = match kind {
            Kind::Directory => children(&path).await.map(|inside| queue.extend(inside)),
            Kind::File => {
                contains(&path, &keyword).await.map(|hit| found.extend(hit.then_some(path)))
            }
            Kind::Other => Ok(()),
        };
        unreadable += usize::from(visited.is_err());
    }
    if found.is_empty() {
        found.push("No file contains that.".into());
    }
    if !queue.is_empty() {
        found.push("[stopped early; narrow `dir` or `keyword` to see the rest]".into());
    }
    if unreadable > 0 {
        found.push(format!("[{unreadable} files or folders could not be read]"));
    }
    Ok(found.join("\n"))
}

async fn children(folder: &str) -> Result<VecDeque<(String, Kind)>> {
    let mut items = fs::read_dir(folder.into()).await?;
    items.retain(|item| !item.name.starts_with('.'));
    items.retain(|item| item.kind != Kind::Directory || !SKIPPED.contains(&&*item.name));
    let prefix =
        if folder == "." { String::new() } else { format!("{}/", folder.trim_end_matches('/')) };
    Ok(items.into_iter().map(|item| (format!("{prefix}{}", item.name), item.kind)).collect())
}

/// Reads in blocks that overlap by the keyword's length. A file with a NUL in it is not text.
async fn contains(path: &str, keyword: &str) -> Result<bool> {
    let file = fs::open(path.into(), Mode::Read).await?;
    let length = BLOCK.saturating_add(keyword.len() as u32);
    for offset in (0..).step_by(BLOCK as usize) {
        let block = file.read(offset, length).await?;
        if block.contains(&0) {
            break;
        }
        if String::from_utf8_lossy(&block).contains(keyword) {
            return Ok(true);
        }
        if block.len() < length as usize {
            break;
        }
    }
    Ok(false)
}

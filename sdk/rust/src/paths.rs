//! One spelling for each file.

use std::path::Path;

use crate::{Result, fs};

/// Where `path` leads once its links are followed. The result is relative if it is in the workspace.
/// It needs an `fs` grant for the workspace, and is `denied` for a path that no grant covers.
pub async fn resolve(path: &str) -> Result<String> {
    let real = fs::resolve(path.into()).await?;
    let workspace = match Path::new(&real).starts_with(fs::workspace()) {
        true => fs::workspace(),
        // The workspace's own path may have a link in it.
        false => fs::resolve(".".into()).await?,
    };
    Ok(Path::new(&real)
        .strip_prefix(workspace)
        .map_or(real.clone(), |inside| inside.display().to_string()))
}

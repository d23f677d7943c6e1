//! The `file_search` tool.

use cordis_sdk::{
    NoConfig, Result,
    fs::{self, Query},
    json,
};

cordis_sdk::plugin!(apply, { "description": "Finds files by a keyword" });

#[derive(serde::Deserialize)]
struct Arguments {
    keyword: String,
    dir: Option<String>,
}

async fn apply(_: NoConfig) -> Result<()> {
    let parameters = json!({ "keyword": "string", "dir": "string, optional" });
    mini_bindings::tool(
        "file_search",
        "List up to 20 files that contain a keyword.",
        parameters,
        search,
    )
    .await
}

async fn search(Arguments { keyword, dir }: Arguments) -> Result<String> {
    let glob = Some("!**/{.*,.*/**,node_modules/**}".into());
    let query = Query { path: dir.unwrap_or_else(|| ".".into()), glob, limit: 10_000 };
    let hits = fs::search(query, regex_lite::escape(&keyword)).await?;
    let mut paths: Vec<String> = hits.into_iter().map(|hit| hit.path).collect();
    paths.dedup();
    paths.truncate(20);
    Ok(if paths.is_empty() { "No file contains that.".into() } else { paths.join("\n") })
}

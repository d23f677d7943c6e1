//! The `file_search` tool, which names the text files in the workspace that hold a keyword.
//! It can always be called, but a model that has `grep` is not offered it.

use cordis_sdk::{
    Error, NoConfig, Offer, Result,
    events::Listen,
    harness::{AgentRequest, FileQuery, Searches, files},
};
use schemars::JsonSchema;
use serde::Deserialize;

cordis_sdk::plugin!(apply, {
    "description": "Lets the model find files by a keyword",
    // While this plugin is down there is no tool to leave out of a request.
    "skippable": true,
    "grants": { "use": ["cordis:harness/files"], "guard": ["agent/request"], "listen": ["files/skipped"] },
    "limits": { "memory": "1GiB", "message": "128MiB", "calls": 4096 },
});

/// A glob that excludes hidden files and folders, and `node_modules`.
const SKIPPED: &str = "!**/{.*,.*/**,node_modules/**}";
const DESCRIPTION: &str = "List up to 50 files that contain a keyword. Skips hidden files, node_modules and what \
    .gitignore names.";
const MAX_FILES: usize = 50;
const MAX_LINES: u32 = 10_000;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// Literal text. Case matters.
    #[schemars(length(min = 1))]
    keyword: String,
    /// The folder to search. Default: the workspace.
    dir: Option<String>,
}

async fn apply(_: NoConfig) -> Result<()> {
    let searches = Searches::new()?;
    let search = async move |arguments| search(&searches, arguments).await;
    Offer::SAFE.tool("file_search", DESCRIPTION, search).await?;
    // Listen after the ordinary listeners, since a rule may take `grep` away.
    let late = Listen { priority: -1, ..Listen::default() };
    let listening = late.intercept(async |mut request: AgentRequest, next| {
        if request.header.tools.iter().any(|tool| tool.name == "grep") {
            request.header.tools.retain(|tool| tool.name != "file_search");
        }
        next.run(&request).await
    });
    match listening {
        // An entry may withhold the grant with `guard: []`. The model is then offered both.
        Ok(_) | Err(Error::Denied(_)) => Ok(()),
        Err(error) => Err(error),
    }
}

async fn search(searches: &Searches, Arguments { keyword, dir }: Arguments) -> Result<String> {
    let path = dir.filter(|dir| !dir.is_empty()).unwrap_or_else(|| ".".into());
    let (query, pattern) =
        (FileQuery { path, glob: None, limit: MAX_LINES }, regex_lite::escape(&keyword));
    let usual = FileQuery { glob: Some(SKIPPED.into()), ..query.clone() };
    let (hits, skipped) = searches.run(files::grep(usual, pattern.clone())).await?;
    if hits.is_empty() {
        let (hits, skipped) =
            searches.run(files::grep(FileQuery { limit: 1, ..query }, pattern)).await?;
        let answer = match hits.first() {
            Some(hit) => format!(
                "Only hidden files or dependencies contain that, such as {}. Use grep.",
                hit.path
            ),
            None => "No file contains that.".into(),
        };
        return Ok(answer + &skipped.describe(false));
    }
    let is_partial = hits.len() == MAX_LINES as usize;
    let mut found: Vec<String> = hits.into_iter().map(|hit| hit.path).collect();
    found.dedup();
    if is_partial || found.len() > MAX_FILES {
        found.truncate(MAX_FILES);
        found.push("[stopped early; narrow `dir` or `keyword` to see the rest]".into());
    }
    Ok(found.join("\n") + &skipped.describe(true))
}

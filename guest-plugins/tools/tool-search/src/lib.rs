//! The `glob` and `grep` tools.

use cordis_sdk::{
    NoConfig, Offer, Result, fs,
    harness::{FileHit, FileQuery, FilesSkipped, Searches, files},
};
use schemars::JsonSchema;
use serde::Deserialize;

cordis_sdk::plugin!(apply, {
    "description": "Lets the model find files by name and by content",
    "grants": { "use": ["cordis:harness/files"], "listen": ["files/skipped"] },
    "limits": { "memory": "1GiB", "message": "128MiB", "calls": 4096 },
});

const PAGE_LINES: u32 = 250;
const PAGE_BYTES: usize = 36_000;

#[derive(Deserialize, JsonSchema)]
struct Glob {
    #[schemars(length(min = 1))]
    pattern: String,
    path: Option<String>,
    offset: Option<u16>,
}

#[derive(Deserialize, JsonSchema)]
struct Grep {
    pattern: String,
    path: Option<String>,
    /// A glob for the files to search.
    include: Option<String>,
    offset: Option<u16>,
}

async fn apply(_: NoConfig) -> Result<()> {
    let (globs, greps) = Searches::new().map(|searches| (searches.clone(), searches))?;
    let glob = async move |Glob { pattern, path, offset }| {
        let (paths, skipped) = globs.run(files::glob(query(path, Some(pattern), offset))).await?;
        Ok(report(paths, offset, "No file matches.", &skipped))
    };
    Offer::SAFE
        .tool("glob", "List the files that match a pattern, such as src/**/*.rs.", glob)
        .await?;
    let grep = async move |Grep { pattern, path, include, offset }| {
        let (hits, skipped) = greps.run(files::grep(query(path, include, offset), pattern)).await?;
        let lines =
            hits.into_iter().map(|FileHit { path, line, text }| format!("{path}:{line}:{text}"));
        Ok(report(lines.collect(), offset, "No line matches.", &skipped))
    };
    Offer::SAFE.tool("grep", "List the lines that match a regular expression.", grep).await?;
    Ok(())
}

fn query(path: Option<String>, glob: Option<String>, offset: Option<u16>) -> FileQuery {
    let path = path.filter(|path| !path.is_empty()).unwrap_or_else(|| ".".into());
    // A pattern is relative to the searched folder, and a leading `/` anchors it there. Convert a
    // leading `./` or workspace path to that form.
    let anchored =
        |glob: String| match glob.strip_prefix(&fs::workspace()).or(glob.strip_prefix('.')) {
            Some(rest) if rest.starts_with('/') => rest.to_owned(),
            _ => glob,
        };
    // Ask for one more result than is shown, to learn whether there are more.
    let limit = u32::from(offset.unwrap_or(0)) + PAGE_LINES + 1;
    FileQuery { path, glob: glob.filter(|glob| !glob.is_empty()).map(anchored), limit }
}

fn report(
    lines: Vec<String>,
    offset: Option<u16>,
    nothing: &str,
    skipped: &FilesSkipped,
) -> String {
    let (page, notes) = match lines.len() {
        0 => (nothing.into(), skipped.describe(false)),
        _ => (page(lines, offset), skipped.describe(true)),
    };
    if notes.is_empty() { page } else { page.trim_end_matches('\n').to_owned() + &notes }
}

fn page(lines: Vec<String>, offset: Option<u16>) -> String {
    let (first, mut shown) = (usize::from(offset.unwrap_or(0)), String::new());
    for (at, line) in lines.iter().enumerate().skip(first) {
        if at - first == PAGE_LINES as usize || shown.len() > PAGE_BYTES {
            return format!(
                "{shown}[There are more. Narrow the search, or call again with offset {at}.]"
            );
        }
        shown.extend([line, "\n"]);
    }
    if shown.is_empty() { format!("There are only {} matches.", lines.len()) } else { shown }
}

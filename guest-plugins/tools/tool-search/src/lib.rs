//! The `glob` and `grep` tools.

mod context;
mod pattern;

use cordis_sdk::{
    NoConfig, Offer, Result, fs,
    harness::{FileQuery, FilesSkipped, Searches, files},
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

/// A pattern that starts with this empty group asks the host for only the first match in each
/// file. To any other provider of `files`, it is a part of the pattern that changes nothing.
const FIRST_PER_FILE: &str = "(?<first_per_file>)";

const GLOB: &str = "List the files that match a pattern, sorted by path, 250 at a time. Skips links, .git and \
    what .gitignore names, but not other hidden files.";
const GREP: &str = "Search file contents. Gives path:line:text, sorted, up to 250 matches or 36 KB at a time, with \
    each line cut to 500 bytes. Skips binary files, links, .git and what .gitignore names. In a file that is not \
    UTF-8, UTF-16 or windows-1252, only ASCII is matched literally: write .* for other text.";
const NO_FILES: &str = "Nothing was searched, because `include` selects no files. Write it relative to `path`, \
    such as *.js, *.{js,md} or src/**.";

#[derive(Deserialize, JsonSchema)]
struct Glob {
    /// As in .gitignore, such as src/**/*.{ts,tsx}. With no slash, it matches names at any depth.
    #[schemars(length(min = 1))]
    pattern: String,
    /// The folder to search, even an ignored one. Default: the workspace.
    path: Option<String>,
    /// How many results to skip. Default 0.
    offset: Option<u16>,
}

#[derive(Deserialize, JsonSchema)]
struct Grep {
    /// A regular expression as in ripgrep, matched within one line. No look-around or backreferences.
    pattern: String,
    /// The file or folder to search, even an ignored one. Default: the workspace.
    path: Option<String>,
    /// A glob for the files to search, such as *.{ts,tsx}. A leading ! excludes.
    include: Option<String>,
    /// How many results to skip. Default 0.
    offset: Option<u16>,
    /// Lines to show before and after each match. Default 0.
    #[schemars(range(max = 100))]
    context: Option<u8>,
    /// Default false.
    ignore_case: Option<bool>,
    /// List only the paths of the files that match. Default false.
    files_only: Option<bool>,
}

async fn apply(_: NoConfig) -> Result<()> {
    let (globs, greps) = Searches::new().map(|searches| (searches.clone(), searches))?;
    let glob = async move |Glob { pattern, path, offset }| {
        let (paths, skipped) = globs.run(files::glob(query(path, Some(pattern), offset)?)).await?;
        Ok(report(paths, offset, "No file matches.", &skipped))
    };
    Offer::SAFE.tool("glob", GLOB, glob).await?;
    Offer::SAFE.tool("grep", GREP, async move |arguments| grep(arguments, &greps).await).await?;
    Ok(())
}

async fn grep(arguments: Grep, searches: &Searches) -> Result<String> {
    let Grep { pattern, path, include, offset, context, ignore_case, files_only } = arguments;
    let prefix = |flag, text| if flag == Some(true) { text } else { "" };
    let pattern =
        [prefix(files_only, FIRST_PER_FILE), prefix(ignore_case, "(?i)"), &pattern].concat();
    let query = query(path, include, offset)?;
    let limit = query.limit as usize;
    let (hits, skipped) = searches.run(files::grep(query.clone(), pattern)).await?;
    if hits.is_empty() && query.glob.is_some() {
        let (selected, _) = searches.run(files::glob(FileQuery { limit: 1, ..query })).await?;
        if selected.is_empty() {
            return Ok(report(Vec::new(), offset, NO_FILES, &skipped));
        }
    }
    let mut note = "";
    let entries = match context.unwrap_or(0) {
        _ if files_only == Some(true) => {
            let mut paths: Vec<String> = hits.iter().map(|hit| hit.path.clone()).collect();
            paths.dedup();
            // Only a provider that returns every match of a file can get here.
            if hits.len() == limit && paths.len() < limit {
                note = "[There may be more. Narrow the search.]";
            }
            paths
        }
        0 => hits.iter().map(context::matching_line).collect(),
        lines => {
            context::entries(&hits, lines.into(), offset.unwrap_or(0).into(), PAGE_BYTES).await?
        }
    };
    Ok(report(entries, offset, "No line matches.", &skipped) + note)
}

fn query(path: Option<String>, glob: Option<String>, offset: Option<u16>) -> Result<FileQuery> {
    let path = path.filter(|path| !path.is_empty()).unwrap_or_else(|| ".".into());
    let glob = glob.filter(|glob| !glob.is_empty());
    let glob = glob.map(|glob| pattern::for_query(&glob, &path, &fs::workspace())).transpose()?;
    // Ask for one more result than is shown, to learn whether there are more.
    let limit = u32::from(offset.unwrap_or(0)) + PAGE_LINES + 1;
    Ok(FileQuery { path, glob, limit })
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

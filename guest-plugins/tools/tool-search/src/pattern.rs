//! Turns the ways in which models write a glob into the one pattern that a query takes.

use cordis_sdk::{Result, fail};

/// A line of `.gitignore`, relative to the searched `folder`, for the files that `glob` means. It
/// may be a list with commas, and each item may be relative to the workspace instead.
pub fn for_query(glob: &str, folder: &str, workspace: &str) -> Result<String> {
    let parts = split(glob);
    let mut items: Vec<&str> =
        parts.iter().map(|part| if parts.len() > 1 { part.trim() } else { part }).collect();
    items.retain(|item| !item.is_empty());
    let excludes = glob.starts_with('!');
    if items.iter().any(|item| item.starts_with('!') != excludes) {
        fail!("`{glob}` both selects and excludes files. Start every item with ! or none");
    }
    // The commas could also be part of one file's name.
    let whole = parts.join("\\,");
    items.extend((parts.len() > 1).then_some(whole.as_str()));

    let folder = anchor(folder, workspace).trim_matches('/');
    let mut choices = Vec::new();
    for item in items {
        let item = anchor(item.strip_prefix('!').unwrap_or(item), workspace);
        let in_folder = item.trim_start_matches('/').strip_prefix(folder);
        choices.push(item);
        choices.extend(in_folder.filter(|rest| rest.starts_with('/')));
    }
    let sign = if excludes { "!" } else { "" };
    if let [only] = choices[..] {
        return Ok(format!("{sign}{only}"));
    }
    // A slash anywhere anchors the whole line, so each choice has to state its own depth.
    let from_top = |choice: &str| match choice.contains('/') {
        true => choice.trim_start_matches('/').to_owned(),
        false => format!("**/{choice}"),
    };
    Ok(format!("{sign}/{{{}}}", choices.into_iter().map(from_top).collect::<Vec<_>>().join(",")))
}

/// Replaces a leading `./` or workspace path with the `/` that anchors a pattern.
fn anchor<'a>(path: &'a str, workspace: &str) -> &'a str {
    let rest = path.strip_prefix(workspace).or(path.strip_prefix('.'));
    rest.filter(|rest| rest.starts_with('/')).unwrap_or(path)
}

/// Splits at each comma that is not escaped, nor inside braces or brackets.
fn split(glob: &str) -> Vec<&str> {
    let (mut depth, mut is_escaped) = (0_usize, false);
    let is_separator = |character| {
        match character {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '{' | '[' => depth += 1,
            '}' | ']' => depth = depth.saturating_sub(1),
            ',' => return depth == 0,
            _ => {}
        }
        false
    };
    glob.split(is_separator).collect()
}

//! What `write` and `edit` would do. The same plan is shown for approval and then carried out.

use cordis_sdk::{
    Result, fail,
    harness::{Change, FilePage, FileRange, files},
    text::plain,
};
use legacy_text::Encoding;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    MAX_FILE_BYTES, Seen,
    document::{BOM, Document},
    load::{Loaded, load},
    nearest,
};

#[derive(Deserialize, JsonSchema)]
pub struct Write {
    /// Relative to the workspace, or absolute within it.
    file_path: String,
    content: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Edit {
    /// Relative to the workspace, or absolute within it.
    file_path: String,
    /// With its white space, and without line numbers. It must occur once, unless replace_all is set.
    old_string: Option<String>,
    new_string: Option<String>,
    /// Replace every occurrence. Default false.
    replace_all: Option<bool>,
    /// Up to 100 replacements, each applied to the result of the one before. If one fails, none is made.
    #[schemars(length(max = 100))]
    edits: Option<Vec<Replacement>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Replacement {
    old_string: String,
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

/// A file as it is before a change.
struct Current {
    document: Document,
    stamp: String,
    /// None for UTF-8.
    encoding: Option<&'static Encoding>,
}

pub struct Plan {
    path: String,
    /// None if the file is new.
    old: Option<Current>,
    new: String,
    report: String,
}

impl Write {
    pub async fn plan(self, seen: &Seen) -> Result<Plan> {
        let Self { file_path: path, content } = self;
        let old = current(&path, seen).await?;
        let (mut verb, mut note) = ("Replaced", "");
        let new = match old.as_ref().map(|old| &old.document) {
            None => {
                verb = "Created";
                content
            }
            Some(_) if content.starts_with(BOM) => content,
            // The model was not shown the line ends, so it keeps them unless it writes its own.
            Some(old) if content.contains('\r') => {
                [if old.stored.starts_with(BOM) { BOM } else { "" }, &content].concat()
            }
            Some(old) => {
                let new = old.replace(std::slice::from_ref(&(0..old.plain.len())), &content);
                if new.contains("\r\n") {
                    note = " Its CRLF line ends were kept. A command can change them.";
                }
                new
            }
        };
        let size = stored_size(&path, &new, old.as_ref())?;
        Ok(Plan { report: format!("{verb} {path} ({size} bytes).{note}"), path, old, new })
    }
}

impl Edit {
    pub async fn plan(self, seen: &Seen) -> Result<Plan> {
        let (path, replacements) = self.replacements()?;
        let Some(old) = current(&path, seen).await? else {
            fail!("{} To create it, use `write`", nearest::missing_file(&path).await);
        };
        let (mut new, mut places) = (old.document.stored.clone(), Vec::new());
        for (replacement, number) in replacements.iter().zip(1..) {
            let (changed, place) = match replacement.apply(&Document::new(new), &path) {
                Err(error) if replacements.len() > 1 => fail!(
                    "edit {number} of {} failed, so none was made: {}",
                    replacements.len(),
                    error.message()
                ),
                applied => applied?,
            };
            new = changed;
            places.push(place);
        }
        stored_size(&path, &new, Some(&old))?;
        Ok(Plan {
            report: format!("Edited {path} {}.", places.join(", then ")),
            path,
            old: Some(old),
            new,
        })
    }

    /// The path, and the replacements in whichever form they were given. Some models fill in every
    /// argument, so an empty one of the other form is no error.
    fn replacements(self) -> Result<(String, Vec<Replacement>)> {
        let Self { file_path, old_string, new_string, replace_all, edits } = self;
        let replace_all = replace_all == Some(true);
        let has_single =
            replace_all || old_string.iter().chain(&new_string).any(|text| !text.is_empty());
        match (edits.filter(|edits| !edits.is_empty()), old_string, new_string) {
            (Some(_), ..) if has_single => fail!(
                "with `edits`, put old_string, new_string and replace_all in its items, and not beside it"
            ),
            (Some(edits), ..) => Ok((file_path, edits)),
            (None, Some(old_string), Some(new_string)) => {
                Ok((file_path, vec![Replacement { old_string, new_string, replace_all }]))
            }
            (None, ..) => fail!("give both old_string and new_string, or `edits`"),
        }
    }
}

impl Replacement {
    /// Returns what is stored afterwards, and words that say where the change was.
    fn apply(&self, old: &Document, path: &str) -> Result<(String, String)> {
        let (from, to) = (plain(&self.old_string), plain(&self.new_string));
        let Some(first) = from.chars().next() else {
            fail!("old_string is empty. To create a file, use `write`")
        };
        if from == to {
            fail!("old_string and new_string are the same");
        }
        let ranges: Vec<_> =
            old.plain.match_indices(&from).map(|(at, _)| at..at + from.len()).collect();
        let Some(found) = ranges.first() else {
            let nearest = nearest::passage(&old.plain, &from);
            fail!(
                "old_string was not found in {path}. Copy it exactly, with its white space and without line numbers. {}",
                nearest.as_deref().unwrap_or("No text there is close to it")
            );
        };
        // This also finds a second match that overlaps the first.
        if !self.replace_all && old.plain[found.start + first.len_utf8()..].contains(&from) {
            fail!(
                "old_string occurs {} times in {path}. Add the lines around it to make it unique, or set replace_all",
                ranges.len().max(2)
            );
        }
        let place = match ranges.len() {
            1 => format!("at line {}", old.plain[..found.start].matches('\n').count() + 1),
            count => format!("in {count} places"),
        };
        Ok((old.replace(&ranges, &to), place))
    }
}

/// The file as it is, provided that the conversation has seen it so.
async fn current(name: &str, seen: &Seen) -> Result<Option<Current>> {
    let (FilePage { path, stamp, text, more }, encoding) =
        match load(name, FileRange::up_to(MAX_FILE_BYTES)).await? {
            Loaded::Text(page, encoding) => (page, encoding),
            Loaded::Image(_, format) => fail!("{name} is a {format} image, not text"),
            Loaded::Missing => return Ok(None),
        };
    match seen.with(|seen| seen.get(&path).map(|known| *known == stamp)) {
        _ if more => fail!("{name} is over {} MiB. Change it with a command", MAX_FILE_BYTES >> 20),
        None => fail!("{name} has not been read in this conversation. Read it first"),
        Some(false) => fail!("{name} has changed since it was read. Read it again"),
        Some(true) => Ok(Some(Current { document: Document::new(text), stamp, encoding })),
    }
}

/// The bytes that `new` will take in the file's encoding. It fails if that lacks a character, so
/// that nobody is asked to approve a change that cannot be made.
fn stored_size(path: &str, new: &str, old: Option<&Current>) -> Result<usize> {
    match old.and_then(|old| old.encoding).map(|encoding| legacy_text::encode(new, encoding)) {
        None => Ok(new.len()),
        Some(Ok(bytes)) => Ok(bytes.len()),
        Some(Err(why)) => fail!("{path} {why}"),
    }
}

impl Plan {
    pub fn change(self) -> Change {
        let old = self.old.map(|old| old.document.stored).unwrap_or_default();
        let patch = diffy::create_patch(&old, &self.new).to_string();
        // Its first two lines would name the file.
        Change { diff: patch.splitn(3, '\n').nth(2).unwrap_or_default().into(), path: self.path }
    }

    pub async fn commit(self, seen: &Seen) -> Result<String> {
        let expected = self.old.map(|old| old.stamp);
        let FilePage { path, stamp, .. } = files::write(self.path, self.new, expected).await?;
        seen.with(|seen| seen.insert(path, stamp));
        Ok(self.report)
    }
}

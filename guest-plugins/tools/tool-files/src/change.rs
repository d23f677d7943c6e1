//! What `write` and `edit` would do. The same plan is shown for approval and then carried out.

use cordis_sdk::{
    Result, fail,
    harness::{Change, FilePage, FileRange, files},
    text::plain,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Seen,
    document::{BOM, Document},
};

const MAX_BYTES: u32 = 16 << 20;

#[derive(Deserialize, JsonSchema)]
pub struct Write {
    file_path: String,
    content: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Edit {
    file_path: String,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

pub struct Plan {
    path: String,
    /// The file and its stamp, if there is one.
    old: Option<(Document, String)>,
    new: String,
    report: String,
}

impl Write {
    pub async fn plan(self, seen: &Seen) -> Result<Plan> {
        let Self { file_path: path, content } = self;
        let old = current(&path, seen).await?;
        let (mut verb, mut note) = ("Replaced", "");
        let new = match &old {
            None => {
                verb = "Created";
                content
            }
            Some(_) if content.starts_with(BOM) => content,
            // The model was not shown the line ends, so it keeps them unless it writes its own.
            Some((old, _)) if content.contains('\r') => {
                [if old.stored.starts_with(BOM) { BOM } else { "" }, &content].concat()
            }
            Some((old, _)) => {
                let new = old.replace(std::slice::from_ref(&(0..old.plain.len())), &content);
                if new.contains("\r\n") {
                    note = " Its CRLF line ends were kept. A command can change them.";
                }
                new
            }
        };
        Ok(Plan { report: format!("{verb} {path} ({} bytes).{note}", new.len()), path, old, new })
    }
}

impl Edit {
    pub async fn plan(self, seen: &Seen) -> Result<Plan> {
        let (path, from, to) = (self.file_path, plain(&self.old_string), plain(&self.new_string));
        let Some(first) = from.chars().next() else {
            fail!("old_string is empty. To create a file, use `write`")
        };
        if from == to {
            fail!("old_string and new_string are the same");
        }
        let Some((old, stamp)) = current(&path, seen).await? else {
            fail!("there is no file {path}. To create it, use `write`");
        };
        let ranges: Vec<_> =
            old.plain.match_indices(&from).map(|(at, _)| at..at + from.len()).collect();
        let Some(found) = ranges.first() else {
            fail!(
                "old_string was not found in {path}. Copy it exactly, with its white space and without line numbers"
            );
        };
        // This also finds a second match that overlaps the first.
        if self.replace_all != Some(true)
            && old.plain[found.start + first.len_utf8()..].contains(&from)
        {
            fail!(
                "old_string occurs {} times in {path}. Add the lines around it to make it unique, or set replace_all",
                ranges.len().max(2)
            );
        }
        let report = match ranges.len() {
            1 => format!(
                "Edited {path} at line {}.",
                old.plain[..found.start].matches('\n').count() + 1
            ),
            count => format!("Edited {path} in {count} places."),
        };
        Ok(Plan { new: old.replace(&ranges, &to), old: Some((old, stamp)), path, report })
    }
}

/// The file as it is, provided that the conversation has seen it so.
async fn current(name: &str, seen: &Seen) -> Result<Option<(Document, String)>> {
    let page = files::read(name.into(), FileRange::up_to(MAX_BYTES)).await?;
    let Some(FilePage { path, stamp, text, more }) = page else { return Ok(None) };
    match seen.with(|seen| seen.get(&path).map(|known| *known == stamp)) {
        _ if more => fail!("{name} is over {} MiB. Change it with a command", MAX_BYTES >> 20),
        None => fail!("{name} has not been read in this conversation. Read it first"),
        Some(false) => fail!("{name} has changed since it was read. Read it again"),
        Some(true) => Ok(Some((Document::new(text), stamp))),
    }
}

impl Plan {
    pub fn change(self) -> Change {
        let old = self.old.map(|(old, _)| old.stored).unwrap_or_default();
        let patch = diffy::create_patch(&old, &self.new).to_string();
        // Its first two lines would name the file.
        Change { diff: patch.splitn(3, '\n').nth(2).unwrap_or_default().into(), path: self.path }
    }

    pub async fn commit(self, seen: &Seen) -> Result<String> {
        let expected = self.old.map(|(_, stamp)| stamp);
        let FilePage { path, stamp, .. } = files::write(self.path, self.new, expected).await?;
        seen.with(|seen| seen.insert(path, stamp));
        Ok(self.report)
    }
}

//! What a search of the files passed over.

use serde::{Deserialize, Serialize};

/// `files/skipped`, a parallel event that is dispatched before a search returns.
#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct FilesSkipped {
    /// One item for each reason.
    pub skipped: Vec<Skipped>,
}

/// The files and folders that a search passed over for one reason.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Skipped {
    /// Why.
    pub reason: SkipReason,
    /// How many.
    pub count: u64,
    /// The first few paths. That of a folder ends in `/`.
    pub examples: Vec<String>,
}

/// Why a search passed over something.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum SkipReason {
    /// `.gitignore` or `.ignore` names it.
    Ignored,
    /// It is a symbolic link.
    Link,
    /// It is among the runtime's state or the user's credentials.
    Hidden,
    /// It holds secrets.
    Secret,
    /// It is not text.
    Binary,
    /// It could not be opened or read to its end.
    Unreadable,
}

impl FilesSkipped {
    /// The lines to add to a search's result. Beside matches, only what nobody would expect is named.
    pub fn describe(&self, has_matches: bool) -> String {
        let line = |Skipped { reason, count, examples }: &Skipped| {
            let (what, is_expected) = match reason {
                SkipReason::Ignored => {
                    ("ignored by .gitignore or .ignore; name one as the path to search it", true)
                }
                SkipReason::Link => ("links; name one as the path to follow it", true),
                SkipReason::Hidden => ("credentials, or the runtime's own state", true),
                SkipReason::Binary => ("binary", true),
                SkipReason::Secret => ("they hold secrets; `read` asks the user", false),
                SkipReason::Unreadable => ("unreadable, or with a line of over 64 MiB", false),
            };
            let more = match count.saturating_sub(examples.len() as u64) {
                0 => String::new(),
                more => format!(" and {more} more"),
            };
            (!(has_matches && is_expected))
                .then(|| format!("\n[Not searched ({what}): {}{more}]", examples.join(", ")))
        };
        self.skipped.iter().filter_map(line).collect()
    }
}

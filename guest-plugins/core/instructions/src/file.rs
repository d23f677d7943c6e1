//! One file of instructions, as the model is shown it.

use cordis_sdk::{Result, log};
use guidance::reader::{self, Text};

/// A folder's instructions are in the first of these that it has and that is not empty.
const NAMES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"];
const MAX_BYTES: u32 = 64 << 10;

pub struct File {
    pub path: String,
    /// The absolute path, with its links followed.
    pub real: String,
    /// The instructions, below a line that says where they are from.
    pub text: String,
}

impl File {
    /// Reads one of the user's own files.
    pub async fn of_user(path: &str) -> Option<Self> {
        Self::new("user", path, reader::read(path, MAX_BYTES).await)
    }

    /// Reads the instructions of a project's folder, which is empty or ends in `/`.
    pub async fn of_folder(folder: &str) -> Option<Self> {
        for path in NAMES.map(|name| format!("{folder}{name}")) {
            match reader::read(&path, MAX_BYTES).await {
                Ok(None) => {}
                Ok(Some(text)) if text.content.trim().is_empty() => {}
                read => return Self::new("project", &path, read),
            }
        }
        None
    }

    /// Returns None for a missing or empty file. If it could not be read, it also logs a warning.
    fn new(owner: &str, path: &str, read: Result<Option<Text>>) -> Option<Self> {
        let Text { real, content, is_cut } =
            read.inspect_err(|error| log!(Warn, "{}", error.message())).ok()??;
        let cut = if is_cut { "\n[Read the file for the rest.]" } else { "" };
        let text = format!("The {owner}'s instructions, from {path}:\n\n{}{cut}", content.trim());
        (!content.trim().is_empty()).then(|| Self { path: path.into(), real, text })
    }
}

//! Parses and writes the settings of a Git config file.

use std::{fmt::Write, path::Path, sync::Arc};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::Git;

/// The cache of parsed files is cleared when it reaches this many entries.
const CAPACITY: usize = 1024;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Setting {
    /// As `section.name` or `section.subsection.name`. Only the subsection can have capitals.
    pub key: String,
    /// None for a key with no `=`, which means true.
    pub value: Option<String>,
}

type Settings = Option<Arc<[Setting]>>;

/// Parses configs by running Git. The results are cached by file content, since configs seldom
/// change between two commands.
#[derive(Default)]
pub(in crate::capabilities) struct Parser(Mutex<HashMap<Vec<u8>, Arc<[Setting]>>>);

impl Parser {
    /// Returns the settings in `text`, without following includes. Returns `None` if Git rejects
    /// the text or is not installed.
    pub(super) fn parse(&self, git: &Git, text: &[u8]) -> Settings {
        if let Some(known) = self.0.lock().get(text) {
            return Some(known.clone());
        }
        let list = ["config", "--file", "-", "--no-includes", "--list", "--null"];
        let listed = git.run(Path::new("/"), &list, text)?;
        let setting = |item: &str| match item.split_once('\n') {
            Some((key, value)) => Setting { key: key.into(), value: Some(value.into()) },
            None => Setting { key: item.into(), value: None },
        };
        let settings: Arc<[Setting]> =
            String::from_utf8_lossy(&listed).split_terminator('\0').map(setting).collect();
        let mut known = self.0.lock();
        if known.len() >= CAPACITY {
            known.clear();
        }
        known.insert(text.into(), settings.clone());
        Some(settings)
    }
}

impl Setting {
    /// The section, the subsection and the name.
    pub fn parts(&self) -> (&str, Option<&str>, &str) {
        let (section, rest) = self.key.split_once('.').unwrap_or(("", &self.key));
        match rest.rsplit_once('.') {
            Some((subsection, name)) => (section, Some(subsection), name),
            None => (section, None, rest),
        }
    }

    pub fn text(&self) -> &str {
        self.value.as_deref().unwrap_or_default()
    }
}

/// The text of a config file with these `settings`.
pub(super) fn format<'a>(settings: impl IntoIterator<Item = &'a Setting>) -> String {
    let quote = |text: &str| {
        format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
    };
    let (mut text, mut current) = (String::new(), None);
    for setting in settings {
        let (section, subsection, name) = setting.parts();
        if current.replace((section, subsection)) != Some((section, subsection)) {
            let subsection = subsection.map(|name| format!(" {}", quote(name))).unwrap_or_default();
            let _ = writeln!(text, "[{section}{subsection}]");
        }
        let value = setting.value.as_ref().map(|value| format!(" = {}", quote(value)));
        let _ = writeln!(text, "\t{name}{}", value.unwrap_or_default());
    }
    text
}

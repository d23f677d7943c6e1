//! Whether a call fits a rule. A rule that denies errs towards a match, and one that allows away
//! from it.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use cordis_sdk::{Value, fs, harness::CheckedCall};
use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

/// The arguments that are paths, and the one that is a command line.
const PATHS: [&str; 4] = ["file_path", "path", "workdir", "dir"];
const COMMAND: &str = "command";
/// What starts another command, or redirects one.
const OPERATORS: [char; 10] = [';', '&', '|', '\n', '`', '$', '(', ')', '<', '>'];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// A pattern for the tool's name. `*` is any text, and `?` is one character.
    tool: String,
    /// A pattern for each of these arguments.
    #[serde(default)]
    arguments: BTreeMap<String, String>,
    /// What the model is told of a denial.
    reason: Option<String>,
}

impl Rule {
    pub fn names(&self, tool: &str) -> bool {
        WildMatch::new(&self.tool).matches(tool)
    }

    pub fn is_for_every_call(&self) -> bool {
        self.arguments.is_empty()
    }

    pub fn reason(&self) -> String {
        self.reason.clone().unwrap_or_else(|| {
            let arguments =
                self.arguments.iter().map(|(key, pattern)| format!(" with {key} `{pattern}`"));
            format!("a rule forbids `{}`{}", self.tool, arguments.collect::<String>())
        })
    }

    /// For a denial, any one command of a line is enough, however it is spaced.
    pub fn catches(&self, call: &CheckedCall) -> bool {
        self.holds(call, |key, pattern, value| {
            let tidy = |part: &str| part.split_whitespace().collect::<Vec<_>>().join(" ");
            let mut parts = value.split(OPERATORS).filter(|_| key == COMMAND).map(tidy);
            let matcher = WildMatch::new(pattern);
            matcher.matches(value) || parts.any(|part| matcher.matches(&part))
        })
    }

    /// For an approval, a `*` cannot stand for a second command or a way out of the workspace.
    pub fn covers(&self, call: &CheckedCall) -> bool {
        self.holds(call, |key, pattern, value| {
            let operators = |text: &str| text.matches(OPERATORS).count();
            let adds_command = key == COMMAND && operators(value) > operators(pattern);
            let leaves =
                PATHS.contains(&key) && value.starts_with('/') && !pattern.starts_with('/');
            !adds_command && !leaves && WildMatch::new(pattern).matches(value)
        })
    }

    fn holds(&self, call: &CheckedCall, fits: impl Fn(&str, &str, &str) -> bool) -> bool {
        let holds = |(key, pattern): (&String, &String)| match &call.arguments[key] {
            Value::Null => false,
            Value::String(path) if PATHS.contains(&&**key) => {
                fits(key, &plain(pattern), &plain(path))
            }
            Value::String(text) => fits(key, pattern, text),
            other => fits(key, pattern, &other.to_string()),
        };
        self.names(&call.name) && self.arguments.iter().all(holds)
    }
}

/// One spelling for each path: with no `.` or `..`, and relative if it is in the workspace.
fn plain(path: &str) -> String {
    let (workspace, mut plain) = (fs::workspace(), PathBuf::new());
    for component in Path::new(&workspace).join(path).components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain.strip_prefix(&workspace).unwrap_or(&plain).display().to_string()
}

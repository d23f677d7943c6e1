//! Decides whether a tool call matches a rule. In case of doubt, a deny rule matches and an allow
//! rule does not.

pub mod shell;

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use wildmatch::WildMatch;

/// The names of the arguments that hold paths. `COMMAND` is the one that holds a command line.
const PATHS: [&str; 4] = ["file_path", "path", "workdir", "dir"];
const COMMAND: &str = "command";
/// The arguments that `edit` takes either directly or in each item of its `edits`.
const REPLACEMENT: [&str; 3] = ["old_string", "new_string", "replace_all"];
/// The shell characters that can start another command or redirect one.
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

/// A tool call, with what is known of the paths in it.
pub struct Call<'a> {
    pub tool: &'a str,
    pub arguments: &'a Value,
    /// The absolute path of the workspace.
    pub workspace: &'a str,
    /// Where each of [`Rule::paths`] leads, relative to the workspace if it is in there. A path whose
    /// links could not be followed is missing.
    pub resolved: BTreeMap<String, String>,
}

impl Rule {
    pub fn names(&self, tool: &str) -> bool {
        WildMatch::new(&self.tool).matches(tool)
    }

    pub fn is_for_every_call(&self) -> bool {
        self.arguments.is_empty()
    }

    fn reason(&self) -> String {
        self.reason.clone().unwrap_or_else(|| {
            let arguments =
                self.arguments.iter().map(|(key, pattern)| format!(" with {key} `{pattern}`"));
            format!("a rule forbids `{}`{}", self.tool, arguments.collect::<String>())
        })
    }

    /// The paths whose links must be followed before this rule can judge `call`.
    pub fn paths(&self, call: &Call) -> Vec<String> {
        let paths = self.arguments.iter().filter(|(key, _)| PATHS.contains(&key.as_str()));
        let both = paths.filter(|_| self.names(call.tool)).filter_map(|(key, pattern)| {
            Some([call.arguments[key].as_str()?, split_pattern(pattern).0])
        });
        both.flatten().map(|path| call.plain(path)).collect()
    }

    /// Treats this as a deny rule, and returns the reason if it blocks `call`. The rule matches if
    /// any one command in a command line matches, or if any one spelling of a path or one of
    /// several edits does.
    pub fn denial(&self, call: &Call) -> Option<String> {
        let mut unparsed = None;
        let mut fits = |key: &str, pattern: &str, value: &str| match key {
            COMMAND if WildMatch::new(pattern).matches(value) => true,
            COMMAND => match shell::commands(value) {
                Ok(commands) => {
                    commands.iter().any(|command| WildMatch::new(pattern).matches(command))
                }
                Err(shell::Unparsed(why)) => {
                    unparsed = Some(why);
                    true
                }
            },
            _ if PATHS.contains(&key) => {
                let (folder, rest) = split_pattern(pattern);
                let linked = call.real(folder).map(|folder| Path::new(folder).join(rest));
                let linked = linked.map(|pattern| call.plain(&pattern.to_string_lossy()));
                let paths = [Some(call.plain(value)), call.real(value).map(String::from)];
                let mut patterns =
                    [call.plain(pattern)].into_iter().chain(linked).map(|p| WildMatch::new(&p));
                patterns.any(|pattern| paths.iter().flatten().any(|path| pattern.matches(path)))
            }
            _ => WildMatch::new(pattern).matches(value),
        };
        let is_caught = call.edits().into_iter().any(|edit| self.holds(call, edit, &mut fits));
        is_caught.then(|| match unparsed {
            Some(why) => {
                format!("the rules cannot check this command, as it does not parse: {why}")
            }
            None => self.reason(),
        })
    }

    /// Treats this as an allow rule, and returns whether it covers `call`. A `*` cannot match a
    /// second command, and a path is matched after its links have been followed. Of several edits,
    /// it must cover each.
    pub fn covers(&self, call: &Call) -> bool {
        let fits = |key: &str, pattern: &str, value: &str| {
            if PATHS.contains(&key) {
                let pattern = call.plain(pattern);
                let stays = |path: &&str| !path.starts_with('/') || pattern.starts_with('/');
                return call
                    .real(value)
                    .filter(stays)
                    .is_some_and(|path| WildMatch::new(&pattern).matches(path));
            }
            let operators = |text: &str| text.matches(OPERATORS).count();
            let adds_command = key == COMMAND && operators(value) > operators(pattern);
            !adds_command && WildMatch::new(pattern).matches(value)
        };
        call.edits().into_iter().all(|edit| self.holds(call, edit, fits))
    }

    /// Whether each pattern fits its argument. `edit` is one of [`Call::edits`].
    fn holds(
        &self,
        call: &Call,
        edit: &Value,
        mut fits: impl FnMut(&str, &str, &str) -> bool,
    ) -> bool {
        let source = |key: &str| if REPLACEMENT.contains(&key) { edit } else { call.arguments };
        let holds = |(key, pattern): (&String, &String)| match &source(key)[key] {
            Value::Null => false,
            Value::String(text) => fits(key, pattern, text),
            other => fits("", pattern, &other.to_string()),
        };
        self.names(call.tool) && self.arguments.iter().all(holds)
    }
}

/// Splits a path pattern just before the first component that contains a wildcard.
fn split_pattern(pattern: &str) -> (&str, &str) {
    let Some(wildcard) = pattern.find(['*', '?']) else { return (pattern, "") };
    pattern.split_at(pattern[..wildcard].rfind('/').map_or(0, |slash| slash + 1))
}

impl Call<'_> {
    /// The items of an `edit` call's `edits`, or else just the call's arguments.
    fn edits(&self) -> Vec<&Value> {
        match self.arguments["edits"].as_array() {
            Some(edits) if self.tool == "edit" && !edits.is_empty() => edits.iter().collect(),
            _ => vec![self.arguments],
        }
    }

    /// `path` with no `.` or `..`, and relative if it is in the workspace.
    fn plain(&self, path: &str) -> String {
        let mut plain = PathBuf::new();
        for component in Path::new(self.workspace).join(path).components() {
            match component {
                Component::ParentDir => drop(plain.pop()),
                other => plain.push(other),
            }
        }
        plain.strip_prefix(self.workspace).unwrap_or(&plain).display().to_string()
    }

    fn real(&self, path: &str) -> Option<&str> {
        self.resolved.get(&self.plain(path)).map(String::as_str)
    }
}

//! Describes what the commands of the `bash` tool may do. The facts come from the `process` grant
//! that the host enforces, so they hold even if an entry's `grants` replace the shell's config.

use cordis_sdk::{Result, context, graph};
use serde::Deserialize;

const SHELL: &str = "cordis:harness/shell@";

/// The parts of an entry in the plugin graph that matter here.
#[derive(Deserialize)]
struct Entry {
    id: String,
    name: String,
    realms: Vec<String>,
    /// Each imported service, with the id of its provider.
    injects: Vec<(String, Option<String>)>,
    grants: Option<Grants>,
}

#[derive(Deserialize)]
struct Grants {
    process: Option<Process>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Process {
    sandbox: String,
    network: bool,
    write: Vec<String>,
    read: Vec<String>,
    env: Vec<String>,
}

/// Returns the prompt's text about the sandbox. There is none without a `bash` tool, or if its
/// commands go to a shell other than `builtin:shell-local`, whose rules are unknown.
pub fn rules() -> Result<Option<String>> {
    let entries: Vec<Entry> = serde_json::from_str(&graph::describe(graph::Format::Json)?)?;
    let rules = || {
        let shell = shell_of_bash(&entries).filter(|shell| shell.name == "builtin:shell-local")?;
        let lines = shell.grants.as_ref()?.process.as_ref()?.describe(&shell.id);
        Some(format!("<sandbox>\n{}\n</sandbox>", lines.join("\n")))
    };
    Ok(rules())
}

/// Follows the `shell` service from the conversation's `bash` tool through any wrappers.
fn shell_of_bash(entries: &[Entry]) -> Option<&Entry> {
    let realms = context::realms();
    let bash = entries.iter().find(|entry| {
        entry.name == "builtin:tool-bash" && entry.realms.iter().all(|own| realms.contains(own))
    });
    let provider = |consumer: &&Entry| {
        let (_, id) = consumer.injects.iter().find(|(service, _)| service.starts_with(SHELL))?;
        entries.iter().find(|entry| Some(&entry.id) == id.as_ref())
    };
    std::iter::successors(bash, provider).take(entries.len()).last()
}

impl Process {
    /// `id` is the shell's entry, which the user edits to allow more.
    fn describe(&self, id: &str) -> Vec<String> {
        let Self { sandbox, network, write, read, env } = self;
        let listed = |before: &str, items: &[String]| match items {
            [] => String::new(),
            _ => format!("{before}{}", items.join(", ")),
        };
        let variables = format!(
            "- They get only the usual environment variables, such as PATH and HOME{}.",
            listed(", and also ", env)
        );
        let git =
            "- Changes to Git's hooks, and to Git settings that could run a program, are undone.";
        if sandbox == "off" {
            let opening = "`bash` commands have no sandbox. They run with all of the user's rights, \
                so take care outside the working folder.";
            return vec![opening.into(), variables, git.into()];
        }
        // Finding out whether `auto` has a sandbox means starting one, which would delay the first
        // request.
        let unless = match sandbox.as_str() {
            "auto" => ", unless this machine has none and the user accepts that",
            _ => "",
        };
        let reach = match (network, sandbox.as_str()) {
            (true, _) => "They can use the network.",
            (false, "bubblewrap") => {
                "They have no network, so downloads fail. A server on loopback can be reached only \
                 by the command that started it."
            }
            (false, "landlock") => "They have no network, not even loopback, so downloads fail.",
            (false, _) => {
                "They have no network, so downloads fail. At most, a command can reach a server \
                 that it started itself."
            }
        };
        vec![
            format!("`bash` commands run in a sandbox{unless}."),
            format!(
                "- They can write only to the working folder and $TMPDIR{}. Committing fails if \
                 Git's folder lies elsewhere.",
                listed(", and to ", write)
            ),
            format!(
                "- They can read other files, but not credentials such as ~/.ssh and ~/.aws{}.",
                listed(". These are allowed: ", read)
            ),
            format!("- {reach}"),
            variables,
            git.into(),
            format!(
                "No argument or approval lifts these limits, so do not try to get around them. If the \
                 task needs more, say what and why. The user can run the command, or add to the \
                 `config` of the entry `{id}` in cordis.yml (`runtime init` writes that file): \
                 {}`write: [FOLDER]`, `read: [PATH]` or `env: [NAME]`.",
                if *network { "" } else { "`network: true`, " }
            ),
        ]
    }
}

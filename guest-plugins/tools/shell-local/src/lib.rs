//! Provides the `shell` service by running bash on this machine.

use std::{cell::RefCell, collections::VecDeque};

use cordis_sdk::{
    Callback, Result, fail,
    harness::{ShellExit, ShellRequest, ShellResult},
    process::{self, Command, Exit, Progress},
    provide, text,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

cordis_sdk::plugin!(apply, {
    "description": "Runs commands with bash, in a sandbox",
    "grants": {
        "provide": ["cordis:harness/shell"],
        "process": {
            "sandbox": "$config.sandbox",
            "network": "$config.network",
            "write": "$config.write",
            "read": "$config.read",
            "env": "$config.env",
        },
    },
    "limits": { "message": "64MiB", "time": "24h", "cpu": "24h", "calls": 4096, "open": 1024 },
});
provide!(shell, Shell);

/// Linux refuses an argument of 128 KiB or more.
const MAX_ARGUMENT: usize = (128 << 10) - 1;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// How long a command may run if its caller does not say.
    timeout_ms: u64,
    /// How long any command may run.
    max_timeout_ms: u64,
    /// The same for a background job, which is also its default.
    max_background_ms: u64,
    /// Of longer output, the start and the end are kept.
    #[schemars(range(max = 4_000_000))]
    max_output_bytes: usize,
    /// `auto`, `bubblewrap`, `landlock` or `off`.
    sandbox: String,
    /// Whether commands may use the network.
    network: bool,
    /// Folders that commands may write to, beside the workspace.
    write: Vec<String>,
    /// Credential files and folders that commands may read after all.
    read: Vec<String>,
    /// Environment variables that commands get, beside the usual few.
    env: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        let (network, write, read, env) = Default::default();
        let (timeout_ms, max_timeout_ms) = (120_000, 600_000);
        Self {
            timeout_ms,
            max_timeout_ms,
            max_background_ms: 12 * 60 * 60 * 1000,
            max_output_bytes: 1_000_000,
            sandbox: "auto".into(),
            network,
            write,
            read,
            env,
        }
    }
}

thread_local! {
    static CONFIG: RefCell<Config> = RefCell::default();
}

async fn apply(config: Config) -> Result<()> {
    CONFIG.set(config);
    Ok(())
}

struct Shell;

impl provide::shell::Guest for Shell {
    async fn run(
        ShellRequest { command, workdir, timeout_ms, background }: ShellRequest,
        on_output: Option<Callback>,
    ) -> Result<ShellResult> {
        let config = CONFIG.with_borrow(Config::clone);
        let (usual, most) = match background {
            true => (config.max_background_ms, config.max_background_ms),
            false => (config.timeout_ms, config.max_timeout_ms),
        };
        let timeout_ms = timeout_ms.unwrap_or(usual).min(most);
        let args = arguments(&command);
        let child = match process::spawn(&Command {
            program: "bash".into(),
            args,
            workdir,
            timeout_ms,
        }) {
            Err(error) if error.message().contains("Argument list too long") => fail!(
                "this command has {} bytes, which is more than the system can pass to a program. Write it to a file, and run that",
                command.len()
            ),
            spawned => spawned?,
        };
        let mut output = Output { half: config.max_output_bytes / 2, ..Output::default() };
        let mut unsent = Vec::new();
        let exit = loop {
            match child.next().await? {
                Progress::Output(bytes) => match &on_output {
                    Some(on_output) => {
                        on_output.invoke(&whole_characters(&mut unsent, bytes)).await?
                    }
                    None => output.push(&bytes),
                },
                Progress::Exited(Exit::Code(code)) => break ShellExit::Code(code),
                Progress::Exited(Exit::Signal(signal)) => break ShellExit::Signal(signal),
                Progress::Exited(Exit::TimedOut) => break ShellExit::TimedOut(timeout_ms),
            }
        };
        if let Some(on_output) = on_output.filter(|_| !unsent.is_empty()) {
            on_output.invoke::<()>(&String::from_utf8_lossy(&unsent)).await?;
        }
        Ok(ShellResult { output: output.text(), exit })
    }

    async fn warning() -> Result<Option<String>> {
        let warning = "This command is unconfined: neither bubblewrap nor Landlock works here, so it \
            has all of your rights. To accept that for good, set `sandbox: off` in the `shell` entry.";
        Ok(process::is_unconfined()?.then(|| warning.into()))
    }
}

/// The arguments that make bash run `command`. One that is too long for a single argument goes in
/// several, which bash joins again. `set --` then hides them from the command.
fn arguments(mut command: &str) -> Vec<String> {
    if command.len() <= MAX_ARGUMENT {
        return vec!["-c".into(), "--".into(), command.into()];
    }
    let mut pieces = Vec::new();
    while !command.is_empty() {
        let piece = text::start(command, MAX_ARGUMENT);
        pieces.push(piece.to_owned());
        command = &command[piece.len()..];
    }
    let joined: String = (1..=pieces.len()).map(|number| format!("${{{number}}}")).collect();
    let script = format!("eval \"set --; {joined}\"");
    ["-c".into(), script, "bash".into()].into_iter().chain(pieces).collect()
}

/// Appends `bytes` to `unsent` and returns the decoded text. A trailing incomplete UTF-8 sequence
/// stays in `unsent` for the next call.
fn whole_characters(unsent: &mut Vec<u8>, bytes: Vec<u8>) -> String {
    unsent.extend(bytes);
    let partial = unsent.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
    String::from_utf8_lossy(unsent.drain(..unsent.len() - partial).as_slice()).into()
}

/// Keeps the start and the end of a command's output. The end is kept because errors tend to be
/// there.
#[derive(Default)]
struct Output {
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: u64,
}

impl Output {
    fn push(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend(head);
        self.tail.extend(rest);
        self.dropped += self.tail.drain(..self.tail.len().saturating_sub(self.half)).len() as u64;
    }

    fn text(mut self) -> String {
        if self.dropped == 0 {
            self.head.extend(self.tail);
            return String::from_utf8_lossy(&self.head).into();
        }
        let (head, tail) = (
            String::from_utf8_lossy(&self.head),
            String::from_utf8_lossy(self.tail.make_contiguous()),
        );
        // The cut may have split a character.
        let (head, tail) = (head.trim_end_matches('\u{fffd}'), tail.trim_start_matches('\u{fffd}'));
        format!("{head}\n[{} bytes left out]\n{tail}", self.dropped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is kept of `text` with room for eight bytes. It must not depend on how the text arrives.
    fn kept(text: &str) -> String {
        let [by_byte, by_three, whole] = [1, 3, text.len()].map(|size| {
            let mut output = Output { half: 4, ..Output::default() };
            text.as_bytes().chunks(size).for_each(|bytes| output.push(bytes));
            output.text()
        });
        assert_eq!([&by_byte, &by_three], [&whole; 2]);
        whole
    }

    #[test]
    fn output_that_fits_is_kept_whole() {
        assert_eq!(kept("abcéfgh"), "abcéfgh");
    }

    #[test]
    fn longer_output_keeps_its_start_and_its_end() {
        assert_eq!(kept("abcdefghijk"), "abcd\n[3 bytes left out]\nhijk");
    }

    #[test]
    fn a_character_that_the_cut_splits_is_not_shown() {
        assert_eq!(kept("abcé---€xy"), "abc\n[5 bytes left out]\nxy");
    }

    #[test]
    fn streamed_output_waits_for_the_rest_of_a_character() {
        let mut unsent = Vec::new();
        let pieces: [&[u8]; 4] = [b"a\xe2", b"\x82", b"\xacb", b"\xffc"];
        let sent = pieces.map(|bytes| whole_characters(&mut unsent, bytes.into()));
        assert_eq!(sent, ["a", "", "€b", "\u{fffd}c"]);
    }
}

//! The front end of `runtime sessions`: it lists, shows, forks and replays stored conversations.

use cordis_sdk::{
    Result, callback,
    harness::{LogEvent, LogSummary, sessions},
    json,
    terminal::{self, Channel, Style},
};
use front_end::{Mode, View};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;

cordis_sdk::plugin!(apply, {
    "description": "Works on stored conversations from the command line",
    "grants": { "terminal": true, "use": ["cordis:harness/sessions"] },
    "limits": { "memory": "1GiB", "message": "128MiB" },
});

/// The command line's words and flags arrive as these keys.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    action: Action,
    /// The conversation's id.
    #[serde(default)]
    session: String,
    /// Where a fork ends, or the only turn to replay.
    turn: Option<u32>,
    /// Print JSON, one value a line.
    #[serde(default)]
    json: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    List,
    Show,
    Fork,
    Replay,
}

async fn apply(Config { action, session, turn, json }: Config) -> Result<()> {
    front_end::once(async move {
        match action {
            Action::List => list(json).await,
            Action::Show => show(session, if json { Mode::Json } else { Mode::Transcript }).await,
            Action::Fork => fork(session, turn).await,
            Action::Replay => replay(session, turn).await,
        }
    });
    Ok(())
}

/// Prints `text` and waits until it has been written, so that a slow reader does not cause
/// gigabytes of output to queue up.
async fn print(text: &str) -> Result<()> {
    terminal::write(Channel::Stdout, Style::Plain, text)?;
    terminal::flush().await
}

async fn list(json: bool) -> Result<()> {
    let logs = sessions::list(false, u32::MAX).await?;
    if logs.is_empty() {
        front_end::note("there are no stored conversations");
    }
    let line = |LogSummary { session, workspace, parent, modified, title }: &LogSummary| {
        let log = json!({ "id": session, "workspace": workspace, "parent": parent, "modified": modified, "title": title });
        format!("{log}\n")
    };
    print(&if json { logs.iter().map(line).collect() } else { front_end::listing(&logs) }).await
}

async fn show(session: String, mode: Mode) -> Result<()> {
    let view = View::new(mode);
    let each = callback(async move |events: Vec<LogEvent>, _| {
        // Wait for the previous batch only now, so that it was written while this one was being
        // read.
        terminal::flush().await?;
        events.iter().try_for_each(|event| view.show(event))
    });
    sessions::events(session, each).await
}

async fn fork(session: String, turn: Option<u32>) -> Result<()> {
    let fork = sessions::fork(session, turn, None).await?;
    if let Some(damage) = fork.damage {
        front_end::note(&format!("the copy ends early. {damage}"));
    }
    print(&(fork.session + "\n")).await
}

async fn replay(session: String, only: Option<u32>) -> Result<()> {
    let each = callback(async |request: Box<RawValue>, _| print(&format!("{request}\n")).await);
    sessions::replay(session, only, None, each).await
}

//! The interactive chat, and the single turn of `runtime run`. This plugin is an ordinary listener:
//! it shows the log's events and answers approvals, and the agent loop does not depend on it.

mod attach;
mod chat;
mod commands;

use std::rc::Rc;

use cordis_sdk::{Result, events, fail, harness::SessionEvent, lifecycle, terminal};
use front_end::{Mode, View};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::chat::Chat;

cordis_sdk::plugin!(apply, {
    "description": "The chat",
    // Skipping this plugin is safe, because an approval that nobody answers is refused.
    "skippable": true,
    "optional": [commands::COMPACTION, attach::IMAGES],
    "ifGranted": [attach::IMAGES],
    "extensions": { "cordis:harness/agent-images": "cordis:harness/agents" },
    "grants": {
        "terminal": true,
        "graph": true,
        "use": [
            "cordis:harness/agents", "cordis:harness/sessions", "cordis:harness/llm", "cordis:harness/tools",
            commands::COMPACTION, attach::IMAGES,
        ],
        "listen": ["session/event"],
        "guard": ["approval/request", "user/question"],
    },
    "limits": { "memory": "1GiB", "message": "128MiB", "calls": 4096 },
});

/// The command line's flags arrive as these keys.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// Run this one turn and exit, in place of a chat.
    prompt: Option<String>,
    /// Images to send with `prompt`, each a file in base64.
    images: Vec<String>,
    /// Print the log's events in place of the answer.
    json: bool,
    /// The id of the conversation to go on with.
    resume: Option<String>,
    /// Go on with the last conversation in this folder.
    r#continue: bool,
    /// The preset of each new conversation.
    preset: Option<String>,
    /// Approve tool calls without asking.
    yes: bool,
}

async fn apply(config: Config) -> Result<()> {
    let mode = match (config.json, &config.prompt) {
        (true, _) => Mode::Json,
        (false, Some(_)) => Mode::Answer,
        (false, None) => Mode::Chat,
    };
    let chat = Rc::new(Chat::new(View::new(mode), config.preset.clone()));
    let shows = chat.clone();
    events::on(async move |event: SessionEvent| shows.show(&event))?;
    front_end::answer_on_terminal(config.yes)?;
    front_end::main(async move { main(&chat, config).await });
    Ok(())
}

/// Returns the exit code.
async fn main(chat: &Chat, config: Config) -> Result<u8> {
    match lifecycle::kept() {
        None => {
            chat.begin(config.resume, config.r#continue).await?;
            if chat.current().is_some() && config.prompt.is_none() {
                // Query the models now, so that --model applies to the resumed conversation and not
                // to one that /resume opens before the first turn. An error is ignored, because the
                // first turn reports a model that is down.
                let _ = commands::inside(chat, cordis_sdk::harness::llm::models()).await;
            }
        }
        Some(_) if config.prompt.is_some() => fail!("the turn was interrupted by a restart"),
        Some(session) => chat.come_back(serde_json::from_str(&session)?).await,
    }
    if let Some(prompt) = config.prompt {
        if prompt.trim().is_empty() {
            fail!("the prompt is empty. Say what to do, as in: runtime run \"Say hello\"");
        }
        let images = attach::store(config.images).await?;
        return Ok(u8::from(!chat.turn(prompt, images, None).await));
    }
    // Holding `line` delays any reload until the line has been handled.
    while let Some(line) = terminal::read_line("you> ".into()).await? {
        let text = line.text();
        match commands::parse(&text) {
            Some(("/exit", _)) => break,
            Some((command, argument)) => {
                let done = commands::run(chat, command, argument).await;
                done.unwrap_or_else(|error| front_end::error(error.message()));
            }
            None if text.trim().is_empty() => {}
            None => drop(chat.turn(text, Vec::new(), Some(&line)).await),
        }
    }
    Ok(0)
}

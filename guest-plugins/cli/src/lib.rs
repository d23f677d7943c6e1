//! The chat, and the single turn of `runtime run`. It is a subscriber like any other: it shows the
//! log's events and answers approvals, and the loop does not know that it exists.

mod view;

use std::{cell::RefCell, rc::Rc};

use cordis_sdk::{
    Result, Value, events, fail,
    graph::{self, Format},
    harness::{ApprovalRequest, SessionEvent, TurnEnd, agent_loop, sessions},
    lifecycle, spawn, terminal,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::view::{Mode, View};

cordis_sdk::plugin!(apply, {
    "description": "The chat",
    // Without it nobody answers an approval, which is a no.
    "skippable": true,
    "grants": {
        "terminal": true,
        "graph": true,
        "use": ["cordis:harness/agent-loop", "cordis:harness/sessions"],
        "listen": ["session/event"],
        "guard": ["approval/request"],
    },
    "limits": { "memory": "1GiB", "message": "128MiB" },
});

/// The command line's flags arrive as these keys.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// Run this one turn and exit, in place of a chat.
    prompt: Option<String>,
    /// Print the log's events in place of the answer.
    json: bool,
    /// The id of the conversation to go on with.
    resume: Option<String>,
    /// Go on with the last conversation in this folder.
    r#continue: bool,
    /// Approve tool calls without asking.
    yes: bool,
}

struct Chat {
    config: Config,
    view: View,
    /// None until the first message, so that opening the chat leaves no empty log behind.
    session: RefCell<Option<String>>,
}

async fn apply(config: Config) -> Result<()> {
    let mode = match (config.json, &config.prompt) {
        (true, _) => Mode::Json,
        (false, Some(_)) => Mode::Answer,
        (false, None) => Mode::Chat,
    };
    let chat = Rc::new(Chat { config, view: View::new(mode), session: RefCell::default() });
    let (shows, yes) = (chat.clone(), chat.config.yes);
    events::on(async move |SessionEvent { session, event }| {
        if shows.session.borrow().as_ref() == Some(&session) {
            shows.view.show(&event)
        } else {
            Ok(())
        }
    })?;
    events::answer(async move |request: ApprovalRequest| request.ask(yes).await)?;
    spawn(async move {
        let code = chat.main().await.unwrap_or_else(|error| {
            chat.view.error(error.message());
            1
        });
        let _ = terminal::exit(code);
    });
    Ok(())
}

impl Chat {
    /// Returns the exit code.
    async fn main(&self) -> Result<u8> {
        lifecycle::settled().await;
        match lifecycle::kept() {
            None => self.begin().await?,
            Some(_) if self.config.prompt.is_some() => {
                fail!("the turn was interrupted by a restart")
            }
            Some(session) => self.come_back(serde_json::from_str(&session)?).await,
        }
        if let Some(prompt) = &self.config.prompt {
            if prompt.trim().is_empty() {
                fail!("the prompt is empty. Say what to do, as in: runtime run \"Say hello\"");
            }
            return Ok(u8::from(!self.turn(prompt.clone()).await));
        }
        // While `line` is held, a reload waits.
        while let Some(line) = terminal::read_line("you> ".into()).await? {
            match line.text().trim() {
                "" => {}
                "/exit" => break,
                "/plugins" => self.view.print(
                    &graph::describe(Format::Tree)
                        .unwrap_or_else(|error| error.message().to_owned() + "\n"),
                ),
                _ => drop(self.turn(line.text()).await),
            }
        }
        Ok(0)
    }

    async fn begin(&self) -> Result<()> {
        let latest = if self.config.r#continue { Some(sessions::latest().await?) } else { None };
        if latest == Some(None) {
            fail!(
                "there is no conversation in this folder to continue. Start one, or name one with --resume"
            );
        }
        let session = self.config.resume.clone().or(latest.flatten());
        if let Some(session) = &session {
            sessions::open(session.clone()).await?;
            self.view.note(&format!("resumed conversation {session}"));
        }
        self.enter(session);
        Ok(())
    }

    /// Picks the conversation up after a reload.
    async fn come_back(&self, session: Option<&str>) {
        let Some(session) = session else { return };
        match sessions::open(session.into()).await {
            Ok(()) => self.enter(Some(session.into())),
            Err(error) => self
                .view
                .error(&format!("{}. The next message starts a new conversation", error.message())),
        }
    }

    fn enter(&self, session: Option<String>) {
        lifecycle::keep(&Value::from(session.clone()).to_string());
        self.session.replace(session);
    }

    /// Returns whether the turn completed.
    async fn turn(&self, text: String) -> bool {
        let end = async { agent_loop::run(self.session().await?, text).await }.await;
        events::flush().await;
        let end = end.unwrap_or_else(|error| TurnEnd::Failed(error.message().into()));
        self.view.end(&end);
        matches!(end, TurnEnd::Completed(_))
    }

    async fn session(&self) -> Result<String> {
        if let Some(session) = self.session.borrow().clone() {
            return Ok(session);
        }
        let session = sessions::create().await?;
        self.view.note(&format!("conversation {session}"));
        self.enter(Some(session.clone()));
        Ok(session)
    }
}

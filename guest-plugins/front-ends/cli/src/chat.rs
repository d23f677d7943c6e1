//! The conversation that the user is in, and its turns.

use std::{cell::RefCell, pin::pin};

use cordis_sdk::{
    Result, Value, events, fail, fs,
    harness::{
        self, AgentOptions, LogSummary, SessionEvent, TurnEnd, agent_images, agents, sessions,
    },
    lifecycle,
    terminal::Line,
};
use front_end::{View, note};
use futures::future::{Either, select};

use crate::commands;

pub struct Chat {
    pub view: View,
    /// The preset for the next new conversation.
    pub preset: RefCell<Option<String>>,
    /// None until the first message, so that opening the chat leaves no empty log behind.
    session: RefCell<Option<String>>,
}

/// The newest conversation that works in this folder. The list also has those that a server started
/// here and gave another workspace.
async fn latest_here() -> Result<Option<LogSummary>> {
    for limit in [1, u32::MAX] {
        let found = sessions::list(true, limit)
            .await?
            .into_iter()
            .find(|log| log.workspace == fs::workspace());
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}

impl Chat {
    pub fn new(view: View, preset: Option<String>) -> Self {
        Self { view, preset: preset.into(), session: RefCell::default() }
    }

    pub fn current(&self) -> Option<String> {
        self.session.borrow().clone()
    }

    pub fn show(&self, SessionEvent { session, event }: &SessionEvent) -> Result<()> {
        match self.current() {
            Some(current) if current == *session => self.view.show(event),
            Some(current) if harness::lineage().contains(&current) => {
                self.view.show_subagent(event)
            }
            _ => Ok(()),
        }
    }

    pub async fn begin(&self, resume: Option<String>, latest: bool) -> Result<()> {
        self.enter(None);
        let latest = if latest { Some(latest_here().await?) } else { None };
        if latest == Some(None) {
            fail!(
                "there is no conversation in this folder to continue. Start one, or name one with --resume"
            );
        }
        match resume.or(latest.flatten().map(|log| log.session)) {
            Some(session) => self.resume(session).await,
            None => Ok(()),
        }
    }

    pub async fn resume(&self, session: String) -> Result<()> {
        agents::open(session.clone()).await?;
        // Resuming may append events that repair the log. Flush them before switching to the
        // conversation, so that they are not shown as new output.
        events::flush().await;
        note(&format!("resumed conversation {session}"));
        self.switch(Some(session)).await
    }

    /// Reopens the conversation that was current before this plugin was reloaded.
    pub async fn come_back(&self, session: Option<String>) {
        let Some(session) = session else { return };
        match agents::open(session.clone()).await {
            Ok(()) => drop(self.enter(Some(session))),
            Err(error) => front_end::error(&format!(
                "{}. The next message starts a new conversation",
                error.message()
            )),
        }
    }

    /// Switches to another conversation, and closes the previous one.
    pub async fn switch(&self, session: Option<String>) -> Result<()> {
        match self.enter(session.clone()).filter(|left| Some(left) != session.as_ref()) {
            Some(left) => agents::close(left).await,
            None => Ok(()),
        }
    }

    fn enter(&self, session: Option<String>) -> Option<String> {
        lifecycle::keep(&Value::from(session.clone()).to_string());
        self.session.replace(session)
    }

    /// Runs a turn, and returns whether it completed. Lines that the user types after `line` are
    /// sent to the turn as steering.
    pub async fn turn(&self, text: String, images: Vec<String>, line: Option<&Line>) -> bool {
        let end = self.run(text, images, line).await;
        events::flush().await;
        let end = end.unwrap_or_else(|error| TurnEnd::Failed(error.message().into()));
        self.view.end(&end);
        matches!(end, TurnEnd::Completed(_))
    }

    async fn run(&self, text: String, images: Vec<String>, line: Option<&Line>) -> Result<TurnEnd> {
        let session = self.session().await?;
        let mut turn = pin!(async {
            if images.is_empty() {
                agents::run(session.clone(), text).await
            } else {
                agent_images::run(session.clone(), text, images).await
            }
        });
        while let Some(line) = line {
            let typed = match select(turn.as_mut(), pin!(line.peek())).await {
                Either::Left((end, _)) => return end,
                Either::Right((typed, _)) => typed,
            };
            // A command, or a line that is too late to steer the turn, is left for the next prompt.
            let Some(text) = typed.ok().filter(|text| commands::parse(text).is_none()) else {
                break;
            };
            if agents::steer(session.clone(), text).await != Ok(true) {
                break;
            }
            line.skip();
        }
        turn.await
    }

    async fn session(&self) -> Result<String> {
        if let Some(session) = self.current() {
            return Ok(session);
        }
        let preset = self.preset.borrow().clone();
        let session = agents::create(AgentOptions { preset, parent: None, fork: None }).await?;
        note(&format!("conversation {session}"));
        self.enter(Some(session.clone()));
        Ok(session)
    }
}

//! One conversation's queue of turns, and its inbox. The inbox is a note in the log, so what a turn
//! leaves there reaches the next, even after a restart.

use std::{cell::Cell, rc::Rc};

use cordis_sdk::{
    Result,
    harness::{Said, note, sessions, set_note},
};
use futures::{
    channel::oneshot::{self, Receiver, Sender},
    lock::Mutex,
};

pub struct Agent {
    session: String,
    /// Ends when the last turn that was asked for does.
    last: Cell<Option<Receiver<()>>>,
    phase: Cell<Phase>,
    /// Held to work on the inbox. True once that is known to be empty.
    is_empty: Mutex<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Idle,
    Running,
    /// The turn has looked in its inbox for the last time.
    Stopping,
}

/// The turn at the head of the queue. The next begins when this is dropped.
pub struct Place {
    agent: Rc<Agent>,
    _held: Sender<()>,
}

impl Drop for Place {
    fn drop(&mut self) {
        self.agent.phase.set(Phase::Idle);
    }
}

impl Agent {
    pub fn new(session: &str) -> Self {
        let (last, is_empty) = Default::default();
        Self { session: session.into(), last, phase: Cell::new(Phase::Idle), is_empty }
    }

    pub fn is_running(&self) -> bool {
        self.phase.get() != Phase::Idle
    }

    pub async fn queue(self: Rc<Self>) -> Place {
        let (_held, behind) = oneshot::channel();
        if let Some(ahead) = self.last.replace(Some(behind)) {
            let _ = ahead.await;
        }
        self.phase.set(Phase::Running);
        Place { agent: self, _held }
    }

    /// Returns false if no turn would take it.
    pub async fn steer(&self, said: Said) -> Result<bool> {
        let mut is_empty = self.is_empty.lock().await;
        if self.phase.get() != Phase::Running {
            return Ok(false);
        }
        self.post(&mut is_empty, said).await.map(|()| true)
    }

    pub async fn inject(&self, said: Said) -> Result<()> {
        self.post(&mut *self.is_empty.lock().await, said).await
    }

    /// Empties the inbox, for a step that is starting.
    pub async fn claim(&self) -> Result<Vec<Said>> {
        let mut is_empty = self.is_empty.lock().await;
        if self.phase.get() == Phase::Stopping {
            self.phase.set(Phase::Running);
        }
        let waiting = self.waiting(*is_empty).await?;
        if !waiting.is_empty() {
            set_note(&self.session, &self.key(), &()).await?;
        }
        *is_empty = true;
        Ok(waiting)
    }

    /// Whether the user has said more. If not, the turn takes no more.
    pub async fn is_steered(&self) -> Result<bool> {
        let is_empty = self.is_empty.lock().await;
        let steered = self.waiting(*is_empty).await?.iter().any(|said| said.source.is_none());
        if !steered && self.is_running() {
            self.phase.set(Phase::Stopping);
        }
        Ok(steered)
    }

    async fn post(&self, is_empty: &mut bool, said: Said) -> Result<()> {
        sessions::open(self.session.clone()).await?;
        let mut waiting = self.waiting(std::mem::take(is_empty)).await?;
        waiting.push(said);
        set_note(&self.session, &self.key(), &waiting).await
    }

    async fn waiting(&self, is_empty: bool) -> Result<Vec<Said>> {
        if is_empty { Ok(Vec::new()) } else { note(&self.session, &self.key()).await }
    }

    /// It has the id in it, so that a fork does not take the messages too.
    fn key(&self) -> String {
        format!("inbox/{}", self.session)
    }
}

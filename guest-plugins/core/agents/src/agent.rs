//! One conversation's queue of turns, and its inbox of messages for the next step. Both are stored
//! as notes in the log, so an accepted message reaches a later turn even after a restart.

use std::cell::{Cell, RefCell};

use cordis_sdk::{
    Result,
    harness::{Content, Image, UserMessage, note, sessions, set_note},
    random,
};
use futures::{
    channel::oneshot::{self, Receiver, Sender},
    lock::Mutex,
};
use serde::{Deserialize, Serialize};

pub struct Agent {
    pub session: String,
    is_open: Cell<bool>,
    /// Resolves when the most recently queued turn ends.
    last: Cell<Option<Receiver<()>>>,
    phase: Cell<Phase>,
    /// The images that go with the running turn's text, until its first step takes them.
    pub images: Cell<Vec<Image>>,
    /// The ids of the follow-ups whose callers are still waiting for their turns.
    queued: RefCell<Vec<u32>>,
    /// The lock to hold while reading or changing the notes. Its value is true when the notes are
    /// known to hold nothing for the next step, which saves reading them.
    is_empty: Mutex<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Idle,
    Running,
    /// The turn has checked its inbox for the last time, and accepts no more steering.
    Stopping,
}

/// A message that waits for a turn of its own.
#[derive(Serialize, Deserialize)]
struct FollowUp {
    id: u32,
    content: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    images: Vec<Image>,
}

/// Held by the turn that is running. The next turn in the queue begins when this is dropped.
pub struct Turn<'a> {
    agent: &'a Agent,
    _held: Sender<()>,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.agent.phase.set(Phase::Idle);
    }
}

impl Agent {
    pub fn new(session: &str) -> Self {
        let (is_open, last, images, queued, is_empty) = Default::default();
        Self {
            session: session.into(),
            is_open,
            last,
            phase: Cell::new(Phase::Idle),
            images,
            queued,
            is_empty,
        }
    }

    pub fn is_open(&self) -> bool {
        self.is_open.get()
    }

    pub fn is_running(&self) -> bool {
        self.phase.get() != Phase::Idle
    }

    pub async fn open(&self) -> Result<()> {
        let opened = sessions::open(self.session.clone()).await;
        self.is_open.set(opened.is_ok());
        opened
    }

    /// Closes the conversation after the turns that were asked for earlier.
    pub async fn close(&self) -> Result<()> {
        let (ahead, _held) = self.join_queue();
        if let Some(ahead) = ahead {
            let _ = ahead.await;
        }
        let _notes = self.is_empty.lock().await;
        sessions::close(self.session.clone()).await.inspect(|()| self.is_open.set(false))
    }

    /// Joins the queue. Returns a receiver that resolves when the turn ahead ends (None if there is
    /// no such turn), and a sender to drop when the caller's own turn ends.
    fn join_queue(&self) -> (Option<Receiver<()>>, Sender<()>) {
        let (held, behind) = oneshot::channel();
        let mut ahead = self.last.replace(Some(behind));
        ahead.take_if(|ahead| ahead.try_recv().is_err());
        (ahead, held)
    }

    /// Queues `text` and waits until its turn can start. Returns None if `is_cancelled` is true by
    /// then. In that case a text that had to wait stays in the log, and is added to the next turn.
    pub async fn wait_for_turn(
        &self,
        text: &str,
        images: Vec<Image>,
        is_cancelled: fn() -> bool,
    ) -> Result<Option<Turn<'_>>> {
        let (ahead, _held) = self.join_queue();
        if let Some(ahead) = ahead {
            let id = random::bits() as u32;
            self.queued.borrow_mut().push(id);
            let noted = self
                .edit_queue(|queue| {
                    queue.push(FollowUp { id, content: text.into(), images: images.clone() })
                })
                .await;
            let _ = ahead.await;
            self.queued.borrow_mut().retain(|other| *other != id);
            noted?;
            self.edit_queue(|queue| queue.retain(|other| other.id != id || is_cancelled())).await?;
        }
        self.phase.set(Phase::Running);
        self.images.set(images);
        Ok(Some(Turn { agent: self, _held }).filter(|_| !is_cancelled()))
    }

    /// Clears the stored follow-ups, so that they are not added to a later turn if their own turns
    /// are cancelled.
    pub async fn forget_queue(&self) -> Result<()> {
        if self.is_open() { self.edit_queue(Vec::clear).await } else { Ok(()) }
    }

    async fn edit_queue(&self, edit: impl FnOnce(&mut Vec<FollowUp>)) -> Result<()> {
        let mut is_empty = self.is_empty.lock().await;
        *is_empty = false;
        self.open().await?;
        self.edit_queue_locked(edit).await
    }

    async fn edit_queue_locked(&self, edit: impl FnOnce(&mut Vec<FollowUp>)) -> Result<()> {
        let key = format!("queue/{}", self.session);
        let mut queue: Vec<FollowUp> = note(&self.session, &key).await?;
        let length = queue.len();
        edit(&mut queue);
        if queue.len() == length {
            return Ok(());
        }
        set_note(&self.session, &key, &Some(queue).filter(|queue| !queue.is_empty())).await
    }

    /// Adds a message to the running turn. Returns false if no turn is running or the turn is
    /// already stopping.
    pub async fn steer(&self, message: UserMessage) -> Result<bool> {
        let mut is_empty = self.is_empty.lock().await;
        if self.phase.get() != Phase::Running {
            return Ok(false);
        }
        self.post(&mut is_empty, vec![message]).await.map(|()| true)
    }

    pub async fn inject(&self, messages: Vec<UserMessage>) -> Result<()> {
        self.post(&mut *self.is_empty.lock().await, messages).await
    }

    /// Takes all messages from the inbox for a step that is starting. Also takes the queued
    /// follow-ups whose callers are no longer waiting.
    pub async fn claim(&self) -> Result<Vec<UserMessage>> {
        let mut is_empty = self.is_empty.lock().await;
        if self.phase.get() == Phase::Stopping {
            self.phase.set(Phase::Running);
        }
        if *is_empty {
            return Ok(Vec::new());
        }
        let mut waiting = self.waiting(false).await?;
        if !waiting.is_empty() {
            set_note(&self.session, &self.key(), &()).await?;
        }
        let is_orphan = |follow_up: &mut FollowUp| !self.queued.borrow().contains(&follow_up.id);
        let adopt = |queue: &mut Vec<FollowUp>| {
            waiting.extend(queue.extract_if(.., is_orphan).map(|orphan| {
                UserMessage::user(Content::from(orphan.content).with_images(orphan.images))
            }));
        };
        self.edit_queue_locked(adopt).await?;
        *is_empty = true;
        Ok(waiting)
    }

    /// Whether the inbox holds a message from the user. If it does not, the turn moves to
    /// `Stopping` and accepts no more steering.
    pub async fn is_steered(&self) -> Result<bool> {
        let is_empty = self.is_empty.lock().await;
        let steered = self.waiting(*is_empty).await?.iter().any(|message| message.source.is_none());
        if !steered && self.is_running() {
            self.phase.set(Phase::Stopping);
        }
        Ok(steered)
    }

    async fn post(&self, is_empty: &mut bool, messages: Vec<UserMessage>) -> Result<()> {
        self.open().await?;
        let mut waiting = self.waiting(std::mem::take(is_empty)).await?;
        waiting.extend(messages);
        set_note(&self.session, &self.key(), &waiting).await
    }

    async fn waiting(&self, is_empty: bool) -> Result<Vec<UserMessage>> {
        if is_empty { Ok(Vec::new()) } else { note(&self.session, &self.key()).await }
    }

    /// The key of the inbox note. It includes the conversation's id, so that a fork, which copies
    /// the notes, does not inherit the waiting messages.
    fn key(&self) -> String {
        format!("inbox/{}", self.session)
    }
}

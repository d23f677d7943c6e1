//! Follows a conversation's log, from any event, with no gap.
//!
//! Live events go to a small ring buffer whose writer never waits for readers. A follower that
//! starts at an earlier event, or falls behind the buffer, reads the stored log until it catches
//! up. So no event is missed, and no follower needs a queue of its own.

use std::{
    collections::{HashMap, VecDeque},
    future::ready,
    sync::Arc,
};

use cordis_kernel::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::broadcast::{self, error::RecvError};

use super::{Client, LogReader};
use crate::harness::{self, LogEvent, SessionEvent, TurnEnded, UserMessage};

const RING: usize = 32;

/// What a [`Follower`] yields.
#[derive(Clone)]
pub enum Update {
    /// The next event of the log.
    Logged(Arc<LogEvent>),
    /// An error that is not recorded in the log. More updates may follow it.
    Failed(Error),
}

/// A ring buffer of updates for each conversation that is being followed.
#[derive(Default)]
pub(super) struct Feeds(Mutex<HashMap<String, broadcast::Sender<Update>>>);

impl Feeds {
    pub fn publish(&self, conversation: &str, update: impl FnOnce() -> Update) {
        self.0.lock().get(conversation).map(|ring| ring.send(update()));
    }
}

impl Client {
    /// Starts to hear live events, which needs the grant `listen: [session/event]`. Call it once,
    /// before [`Client::follow`].
    pub fn hear_logs(&self) -> Result<()> {
        let (feeds, list_changed) = (self.feeds.clone(), self.list_changed.clone());
        let listener = move |_, SessionEvent { session, event }| {
            let changes_list = event.is::<UserMessage>() || event.is::<TurnEnded>();
            feeds.publish(&session, || Update::Logged(event.into()));
            if changes_list {
                list_changed.send_replace(());
            }
            ready(Ok(()))
        };
        harness::listen(&self.scope, 0, listener).map(drop)
    }

    /// Follows a conversation from the event whose seq is `first`. Fails if its log cannot be read.
    pub async fn follow(&self, conversation: &str, first: u64) -> Result<Follower> {
        let new_ring = || broadcast::Sender::new(RING);
        let live =
            self.feeds.0.lock().entry(conversation.into()).or_insert_with(new_ring).subscribe();
        let (feeds, reader) = (self.feeds.clone(), self.read_log(conversation));
        let mut follower = Follower { feeds, reader, live, next: first, read: VecDeque::new() };
        follower.read_on().await.map(|()| follower)
    }
}

/// One reader's place in a conversation's log.
pub struct Follower {
    feeds: Arc<Feeds>,
    reader: LogReader,
    live: broadcast::Receiver<Update>,
    /// The seq of the next event to yield.
    next: u64,
    read: VecDeque<Arc<LogEvent>>,
}

impl Follower {
    /// Waits for the next update. Returns None if no more can come.
    pub async fn next(&mut self) -> Option<Update> {
        loop {
            if let Some(event) = self.read.pop_front() {
                self.next = event.seq + 1;
                return Some(Update::Logged(event));
            }
            if !self.reader.is_at_end {
                let Err(error) = self.read_on().await else { continue };
                // The read is retried when the next live event arrives.
                self.reader.is_at_end = true;
                return Some(Update::Failed(error));
            }
            match self.live.recv().await {
                Ok(Update::Logged(event)) if event.seq < self.next => {}
                Ok(Update::Logged(event)) if event.seq == self.next => self.read.push_back(event),
                Ok(Update::Logged(_)) | Err(RecvError::Lagged(_)) => self.reader.is_at_end = false,
                Ok(failure) => return Some(failure),
                Err(RecvError::Closed) => return None,
            }
        }
    }

    async fn read_on(&mut self) -> Result<()> {
        let events = self.reader.page().await?.into_iter();
        self.read = events.filter(|event| event.seq >= self.next).map(Arc::new).collect();
        Ok(())
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let (mut feeds, conversation) = (self.feeds.0.lock(), &self.reader.conversation);
        // Drop our receiver while holding the lock. If two followers leave at once, the second then
        // sees that no receivers remain, and removes the ring buffer.
        self.live = broadcast::channel(1).1;
        if feeds.get(conversation).is_some_and(|ring| ring.receiver_count() == 0) {
            feeds.remove(conversation);
        }
    }
}

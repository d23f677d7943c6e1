//! A conversation's log as server-sent events.
//!
//! Live events go to a small ring buffer whose writer never waits for readers. A client that starts
//! at an earlier event, or falls behind the buffer, reads the stored log until it catches up. No
//! event is missed, and no client needs a queue of its own.

use std::{
    collections::{HashMap, VecDeque},
    future::ready,
    sync::Arc,
};

use axum::{
    extract::Path,
    http::{HeaderMap, StatusCode},
    response::{Response, sse::Event},
};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use tokio::sync::broadcast::{self, error::RecvError};
use utoipa::IntoParams;

use super::{
    Reply, State, Web,
    changes::Changes,
    extract::Options,
    log::{Head, Reader},
};
use crate::local_server::Problem;
use cordis_kernel::{Error, Result, Scope};

const RING: usize = 32;

#[derive(Clone)]
enum Update {
    Logged(u64, Arc<str>),
    /// An error that is not recorded in the log.
    Failed(Arc<str>),
}

/// A ring buffer of updates for each conversation that a client is following.
#[derive(Default)]
pub struct Feeds(Mutex<HashMap<String, broadcast::Sender<Update>>>);

#[derive(Deserialize)]
struct Logged {
    session: String,
    event: Box<RawValue>,
}

impl Feeds {
    pub fn new(scope: &Scope, changes: Arc<Changes>) -> Result<Arc<Self>> {
        let feeds = Arc::new(Self::default());
        let own = feeds.clone();
        let listener = move |_, Logged { session, event }| {
            if let Ok(Head { seq, kind, .. }) = serde_json::from_str(event.get()) {
                own.publish(&session, || Update::Logged(seq, event.get().into()));
                if kind == "user/message" || kind == "turn/end" {
                    changes.conversations.send_replace(());
                }
            }
            ready(Ok(()))
        };
        scope.hear("session/event", 0, listener).map(|_| feeds)
    }

    pub fn fail(&self, conversation: &str, error: &Error) {
        self.publish(conversation, || Update::Failed(error.to_string().into()));
    }

    fn publish(&self, conversation: &str, update: impl FnOnce() -> Update) {
        self.0.lock().get(conversation).map(|ring| ring.send(update()));
    }
}

struct Follower {
    web: Arc<Web>,
    reader: Reader,
    live: broadcast::Receiver<Update>,
    /// The seq of the next event to send.
    next: u64,
    read: VecDeque<(u64, Arc<str>)>,
}

impl Follower {
    fn new(web: Arc<Web>, conversation: &str, next: u64) -> Self {
        let live = web
            .feeds
            .0
            .lock()
            .entry(conversation.into())
            .or_insert_with(|| broadcast::Sender::new(RING))
            .subscribe();
        Self { web, reader: Reader::new(conversation), live, next, read: VecDeque::new() }
    }

    async fn read_on(&mut self) -> Result<()> {
        let events = self
            .reader
            .page(&self.web)
            .await?
            .into_iter()
            .filter(|(head, _)| head.seq >= self.next);
        self.read = events.map(|(head, line)| (head.seq, line.into())).collect();
        Ok(())
    }

    async fn event(&mut self) -> Option<Event> {
        let failure = |error: &str| {
            Event::default().event("failure").data(json!({ "error": error }).to_string())
        };
        loop {
            if let Some((seq, line)) = self.read.pop_front() {
                self.next = seq + 1;
                return Some(Event::default().id(seq.to_string()).data(&*line));
            }
            if !self.reader.is_at_end {
                let Err(error) = self.read_on().await else { continue };
                // The read is retried when the next live event arrives.
                self.reader.is_at_end = true;
                return Some(failure(&error.to_string()));
            }
            match self.live.recv().await {
                Ok(Update::Logged(seq, _)) if seq < self.next => {}
                Ok(Update::Logged(seq, line)) if seq == self.next => {
                    self.read.push_back((seq, line))
                }
                Ok(Update::Logged(..)) | Err(RecvError::Lagged(_)) => self.reader.is_at_end = false,
                Ok(Update::Failed(error)) => return Some(failure(&error)),
                Err(RecvError::Closed) => return None,
            }
        }
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let (mut feeds, conversation) = (self.web.feeds.0.lock(), &self.reader.conversation);
        // Drop our receiver while holding the lock. If two followers leave at once, the second then
        // sees that no receivers remain, and removes the ring buffer.
        self.live = broadcast::channel(1).1;
        if feeds.get(conversation).is_some_and(|ring| ring.receiver_count() == 0) {
            feeds.remove(conversation);
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Following {
    /// Start after the event with this seq. `Last-Event-ID` goes before it.
    after: Option<u64>,
    /// Also carry all of `/api/changes`, for a client that wants only one connection.
    changes: Option<bool>,
}

/// Follow a conversation's log, from its start
///
/// Each event of the log is a message whose id is its seq. The event `asks` has what is waiting for
/// an answer in this conversation, and `failure` has `{error}` for what went wrong outside the log.
#[utoipa::path(get, path = "/api/conversations/{id}/events",
    params(("id" = String, Path), Following, ("Last-Event-ID" = Option<u64>, Header)),
    responses((status = 200, content_type = "text/event-stream", body = String), (status = "4XX", body = Problem)))]
pub async fn follow(
    web: State,
    Path(id): Path<String>,
    Options(Following { after, changes }): Options<Following>,
    headers: HeaderMap,
) -> Reply<Response> {
    let last = headers.get("last-event-id").filter(|last| !last.is_empty());
    let last = last.map(|last| last.to_str().unwrap_or_default().parse::<u64>()).transpose();
    let last = last.map_err(|_| {
        Problem::new(StatusCode::BAD_REQUEST, "Last-Event-ID must be the seq of an event")
    })?;
    let mut follower =
        Follower::new(web.0.clone(), &id, last.or(after).map_or(0, |seq| seq.saturating_add(1)));
    web.about(&id, follower.read_on().await).await?;
    let logged =
        stream::unfold(follower, async |mut follower| Some((follower.event().await?, follower)));
    let others = if changes == Some(true) { web.all_changes() } else { web.asks(Some(id)) };
    Ok(web.stream(stream::select(logged.boxed(), others)))
}

//! The agent's client, on which each native front end stands. A front end only translates between
//! its own protocol and these functions.
//!
//! | To | Call |
//! |---|---|
//! | Start a conversation | [`Client::start`], [`Client::fork`], [`Client::open`] |
//! | Say something, steer or cancel | [`Client::say`], [`Client::steer`], [`Client::cancel`] |
//! | Follow its log | [`Client::follow`] |
//! | Call a tool with no conversation | [`Client::call_tool`] |
//! | Answer approvals and questions | [`Request::next`] for one request, or [`Client::attend`] and [`Client::answer`] for a list that outlasts connections |

mod conversations;
mod follow;
mod log;
mod requests;
mod tools;
mod turns;
mod waiting;

use std::sync::Arc;

use cordis_kernel::{Result, Scope};
use tokio::sync::watch;

use self::{conversations::Recent, follow::Feeds, requests::Requests, waiting::WaitingList};
pub use self::{
    conversations::{Listed, NewConversation},
    follow::{Follower, Update},
    log::LogReader,
    requests::{Answer, Ask, Asked, Progress, Request},
    turns::Message,
    waiting::Waiting,
};

/// One front end's connection to the agent. It looks up each service when it calls it, so it goes
/// on working across a reload of the agent.
pub struct Client {
    scope: Scope,
    /// Whether calls are approved without asking, as with `--yes`.
    yes: bool,
    requests: Arc<Requests>,
    waiting: WaitingList,
    feeds: Arc<Feeds>,
    recent: Recent,
    list_changed: watch::Sender<()>,
}

impl Client {
    /// A client for the plugin of `scope`, which needs the grant to guard `approval/request` and
    /// `user/question`, and the grant to use each service that it calls.
    pub fn new(scope: &Scope, yes: bool) -> Result<Arc<Self>> {
        let (waiting, feeds, recent, list_changed) = Default::default();
        let requests = Requests::new(scope)?;
        Ok(Arc::new(Self {
            scope: scope.clone(),
            yes,
            requests,
            waiting,
            feeds,
            recent,
            list_changed,
        }))
    }

    /// Signals whenever [`Client::list`] may give something else.
    pub fn list_changes(&self) -> watch::Receiver<()> {
        self.list_changed.subscribe()
    }
}

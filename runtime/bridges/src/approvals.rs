//! Brings each approval and each question back to the client whose request led to it.
//!
//! Each request runs as a [`ClientRequest`], in a realm of its own. Approvals and questions that
//! come from any other realm are left for another front end to answer.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use utoipa::ToSchema;

use cordis_kernel::{Call, Entered, Result, Scope, Wait};

/// The listeners run after the rules, which answer without asking the user, and before the chat.
const PRIORITY: i32 = 1;

/// A call that runs only if the user says yes.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Approval {
    /// The conversation, unless the tool was called without one.
    #[serde(rename(serialize = "conversation"), skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    pub call: ToolCall,
    /// A danger that the user must be shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<Change>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub arguments: Value,
}

/// What a call would do to a file.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Change {
    pub path: String,
    /// The hunks of a unified diff.
    pub diff: String,
}

/// What the model wants to know of the user.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Question {
    #[serde(rename(serialize = "conversation"), skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    pub question: String,
    /// Answers to pick from. The user may write another.
    #[serde(default)]
    pub options: Vec<String>,
}

#[derive(Clone, Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Ask {
    Approval(Approval),
    Question(Question),
}

/// An approval or a question that awaits its answer. Dropping this value refuses the approval, or
/// leaves the question unanswered.
pub struct Asked {
    pub ask: Ask,
    /// Sends the answer to the event that asked. The channel closes if the call is cancelled.
    pub answer: oneshot::Sender<Value>,
}

pub struct Approvals {
    scope: Scope,
    /// The client requests in progress, keyed by the name of their realm.
    open: Mutex<HashMap<Arc<str>, Open>>,
    opened: AtomicU64,
}

struct Open {
    topic: String,
    call: Call,
    asked: mpsc::UnboundedSender<Asked>,
}

/// One request of a client.
pub struct ClientRequest {
    call: Entered,
    approvals: Arc<Approvals>,
}

impl Approvals {
    pub fn new(scope: &Scope) -> Result<Arc<Self>> {
        let approvals =
            Arc::new(Self { scope: scope.clone(), open: Mutex::default(), opened: 0.into() });
        approvals.answer("approval/request", Ask::Approval, false.into())?;
        approvals.answer("user/question", Ask::Question, Value::Null)?;
        Ok(approvals)
    }

    /// Begins a client request. Also returns a receiver for the approvals and questions that come
    /// up while the request runs.
    pub fn begin(
        self: &Arc<Self>,
        topic: &str,
    ) -> Result<(ClientRequest, mpsc::UnboundedReceiver<Asked>)> {
        let realm = format!("{}/{}", self.scope.id(), self.opened.fetch_add(1, Relaxed));
        let (call, (asked, asks)) =
            (self.scope.ask_in(Some(&realm), None, Wait::Working)?, mpsc::unbounded_channel());
        self.open
            .lock()
            .insert(realm.into(), Open { topic: topic.into(), call: call.clone(), asked });
        Ok((ClientRequest { call, approvals: self.clone() }, asks))
    }

    /// Cancels the client requests that were begun with this `topic`.
    pub fn cancel(&self, topic: &str) {
        self.open
            .lock()
            .values()
            .filter(|open| open.topic == topic)
            .for_each(|open| open.call.cancel());
    }

    fn answer<T>(self: &Arc<Self>, event: &str, kind: fn(T) -> Ask, silence: Value) -> Result<()>
    where
        T: DeserializeOwned + 'static,
    {
        let approvals = self.clone();
        let listener = move |call: Entered, payload| {
            let ((answer, answered), silence) = (oneshot::channel(), silence.clone());
            let open = approvals.open.lock();
            let client_request = call.realms().iter().find_map(|realm| open.get(realm));
            let is_ours = client_request
                .map(|open| drop(open.asked.send(Asked { ask: kind(payload), answer })))
                .is_some();
            async move {
                if is_ours {
                    Ok(call.cancellable(answered).await?.unwrap_or(silence))
                } else {
                    Ok(Value::Null)
                }
            }
        };
        self.scope.hear(event, PRIORITY, listener).map(drop)
    }
}

impl Asked {
    /// If `yes` is set and this is an approval with no warning, approves it and returns None.
    /// Otherwise returns `self`, which still needs an answer.
    pub fn unless(self, yes: bool) -> Option<Self> {
        if yes && matches!(self.ask, Ask::Approval(Approval { warning: None, .. })) {
            let _ = self.answer.send(true.into());
            return None;
        }
        Some(self)
    }
}

impl ClientRequest {
    /// The call in which to do the request's work, so that its approvals come back to this client.
    pub fn call(&self) -> &Call {
        &self.call
    }
}

impl Drop for ClientRequest {
    fn drop(&mut self) {
        self.call.realms().first().and_then(|realm| self.approvals.open.lock().remove(realm));
    }
}

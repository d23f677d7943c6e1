//! A conversation's log. `docs/log.md` lists its events.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{Usage, sessions};
use crate::Result;

/// One line of a conversation's log.
#[derive(Serialize, Deserialize)]
pub struct LogEvent {
    /// Counts from 0, without gaps.
    pub seq: u64,
    /// Such as `turn/start`.
    #[serde(rename = "type")]
    pub kind: String,
    /// Milliseconds since the Unix epoch.
    pub time: u64,
    /// Its shape depends on `kind`.
    pub data: Box<RawValue>,
}

impl LogEvent {
    /// Reads `data` as a `T`.
    pub fn data<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        Ok(serde_json::from_str(self.data.get())?)
    }
}

/// Appends an event to a conversation's log.
pub async fn record(session: &str, kind: &str, data: &impl Serialize) -> Result<()> {
    sessions::append(session.into(), kind.into(), serde_json::to_string(data)?).await
}

/// The data of `session/note`: state that a plugin keeps in the log, and that no model sees.
#[derive(Serialize, Deserialize)]
pub struct Note<T> {
    /// The last note with a key stands.
    pub key: String,
    /// Null removes it.
    pub value: T,
}

/// Keeps `value` with a conversation. A resumed or forked one has it too.
pub async fn set_note(session: &str, key: &str, value: &impl Serialize) -> Result<()> {
    record(session, "session/note", &Note { key: key.into(), value }).await
}

/// What [`set_note`] last kept under `key`, or the default.
pub async fn note<T: DeserializeOwned + Default>(session: &str, key: &str) -> Result<T> {
    let value = sessions::note(session.into(), key.into()).await?;
    Ok(value.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default())
}

/// The data of `compaction/prune`.
#[derive(Serialize, Deserialize)]
pub struct Prune {
    /// How many messages it covers, from the first.
    pub count: usize,
    /// A tool's result among them that has more bytes than this is replaced.
    pub over: usize,
    /// What replaces it.
    pub content: String,
}

/// The data of `compaction/summary`.
#[derive(Serialize, Deserialize)]
pub struct Summary {
    /// How many messages it replaces, from the first.
    pub count: usize,
    /// The one message that stands for them.
    pub content: String,
    /// What writing it cost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

/// `session/pre-append`, a waterfall over an event's data before it is logged, and so before a model
/// can see it. It is not dispatched for what the model wrote, nor for a tool's result, which has been
/// through `tools/post-execute`.
#[derive(Serialize, Deserialize)]
pub struct PreAppend {
    /// The conversation's id.
    pub session: String,
    /// Such as `user/message`.
    #[serde(rename = "type")]
    pub kind: String,
    /// What will be logged.
    pub data: Box<RawValue>,
}

/// `session/event`, emitted for each event once it is in the log.
#[derive(Serialize, Deserialize)]
pub struct SessionEvent {
    /// The conversation's id.
    pub session: String,
    /// What was logged.
    pub event: LogEvent,
}

/// `session/closed`, emitted when a conversation stops being live.
#[derive(Serialize, Deserialize)]
pub struct SessionClosed {
    /// The conversation's id.
    pub session: String,
}

//! The events of the `sessions` service.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::LogEvent;

/// `session/pre-append`, a waterfall over an event's data before it is logged, and so before a model
/// can see it. It is not dispatched for steps, approvals, the model's output or tools. A tool's
/// result has been through `tools/post-execute` instead.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct SessionEvent {
    /// The conversation's id.
    pub session: String,
    /// What was logged.
    pub event: LogEvent,
}

/// `session/closed`, emitted when a conversation stops being live.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct SessionClosed {
    /// The conversation's id.
    pub session: String,
}

/// One request, as `sessions.replay` rebuilds it from the log.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Replayed<R = crate::Request> {
    /// The seq of its `request/start`.
    pub seq: u64,
    /// The turn that it was made in.
    pub turn: u32,
    /// Its step. A request between turns, as for `/compact`, has none.
    pub step: Option<u32>,
    /// What the model was asked.
    pub request: R,
}

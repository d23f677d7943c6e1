//! What a model is asked and what it answers, in no provider's format.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Message, Reply};

/// Everything in a request but its messages, and the data of `request/header`. That event is logged
/// only when the header differs from the last one.
#[derive(Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Header {
    /// The id of the entry to ask. If it is empty, one that has `model` is asked.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub provider: String,
    /// The model's name.
    pub model: String,
    /// The system prompt.
    pub system: String,
    /// What the model may call.
    pub tools: Vec<ToolSchema>,
}

/// A tool as the model sees it.
#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ToolSchema {
    /// What the model calls it by.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Box<RawValue>,
}

/// What a model provider is asked.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Request<H = Header, M = Vec<Message>> {
    /// The last header on record.
    pub header: H,
    /// The conversation so far. With a `base`, only the messages that follow those of that request.
    pub messages: M,
    /// A name for this request, if a later one may extend it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// The `revision` of the request that this one extends. Both have the same header. Only a
    /// provider that has answered with `kept` is sent this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
}

/// What a model provider returns for a [`Request`]. It returns null instead if it no longer has the
/// request's `base`, and is then sent the whole conversation.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Response {
    /// The reply, or why there is none.
    #[serde(flatten)]
    pub reply: Reply,
    /// Whether the provider has kept the request under its `revision`, and so can take the next one
    /// with a `base`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub kept: bool,
}

/// Token counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Usage {
    /// All of the request.
    pub input: u64,
    /// The part of `input` that the provider had cached.
    pub cached: u64,
    /// The reply.
    pub output: u64,
    /// What the request cost in US dollars, as the provider reports it or else at its list prices.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// The model's context window in tokens, which `input` and `output` together fill.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<u32>,
}

/// Why a request has no reply, and the data of `request/error`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// What can be done about it.
    pub code: Fault,
    /// What to tell the user.
    pub message: String,
    /// How long the server asked to be left alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after_ms: Option<u64>,
}

/// The kinds of [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// The server is busy, broken or out of reach, and may not be later.
    Transient,
    /// The request does not fit the model's window.
    Overflow,
    /// The reply reached its limit of tokens.
    Length,
    /// Asking again would not help.
    #[serde(other)]
    Final,
}

impl Fault {
    /// A failure of this kind.
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { code: self, message: message.into(), retry_after_ms: None }
    }
}

/// A piece of a reply that is still arriving, and the data of `assistant/chunk`. One such event
/// holds what arrived within 40 ms.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Chunk {
    /// More of the reply's text.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub content: String,
    /// More of its reasoning.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
}

//! What a model is asked and what it answers, in no provider's format.

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

/// Everything in a request but its messages, and the data of `request/header`.
#[derive(Clone, Default, Serialize, Deserialize)]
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
pub struct Request {
    /// The last header on record.
    pub header: Header,
    /// The conversation so far.
    pub messages: Vec<Message>,
}

/// One message.
#[derive(Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "lowercase")]
pub enum Message {
    /// From `user/message`.
    User(Said),
    /// From `assistant/message`.
    Assistant(Reply),
    /// From `tool/result`.
    Tool(Outcome),
}

/// The data of `user/message`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Said {
    /// The text.
    pub content: String,
    /// Who it is from, if that is not the user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

impl Said {
    /// The user's own words.
    pub fn user(content: String) -> Self {
        Self { content, source: None }
    }

    /// Context that a plugin adds.
    pub fn by(source: &str, content: String) -> Self {
        Self { content, source: Some(source.into()) }
    }
}

/// What a model provider returns, and the data of `assistant/message`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reply {
    /// The text for the user.
    pub content: String,
    /// What the model thought first, where it shows that.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    /// The tools that it asks for, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<Invocation>,
    /// What the request cost, where the provider says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// What the provider wants back with this message, such as signed reasoning.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Opaque>,
    /// Whether this is only the start of a reply.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub interrupted: bool,
    /// Set by a provider in place of all the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}

/// Data that means something to one model alone.
#[derive(Clone, Serialize, Deserialize)]
pub struct Opaque {
    /// The protocol and the model that it came from. No other is sent it.
    pub from: String,
    /// Its shape is the protocol's business.
    pub data: Value,
}

/// Token counts.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// All of the request.
    pub input: u64,
    /// The part of `input` that the provider had cached.
    pub cached: u64,
    /// The reply.
    pub output: u64,
}

/// Why a request has no reply, and the data of `request/error`.
#[derive(Clone, Serialize, Deserialize)]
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
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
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

/// A call that the model asked for, and the data of `tool/call`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Invocation {
    /// Ties the call to its result.
    pub id: String,
    /// The tool.
    pub name: String,
    /// As the model wrote them, which may not be JSON.
    pub arguments: String,
}

/// The data of `tool/result`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// The id of the call.
    pub id: String,
    /// The tool.
    pub name: String,
    /// What the model is told.
    pub content: String,
    /// Whether the call failed or was denied.
    pub is_error: bool,
}

/// A piece of a reply that is still arriving, and the data of `assistant/chunk`.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Chunk {
    /// More of [`Reply::content`].
    #[serde(skip_serializing_if = "String::is_empty")]
    pub content: String,
    /// More of [`Reply::reasoning`].
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
}

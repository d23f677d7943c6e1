//! The messages of a conversation, in no provider's format.

use serde::{Deserialize, Serialize};

use crate::{
    Content, Failure, Usage,
    content::{ReplyFields, TextFields},
};

/// One message, as a model provider gets it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "role", rename_all = "lowercase")]
pub enum Message {
    /// From `user/message`.
    User(UserMessage),
    /// From `assistant/message`.
    Assistant(Reply),
    /// From `tool/result`.
    Tool(Outcome),
}

/// What the user, or a plugin on the user's side, tells the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct UserMessage {
    /// Its text and images.
    #[serde(flatten, serialize_with = "TextFields::write", deserialize_with = "TextFields::read")]
    #[cfg_attr(feature = "schema", schemars(with = "TextFields"))]
    pub content: Content,
    /// The plugin that it is from. The user's own messages have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

impl UserMessage {
    /// The user's own words.
    pub fn user(content: impl Into<Content>) -> Self {
        Self { content: content.into(), source: None }
    }

    /// Context that a plugin adds.
    pub fn by(source: &str, content: impl Into<Content>) -> Self {
        Self { content: content.into(), source: Some(source.into()) }
    }
}

/// What a model answers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Reply {
    /// Its reasoning, text and tool calls, in the order in which they came.
    #[serde(
        flatten,
        serialize_with = "ReplyFields::write",
        deserialize_with = "ReplyFields::read"
    )]
    #[cfg_attr(feature = "schema", schemars(with = "ReplyFields"))]
    pub content: Content,
    /// What the request cost, where the provider says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// Whether this is only the start of a reply.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub interrupted: bool,
    /// Set by a provider in place of all the rest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}

/// The result of a tool call, as the model is told it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// The id of the call.
    pub id: String,
    /// The tool.
    pub name: String,
    /// Its text and images.
    #[serde(flatten, serialize_with = "TextFields::write", deserialize_with = "TextFields::read")]
    #[cfg_attr(feature = "schema", schemars(with = "TextFields"))]
    pub content: Content,
    /// Whether the call failed or was denied.
    pub is_error: bool,
}

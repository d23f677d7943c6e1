//! A model behind an OpenAI-compatible `chat/completions` endpoint.

mod reply;
mod request;
#[cfg(test)]
mod tests;

use cordis_sdk::Value;
use serde::{Deserialize, Serialize};

llm_wire::provider!(reply::Completion, "A model behind an OpenAI-compatible endpoint");

/// What a server sent beside a reply's text, and wants back in the same form. It is kept as the
/// signed data of the reply's reasoning.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Echo {
    /// Where the text of the reasoning came.
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<Field>,
    /// OpenRouter's signed reasoning, without which some of its models refuse a tool's result.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    details: Vec<Value>,
    /// The signature of Mistral's thinking part.
    #[serde(skip_serializing_if = "Option::is_none")]
    signature: Option<String>,
    /// Gemini's `extra_content`, which has the signature of a reply with no calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    extra: Option<Value>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Field {
    ReasoningContent,
    Reasoning,
    /// As a `thinking` part of `content`.
    Content,
}

impl Echo {
    fn of(data: &Value) -> Self {
        match data {
            // The first release logged only the details.
            Value::Array(details) => Self { details: details.clone(), ..Self::default() },
            other => Self::deserialize(other).unwrap_or_default(),
        }
    }
}

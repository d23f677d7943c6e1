//! Converts the log's messages to a `chat/completions` request.

use cordis_sdk::{
    Result, Value,
    harness::{Header, Invocation, Message},
    json,
};
use llm_wire::{Config, text_of};
use serde::Serialize;
use serde_json::{
    Map,
    value::{RawValue, to_raw_value},
};

/// The body of a request. Each tool and each message is encoded once, when it is added.
#[derive(Serialize)]
pub struct Encoder {
    #[serde(flatten)]
    fields: Map<String, Value>,
    /// Omitted when empty, because some servers reject an empty list.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Box<RawValue>>,
    messages: Vec<Box<RawValue>>,
    #[serde(skip)]
    origin: String,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Function<'a, F> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    function: F,
}

#[derive(Serialize)]
struct Call<'a> {
    name: &'a str,
    arguments: &'a str,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Sent<'a> {
    System {
        content: &'a str,
    },
    User {
        content: String,
    },
    Assistant {
        content: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_content: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_details: Option<&'a Value>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Function<'a, Call<'a>>>,
    },
    Tool {
        tool_call_id: &'a str,
        content: String,
    },
}

impl llm_wire::Encoder for Encoder {
    fn new(config: &Config, header: &Header) -> Result<Self> {
        let model = &header.model;
        // OpenAI's newer models reject `max_tokens`, but some other servers know only that name.
        let is_openai = ["//api.openai.com", ".openai.azure.com"]
            .iter()
            .any(|host| config.base_url.contains(host));
        let limit = if is_openai { "max_completion_tokens" } else { "max_tokens" };
        let usual = json!({ "model": model, "stream": true, "stream_options": { "include_usage": true }, limit: config.max_tokens });
        let tools =
            header.tools.iter().map(|function| to_raw_value(&Function { id: None, function }));
        let system = Some(&header.system).filter(|system| !system.is_empty());
        let system = system.map(|content| to_raw_value(&Sent::System { content })).transpose()?;
        Ok(Self {
            fields: config.fields(usual),
            tools: tools.collect::<Result<_, _>>()?,
            messages: system.into_iter().collect(),
            origin: crate::origin(model),
        })
    }

    fn push(&mut self, next: &Message) -> Result<()> {
        self.messages.push(to_raw_value(&message(next, &self.origin))?);
        Ok(())
    }

    fn body(&self) -> Result<Vec<u8>> {
        Ok(serde_json::to_vec(self)?)
    }
}

fn message<'a>(message: &'a Message, origin: &str) -> Sent<'a> {
    match message {
        Message::User(message) => Sent::User { content: text_of(&message.content) },
        Message::Tool(outcome) => {
            Sent::Tool { tool_call_id: &outcome.id, content: text_of(&outcome.content) }
        }
        Message::Assistant(reply) => {
            // DeepSeek rejects a past tool call that lacks `reasoning_content`, even if there was
            // no reasoning.
            let tool_calls: Vec<_> = reply.content.tool_calls().map(call).collect();
            let required = !tool_calls.is_empty() && origin.contains("deepseek");
            let own = reply.content.signed().find(|signed| signed.from == origin);
            Sent::Assistant {
                content: text_of(&reply.content),
                reasoning_content: Some(reply.content.reasoning())
                    .filter(|text| required || !text.is_empty()),
                reasoning_details: own.map(|signed| &signed.data),
                tool_calls,
            }
        }
    }
}

fn call(Invocation { id, name, arguments }: &Invocation) -> Function<'_, Call<'_>> {
    Function {
        id: Some(id),
        function: Call { name, arguments: llm_wire::object_or_empty(arguments) },
    }
}

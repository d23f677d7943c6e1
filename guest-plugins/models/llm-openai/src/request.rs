//! Converts the log's messages to a `chat/completions` request.

use cordis_sdk::{
    Result, Value,
    harness::{Header, Invocation, Message, ToolSchema},
    json,
};
use llm_wire::Config;
use serde::Serialize;
use serde_json::Map;

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    fields: Map<String, Value>,
    /// Omitted when empty, because some servers reject an empty list.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Function<'a, &'a ToolSchema>>,
    messages: [(); 0],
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
        content: &'a str,
    },
    Assistant {
        content: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_content: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_details: Option<&'a Value>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Function<'a, Call<'a>>>,
    },
    Tool {
        tool_call_id: &'a str,
        content: &'a str,
    },
}

pub struct Encoder {
    json: Vec<u8>,
    origin: String,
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
        let tools = header.tools.iter().map(|function| Function { id: None, function }).collect();
        let mut json =
            llm_wire::open_body(&Body { fields: config.fields(usual), tools, messages: [] })?;
        if !header.system.is_empty() {
            llm_wire::append(&mut json, &Sent::System { content: &header.system })?;
        }
        Ok(Self { json, origin: crate::origin(model) })
    }

    fn push(&mut self, next: &Message) -> Result<()> {
        llm_wire::append(&mut self.json, &message(next, &self.origin))
    }

    fn body(&self) -> Vec<u8> {
        [&self.json[..], b"]}"].concat()
    }
}

fn message<'a>(message: &'a Message, origin: &str) -> Sent<'a> {
    match message {
        Message::User(said) => Sent::User { content: &said.content },
        Message::Tool(outcome) => {
            Sent::Tool { tool_call_id: &outcome.id, content: &outcome.content }
        }
        Message::Assistant(reply) => {
            // DeepSeek rejects a past tool call that lacks `reasoning_content`, even if there was
            // no reasoning.
            let required = !reply.tool_calls.is_empty() && origin.contains("deepseek");
            let own = reply.opaque.as_ref().filter(|opaque| opaque.from == origin);
            Sent::Assistant {
                content: &reply.content,
                reasoning_content: Some(&*reply.reasoning)
                    .filter(|text| required || !text.is_empty()),
                reasoning_details: own.map(|opaque| &opaque.data),
                tool_calls: reply.tool_calls.iter().map(call).collect(),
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

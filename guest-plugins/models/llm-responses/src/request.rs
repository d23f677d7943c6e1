//! Converts the log's messages to a request for the Responses API.

use cordis_sdk::{
    Result, Value,
    harness::{Block, Content, Header, Invocation, Message, ToolSchema},
    json,
};
use llm_wire::{Config, Images, Part};
use serde::Serialize;
use serde_json::{
    Map,
    value::{RawValue, to_raw_value},
};

/// The longest id of a call that the API takes.
const MAX_ID: usize = 64;

/// The body of a request. Each tool and each item is encoded once, when it is added.
#[derive(Serialize)]
pub struct Encoder {
    #[serde(flatten)]
    fields: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Box<RawValue>>,
    input: Vec<Box<RawValue>>,
    #[serde(skip)]
    origin: String,
}

impl llm_wire::Encoder for Encoder {
    /// Other servers that have this API follow OpenAI's rules too.
    fn vendor(_: &Config, _: &str) -> &'static str {
        "openai"
    }

    fn new(config: &Config, Header { model, system, tools, .. }: &Header) -> Result<Self> {
        // A model that does not reason refuses a request for its reasoning.
        let reasons = !model.starts_with("gpt-4");
        let usual = json!({
            "model": model,
            "stream": true,
            "store": false,
            "include": reasons.then_some(["reasoning.encrypted_content"]),
            "max_output_tokens": config.max_tokens,
            "instructions": Some(system).filter(|system| !system.is_empty()),
        });
        // A strict tool would need every argument to be required.
        let tool = |ToolSchema { name, description, parameters }: &ToolSchema| {
            to_raw_value(
                &json!({ "type": "function", "name": name, "description": description, "parameters": parameters, "strict": false }),
            )
        };
        let tools = tools.iter().map(tool).collect::<Result<_, _>>()?;
        Ok(Self {
            fields: config.fields(usual),
            tools,
            input: Vec::new(),
            origin: format!("responses {model}"),
        })
    }

    fn push(&mut self, message: &Message, images: &Images) -> Result<()> {
        let items = match message {
            Message::User(message) => {
                vec![
                    json!({ "type": "message", "role": "user", "content": content(images.parts(&message.content)) }),
                ]
            }
            Message::Assistant(reply) if llm_wire::is_empty(&reply.content) => Vec::new(),
            Message::Assistant(reply) => items(&reply.content, &self.origin),
            Message::Tool(outcome) => {
                let output = content(images.parts(&outcome.content));
                vec![
                    json!({ "type": "function_call_output", "call_id": id(&outcome.id), "output": output }),
                ]
            }
        };
        for item in &items {
            self.input.push(to_raw_value(item)?);
        }
        Ok(())
    }

    fn body(&self) -> Result<Vec<u8>> {
        Ok(serde_json::to_vec(self)?)
    }

    fn origin(&self) -> String {
        self.origin.clone()
    }
}

/// The end of an id that another provider made too long.
fn id(logged: &str) -> &str {
    &logged[logged.ceil_char_boundary(logged.len().saturating_sub(MAX_ID))..]
}

fn content(parts: Vec<Part>) -> Value {
    if parts.iter().all(|part| matches!(part, Part::Text(_))) {
        return parts.into_iter().map(Part::into_string).collect::<String>().into();
    }
    let part = |part| match part {
        Part::Text(text) => json!({ "type": "input_text", "text": text }),
        image => {
            json!({ "type": "input_image", "detail": "auto", "image_url": image.into_string() })
        }
    };
    parts.into_iter().map(part).collect()
}

/// The items of a reply, in their order. Reasoning is sent back only if it has this `origin`.
fn items(reply: &Content, origin: &str) -> Vec<Value> {
    let (mut items, mut phase) = (Vec::new(), None);
    for block in &reply.0 {
        match block {
            Block::Reasoning { signed: Some(signed), .. } if signed.from == origin => {
                for item in signed.data.as_array().into_iter().flatten() {
                    match item.get("phase") {
                        Some(next) => phase = Some(next),
                        None => items.push(item.clone()),
                    }
                }
            }
            Block::Text { text } => {
                let mut message =
                    json!({ "type": "message", "role": "assistant", "content": text });
                phase.take().into_iter().for_each(|phase| message["phase"] = phase.clone());
                items.push(message);
            }
            Block::ToolCall(Invocation { id: logged, name, arguments, .. }) => {
                let arguments = llm_wire::object_or_empty(arguments);
                items.push(json!({ "type": "function_call", "call_id": id(logged), "name": name, "arguments": arguments }));
            }
            Block::Reasoning { .. } | Block::Image(_) => {}
        }
    }
    items
}

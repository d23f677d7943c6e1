//! Converts the log's messages to a request for the Messages API.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
};

use cordis_sdk::{
    Result, Value,
    harness::{self, Content, Header, Invocation, Message, ToolSchema},
    json,
};
use llm_wire::{Config, Images, Part};
use serde::Serialize;
use serde_json::{
    Map,
    value::{RawValue, to_raw_value},
};

/// The body of a request. Each tool and each block is encoded once, when it is added.
#[derive(Serialize)]
pub struct Encoder {
    #[serde(flatten)]
    fields: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Box<RawValue>>,
    #[serde(skip_serializing_if = "String::is_empty")]
    system: String,
    messages: Vec<Sent>,
    /// A hash of the model, the prompt, the tools and the messages so far. Anthropic refuses a
    /// thinking block if anything before it has changed, so this is part of a block's origin.
    #[serde(skip)]
    prefix: DefaultHasher,
    #[serde(skip)]
    ids: Ids,
}

#[derive(Serialize)]
struct Sent {
    role: &'static str,
    content: Vec<Box<RawValue>>,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a RawValue,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: String,
    },
    Image {
        source: Value,
    },
    ToolUse {
        id: String,
        name: &'a str,
        input: &'a RawValue,
    },
    ToolResult {
        tool_use_id: String,
        content: Value,
        is_error: bool,
    },
    #[serde(untagged)]
    Signed(&'a Value),
}

impl llm_wire::Encoder for Encoder {
    /// Other servers that have this API follow Anthropic's rules too.
    fn vendor(_: &Config, _: &str) -> &'static str {
        "anthropic"
    }

    fn new(config: &Config, header: &Header) -> Result<Self> {
        // With `cache_control` at the top level, the server moves the cache breakpoint itself, so
        // earlier messages do not have to change between requests.
        let usual = json!({
            "model": header.model,
            "stream": true,
            "max_tokens": config.max_output(&header.model),
            "cache_control": { "type": "ephemeral" },
        });
        let tools = header.tools.iter().map(|schema| to_raw_value(&tool(schema)));
        let (tools, mut prefix) = (tools.collect::<Result<Vec<_>, _>>()?, DefaultHasher::new());
        (&header.model, &header.system).hash(&mut prefix);
        tools.iter().for_each(|tool| tool.get().hash(&mut prefix));
        let (fields, system) = (config.fields(usual), header.system.clone());
        Ok(Self { fields, tools, system, messages: Vec::new(), prefix, ids: Ids::default() })
    }

    fn push(&mut self, message: &Message, images: &Images) -> Result<()> {
        let (role, content) = match message {
            Message::User(message) => ("user", parts(images.parts(&message.content))),
            Message::Assistant(reply) if llm_wire::is_empty(&reply.content) => return Ok(()),
            Message::Assistant(reply) => {
                ("assistant", blocks(&reply.content, &self.origin(), &mut self.ids)?)
            }
            Message::Tool(outcome) => {
                let blocks = parts(images.parts(&outcome.content));
                // The API refuses an image in a result that is marked as an error.
                let is_text = blocks.iter().all(|block| matches!(block, Block::Text { .. }));
                let content = match &blocks[..] {
                    [] => "".into(),
                    [Block::Text { text }] => text.as_str().into(),
                    blocks => json!(blocks),
                };
                let (tool_use_id, is_error) =
                    (self.ids.of_result(&outcome.id), outcome.is_error && is_text);
                ("user", vec![Block::ToolResult { tool_use_id, content, is_error }])
            }
        };
        // Merge consecutive messages with the same role, because the API requires all tool results
        // for a reply to be in the single message that follows it.
        let content = content.iter().map(to_raw_value).collect::<Result<Vec<_>, _>>()?;
        content.iter().for_each(|block| (role, block.get()).hash(&mut self.prefix));
        match self.messages.last_mut() {
            _ if content.is_empty() => {}
            Some(last) if last.role == role => last.content.extend(content),
            _ => self.messages.push(Sent { role, content }),
        }
        Ok(())
    }

    fn body(&self) -> Result<Vec<u8>> {
        Ok(serde_json::to_vec(self)?)
    }

    fn origin(&self) -> String {
        format!("anthropic {:016x}", self.prefix.finish())
    }
}

fn tool(ToolSchema { name, description, parameters }: &ToolSchema) -> Tool<'_> {
    Tool { name, description, input_schema: parameters }
}

/// Returns a text block, or nothing if `text` is blank, because the API rejects blank blocks.
fn text<'a>(text: String) -> Option<Block<'a>> {
    (!text.trim().is_empty()).then_some(Block::Text { text })
}

fn parts<'a>(parts: Vec<Part>) -> Vec<Block<'a>> {
    let block = |part| match part {
        Part::Text(own) => text(own),
        Part::Image { media_type, base64 } => Some(Block::Image {
            source: json!({ "type": "base64", "media_type": media_type, "data": base64 }),
        }),
    };
    parts.into_iter().filter_map(block).collect()
}

/// Converts a reply's blocks, in their order. Reasoning is sent back only if it has this `origin`.
fn blocks<'a>(reply: &'a Content, origin: &str, ids: &mut Ids) -> Result<Vec<Block<'a>>> {
    let mut blocks = Vec::new();
    for block in &reply.0 {
        match block {
            harness::Block::Text { text: own } => blocks.extend(text(own.clone())),
            harness::Block::Reasoning { signed: Some(signed), .. } if signed.from == origin => {
                blocks.extend(signed.data.as_array().into_iter().flatten().map(Block::Signed));
            }
            harness::Block::ToolCall(Invocation { id, name, arguments, .. }) => {
                let input = serde_json::from_str(llm_wire::object_or_empty(arguments))?;
                blocks.push(Block::ToolUse { id: ids.of_call(id), name, input });
            }
            harness::Block::Reasoning { .. } | harness::Block::Image(_) => {}
        }
    }
    Ok(blocks)
}

/// Maps logged tool call ids to ids that this API accepts. Ids from other providers may repeat, or
/// contain characters that it rejects.
#[derive(Default)]
struct Ids {
    used: BTreeSet<String>,
    latest: BTreeMap<String, String>,
}

impl Ids {
    fn of_call(&mut self, logged: &str) -> String {
        let mut id = logged.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        // The API takes 64 characters, and a repeated id needs room for its number.
        id.truncate(48);
        while !self.used.insert(id.clone()) {
            id += &format!("_{}", self.used.len());
        }
        self.latest.insert(logged.into(), id.clone());
        id
    }

    fn of_result(&self, logged: &str) -> String {
        self.latest.get(logged).map_or(logged, String::as_str).into()
    }
}

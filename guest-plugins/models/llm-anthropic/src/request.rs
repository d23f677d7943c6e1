//! Converts the log's messages to a request for the Messages API.

use std::collections::{BTreeMap, BTreeSet};

use cordis_sdk::{
    Result, Value,
    harness::{Header, Invocation, Message, Reply, ToolSchema},
    json,
};
use llm_wire::Config;
use serde::Serialize;
use serde_json::{Map, value::RawValue};

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    fields: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "str::is_empty")]
    system: &'a str,
    messages: [(); 0],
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
        text: &'a str,
    },
    ToolUse {
        id: String,
        name: &'a str,
        input: &'a RawValue,
    },
    ToolResult {
        tool_use_id: String,
        content: &'a str,
        is_error: bool,
    },
    #[serde(untagged)]
    Signed(&'a Value),
}

pub struct Encoder {
    /// The body so far. The last message's content list is left open, so that blocks can be added.
    json: Vec<u8>,
    role: Option<&'static str>,
    origin: String,
    ids: Ids,
}

impl llm_wire::Encoder for Encoder {
    fn new(config: &Config, header: &Header) -> Result<Self> {
        // With `cache_control` at the top level, the server moves the cache breakpoint itself, so
        // earlier messages do not have to change between requests.
        let usual = json!({
            "model": header.model,
            "stream": true,
            "max_tokens": config.max_output(),
            "cache_control": { "type": "ephemeral" },
        });
        let (fields, tools) = (config.fields(usual), header.tools.iter().map(tool).collect());
        let json =
            llm_wire::open_body(&Body { fields, tools, system: &header.system, messages: [] })?;
        Ok(Self { json, role: None, origin: crate::origin(&header.model), ids: Ids::default() })
    }

    fn push(&mut self, message: &Message) -> Result<()> {
        let (role, content) = match message {
            Message::User(said) => ("user", text(&said.content).collect()),
            Message::Assistant(reply) => ("assistant", blocks(reply, &self.origin, &mut self.ids)?),
            Message::Tool(outcome) => {
                let (tool_use_id, content) = (self.ids.of_result(&outcome.id), &outcome.content);
                (
                    "user",
                    vec![Block::ToolResult { tool_use_id, content, is_error: outcome.is_error }],
                )
            }
        };
        // Merge consecutive messages with the same role, because the API requires all tool results
        // for a reply to be in the single message that follows it.
        if !content.is_empty() && self.role != Some(role) {
            let close = if self.role.replace(role).is_some() { "]}," } else { "" };
            self.json.extend(format!(r#"{close}{{"role":"{role}","content":["#).bytes());
        }
        content.iter().try_for_each(|block| llm_wire::append(&mut self.json, block))
    }

    fn body(&self) -> Vec<u8> {
        [&self.json[..], if self.role.is_some() { b"]}]}" } else { b"]}" }].concat()
    }
}

fn tool(ToolSchema { name, description, parameters }: &ToolSchema) -> Tool<'_> {
    Tool { name, description, input_schema: parameters }
}

/// Returns a text block, or nothing if `text` is blank, because the API rejects blank blocks.
fn text(text: &str) -> impl Iterator<Item = Block<'_>> {
    (!text.trim().is_empty()).then_some(Block::Text { text }).into_iter()
}

fn blocks<'a>(reply: &'a Reply, origin: &str, ids: &mut Ids) -> Result<Vec<Block<'a>>> {
    let own = reply.opaque.iter().filter(|opaque| opaque.from == origin);
    let signed = own.filter_map(|opaque| opaque.data.as_array()).flatten().map(Block::Signed);
    let mut blocks: Vec<Block> = signed.chain(text(&reply.content)).collect();
    for Invocation { id, name, arguments } in &reply.tool_calls {
        let input = serde_json::from_str(llm_wire::object_or_empty(arguments))?;
        blocks.push(Block::ToolUse { id: ids.of_call(id), name, input });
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

//! Converts an MCP server's tools and results to the forms that the tool registry uses.

use std::collections::{BTreeMap, HashMap};

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents, Tool};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::harness;

/// The longest tool name that the registry and every model accept.
const MAX_NAME: usize = 64;
const HASH: usize = 8;

#[derive(PartialEq)]
pub struct Remote {
    /// The tool's name on the MCP server.
    pub name: String,
    /// The `tool` record to pass to the registry.
    pub offer: harness::Tool,
}

/// The prefix shared by the names of all of a server's tools. It is truncated so that it also
/// matches names that were shortened to make room for a hash.
pub fn prefix(server: &str) -> String {
    let mut prefix = plain(&format!("mcp__{server}__"));
    prefix.truncate(MAX_NAME - HASH - 1);
    prefix
}

fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// Converts a server's tools, keyed by the name that the model sees. A name that is too long, or
/// that collides with another once special characters are replaced, ends in a hash of the original.
pub fn tools(server: &str, listed: Vec<Tool>) -> BTreeMap<String, Remote> {
    let full = |tool: &Tool| format!("mcp__{server}__{}", tool.name);
    let mut uses = HashMap::<String, usize>::new();
    listed.iter().for_each(|tool| *uses.entry(plain(&full(tool))).or_default() += 1);
    let remote = |tool: Tool| {
        let mut name = plain(&full(&tool));
        if name.len() > MAX_NAME || (uses.get(&name) > Some(&1) && plain(&tool.name) != tool.name) {
            name.truncate(MAX_NAME - HASH - 1);
            name += &format!("_{:x}", Sha256::digest(full(&tool)))[..=HASH];
        }
        // Some servers omit `type` and `properties` for a tool with no arguments, but some models
        // require them.
        let mut schema = (*tool.input_schema).clone();
        schema.entry("type").or_insert("object".into());
        schema.entry("properties").or_insert(json!({}));
        let offer = harness::Tool {
            name: name.clone(),
            description: tool.description.map(String::from).or(tool.title).unwrap_or_default(),
            parameters: Value::from(schema).to_string(),
            safe: tool.annotations.and_then(|hints| hints.read_only_hint) == Some(true),
            realm: None,
        };
        (name, Remote { name: tool.name.into(), offer })
    };
    listed.into_iter().map(remote).collect()
}

/// Converts a result to text. Models here read only text, so content such as an image is replaced
/// by a short description.
pub fn text(result: &CallToolResult) -> String {
    let unseen = |what: &str, base64: &str| {
        format!(
            "[{what}, {} bytes, which cannot be shown]",
            base64.trim_end_matches('=').len() * 3 / 4
        )
    };
    let block = |block: &ContentBlock| match block {
        ContentBlock::Text(text) => text.text.clone(),
        ContentBlock::Image(image) => unseen(&image.mime_type, &image.data),
        ContentBlock::Audio(audio) => unseen(&audio.mime_type, &audio.data),
        ContentBlock::ResourceLink(link) => format!("[{}: {}]", link.name, link.uri),
        ContentBlock::Resource(embedded) => match &embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => format!("[{uri}]\n{text}"),
            ResourceContents::BlobResourceContents { uri, blob, .. } => unseen(uri, blob),
            _ => "[a resource of an unknown kind]".into(),
        },
        _ => "[content of an unknown kind]".into(),
    };
    // Structured content repeats the text when a server sends both, so it is used only if there is
    // no text.
    let has_text = result.content.iter().any(|block| matches!(block, ContentBlock::Text(_)));
    let structured = result.structured_content.iter().filter(|_| !has_text).map(Value::to_string);
    result.content.iter().map(block).chain(structured).collect::<Vec<_>>().join("\n")
}

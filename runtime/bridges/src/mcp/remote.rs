//! A server's tools and results, in the terms of the tool registry.

use std::collections::{BTreeMap, HashMap};

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents, Tool};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// The longest name that the registry, and every model, takes.
const MAX_NAME: usize = 64;
const HASH: usize = 8;

#[derive(PartialEq)]
pub struct Remote {
    /// What the server calls it.
    pub name: String,
    /// The registry's `tool`.
    pub offer: Value,
}

/// What the names of a server's tools start with, but for those that are cut sooner.
pub fn prefix(server: &str) -> String {
    let mut prefix = plain(&format!("mcp__{server}__"));
    prefix.truncate(MAX_NAME - HASH - 1);
    prefix
}

fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// By the name that the model sees. One that is too long, or that would be another's, ends in a
/// hash of the server's own.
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
        // Some servers leave these out for a tool with no arguments, and some models need them.
        let mut schema = (*tool.input_schema).clone();
        schema.entry("type").or_insert("object".into());
        schema.entry("properties").or_insert(json!({}));
        let offer = json!({
            "name": name,
            "description": tool.description.map(String::from).or(tool.title).unwrap_or_default(),
            "parameters": Value::from(schema).to_string(),
            "safe": tool.annotations.and_then(|hints| hints.read_only_hint) == Some(true),
        });
        (name, Remote { name: tool.name.into(), offer })
    };
    listed.into_iter().map(remote).collect()
}

/// A model here reads only text, so it is told what else there was.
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
    // A server that has both says the same in each.
    let has_text = result.content.iter().any(|block| matches!(block, ContentBlock::Text(_)));
    let structured = result.structured_content.iter().filter(|_| !has_text).map(Value::to_string);
    result.content.iter().map(block).chain(structured).collect::<Vec<_>>().join("\n")
}

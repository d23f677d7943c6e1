//! Puts a reply together from its content blocks, each of which starts and then grows by deltas.

use std::collections::BTreeMap;

use cordis_sdk::{
    Value,
    harness::{Block, Chunk, Content, Failure, Fault, Invocation, Opaque},
    json,
};
use llm_wire::{Finished, PART_BYTES, Protocol, Tokens, text, weight};
use serde_json::Map;

#[derive(Default)]
pub struct Blocks {
    /// The reply's content blocks, keyed by index.
    blocks: BTreeMap<u64, Map<String, Value>>,
    /// Token counts by name. The server sends running totals, so a new count replaces the old one.
    usage: BTreeMap<String, u64>,
    stop_reason: String,
    /// Why the model refused, if it did.
    explanation: Option<String>,
    done: bool,
    /// The approximate total size of the block starts and deltas received so far.
    part_bytes: usize,
}

impl Protocol for Blocks {
    const PATH: &str = "/v1/messages";
    const HEADERS: &[(&str, &str)] = &[("anthropic-version", "2023-06-01")];

    type Encoder = crate::request::Encoder;

    fn push(&mut self, event: &Value, chunk: &mut Chunk) -> Result<(), Failure> {
        let index = event["index"].as_u64().unwrap_or(0);
        match text(&event["type"]) {
            "message_start" => self.status(&event["message"], &event["message"]["usage"]),
            "content_block_start" => self.grow(index, &event["content_block"], chunk),
            "content_block_delta" => self.grow(index, &event["delta"], chunk),
            "message_delta" => self.status(&event["delta"], &event["usage"]),
            "message_stop" => self.done = true,
            // A reply that was not streamed.
            "message" => {
                let blocks = event["content"].as_array().into_iter().flatten();
                blocks.zip(0..).for_each(|(block, index)| self.grow(index, block, chunk));
                self.status(event, &event["usage"]);
            }
            _ => {}
        }
        Ok(())
    }

    fn size(&self) -> usize {
        self.part_bytes + (self.blocks.len() + self.usage.len()) * PART_BYTES
    }

    fn is_done(&self) -> bool {
        self.done
    }

    fn finish(self, origin: &str, _: bool) -> Result<Finished, Failure> {
        match self.stop_reason.as_str() {
            "end_turn" | "tool_use" | "stop_sequence" => {}
            "" => return Err(llm_wire::cut_short()),
            "max_tokens" => return Err(llm_wire::too_long()),
            reason @ "model_context_window_exceeded" => {
                return Err(llm_wire::stopped(Fault::Overflow, reason));
            }
            reason => {
                let explained = self.explanation.map(|why| format!("{reason}. {why}"));
                return Err(llm_wire::stopped(
                    Fault::Final,
                    explained.as_deref().unwrap_or(reason),
                ));
            }
        }
        let tokens = self.tokens();
        let blocks = self.blocks.into_values().filter_map(|block| convert(block.into(), origin));
        Ok(Finished { content: Content(blocks.collect()), tokens, cost: None })
    }
}

/// Converts a finished block of the API to a block of the log. Unknown kinds are left out.
fn convert(block: Value, origin: &str) -> Option<Block> {
    match text(&block["type"]) {
        "text" => Content::from(text(&block["text"])).0.pop(),
        "thinking" | "redacted_thinking" => Some(Block::Reasoning {
            text: text(&block["thinking"]).into(),
            signed: Some(Opaque { from: origin.into(), data: json!([block]) }),
        }),
        "tool_use" => {
            let streamed = Some(text(&block["partial_json"])).filter(|json| !json.is_empty());
            Some(Block::ToolCall(Invocation {
                id: text(&block["id"]).into(),
                name: text(&block["name"]).into(),
                arguments: streamed.map_or_else(|| block["input"].to_string(), str::to_owned),
                signed: None,
            }))
        }
        _ => None,
    }
}

impl Blocks {
    /// Starts a block with `part`, or adds the texts of a delta to it.
    fn grow(&mut self, index: u64, part: &Value, chunk: &mut Chunk) {
        self.part_bytes += weight(part);
        chunk.content += text(&part["text"]);
        chunk.reasoning += text(&part["thinking"]);
        let block = self.blocks.entry(index).or_default();
        for (key, value) in part.as_object().into_iter().flatten() {
            match (key.as_str(), block.get_mut(key)) {
                (_, None) => drop(block.insert(key.clone(), value.clone())),
                ("type", _) => {}
                (_, Some(Value::String(so_far))) => *so_far += text(value),
                (_, Some(other)) => *other = value.clone(),
            }
        }
    }

    fn status(&mut self, message: &Value, usage: &Value) {
        if let Some(reason) = message["stop_reason"].as_str() {
            self.stop_reason = reason.into();
            self.explanation = message["stop_details"]["explanation"].as_str().map(String::from);
        }
        let counts = usage.as_object().into_iter().flatten();
        self.usage.extend(counts.filter_map(|(key, count)| Some((key.clone(), count.as_u64()?))));
    }

    fn tokens(&self) -> Option<Tokens> {
        let count = |key| self.usage.get(key).copied();
        Some(Tokens {
            uncached: count("input_tokens")?,
            cache_read: count("cache_read_input_tokens").unwrap_or(0),
            cache_write: count("cache_creation_input_tokens").unwrap_or(0),
            output: count("output_tokens")?,
        })
    }
}

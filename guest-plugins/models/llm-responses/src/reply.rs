//! Puts a reply together from the items that the server has finished.

use cordis_sdk::{
    Value,
    harness::{Block, Chunk, Content, Failure, Fault, Invocation, Opaque},
    json,
};
use llm_wire::{Finished, PART_BYTES, Protocol, Tokens, text, weight};

#[derive(Default)]
pub struct Output {
    items: Vec<Value>,
    /// The response as the last event has it, with its status and its usage.
    response: Option<Value>,
    /// The approximate total size of the events received so far.
    bytes: usize,
}

impl Protocol for Output {
    const PATH: &str = "/responses";
    const HEADERS: &[(&str, &str)] = &[];

    type Encoder = crate::request::Encoder;

    fn push(&mut self, event: &Value, chunk: &mut Chunk) -> Result<(), Failure> {
        self.bytes += weight(&event["delta"]);
        match text(&event["type"]) {
            "response.output_text.delta" | "response.refusal.delta" => {
                chunk.content += text(&event["delta"])
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                chunk.reasoning += text(&event["delta"]);
            }
            "response.output_item.done" => {
                self.bytes += weight(&event["item"]) + PART_BYTES;
                self.items.push(event["item"].clone());
            }
            "response.failed" => return Err(llm_wire::reported(&event["response"])),
            "response.completed" | "response.incomplete" => {
                self.response = Some(event["response"].clone())
            }
            // A reply that was not streamed.
            _ if event["object"] == "response" => self.response = Some(event.clone()),
            _ => {}
        }
        Ok(())
    }

    fn size(&self) -> usize {
        self.bytes
    }

    fn is_done(&self) -> bool {
        self.response.is_some()
    }

    fn finish(self, origin: &str, _: bool) -> Result<Finished, Failure> {
        let response = self.response.ok_or_else(llm_wire::cut_short)?;
        match (text(&response["status"]), text(&response["incomplete_details"]["reason"])) {
            ("completed", _) => {}
            (_, "max_output_tokens") => return Err(llm_wire::too_long()),
            (_, reason @ "content_filter") => return Err(llm_wire::stopped(Fault::Final, reason)),
            (status, reason) => {
                return Err(llm_wire::stopped(
                    Fault::Transient,
                    format!("{status} {reason}").trim(),
                ));
            }
        }
        // Some servers leave the items out of the last event, and others send them only there.
        let items =
            response["output"].as_array().filter(|all| !all.is_empty()).unwrap_or(&self.items);
        let content = Content(items.iter().flat_map(|item| blocks(item, origin)).collect());
        Ok(Finished {
            content,
            tokens: tokens(&response["usage"]),
            cost: response["usage"]["cost"].as_f64(),
        })
    }
}

/// The text of a list of parts, joined by `between`.
fn texts(parts: &Value, between: &str) -> String {
    let parts = parts.as_array().into_iter().flatten();
    parts
        .filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()))
        .collect::<Vec<_>>()
        .join(between)
}

/// Converts a finished item to blocks of the log. Unknown kinds are left out.
fn blocks(item: &Value, origin: &str) -> Vec<Block> {
    let signed = |data: Value| Opaque { from: origin.into(), data: json!([data]) };
    match text(&item["type"]) {
        "reasoning" => {
            let mut sent_back = item.clone();
            sent_back.as_object_mut().into_iter().for_each(|fields| {
                fields.retain(|name, value| name != "status" && !value.is_null())
            });
            // The server has stored nothing, so it would not know an item that has only an id.
            let signed = item["encrypted_content"].is_string().then(|| signed(sent_back));
            let thought = texts(&item["summary"], "\n\n") + &texts(&item["content"], "");
            Content::of_reply(thought, signed, String::new(), Vec::new()).0
        }
        // The model wants back whether a message was a comment on its work or its answer.
        "message" => {
            let phase = item["phase"].as_str().map(|phase| signed(json!({ "phase": phase })));
            Content::of_reply(String::new(), phase, texts(&item["content"], ""), Vec::new()).0
        }
        "function_call" => {
            let [id, name, arguments] =
                ["call_id", "name", "arguments"].map(|key| text(&item[key]).into());
            vec![Block::ToolCall(Invocation { id, name, arguments, signed: None })]
        }
        _ => Vec::new(),
    }
}

fn tokens(usage: &Value) -> Option<Tokens> {
    let [cache_read, cache_write] = ["cached_tokens", "cache_write_tokens"]
        .map(|key| usage["input_tokens_details"][key].as_u64().unwrap_or(0));
    let uncached =
        usage["input_tokens"].as_u64()?.saturating_sub(cache_read).saturating_sub(cache_write);
    Some(Tokens { uncached, cache_read, cache_write, output: usage["output_tokens"].as_u64()? })
}

//! Puts a reply together from its deltas. Servers differ in which fields they leave out, send as
//! null or send empty, so all three are read alike.

use cordis_sdk::{
    Result, Value, fail,
    harness::{Chunk, Invocation, Reply, Usage},
    random,
};

/// The characters of a server's complaint that are shown.
const MAX_COMPLAINT: usize = 600;

#[derive(Default)]
pub struct Assembler {
    reply: Reply,
    /// The `index` of each of the reply's tool calls.
    indices: Vec<Option<u64>>,
    finish_reason: String,
    done: bool,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// What a server says went wrong, from an error body in any of the usual shapes.
pub fn complaint(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let places = [&json["error"]["message"], &json["error"], &json["message"], &json["detail"]];
    places
        .into_iter()
        .find_map(Value::as_str)
        .unwrap_or(body)
        .trim()
        .chars()
        .take(MAX_COMPLAINT)
        .collect()
}

impl Assembler {
    pub fn is_done(&self) -> bool {
        self.done
    }

    /// Takes in one event or one whole completion, and adds its text to `chunk`.
    pub fn push(&mut self, data: &str, chunk: &mut Chunk) -> Result<()> {
        if self.done || data.trim() == "[DONE]" {
            self.done = true;
            return Ok(());
        }
        let Ok(event) = serde_json::from_str::<Value>(data) else {
            fail!("the server sent something that is not JSON: {}", complaint(data));
        };
        if !event["error"].is_null() || event["object"] == "error" {
            fail!("the server reported an error: {}", complaint(data));
        }
        let (choice, usage) = (&event["choices"][0], &event["usage"]);
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        let reasoning = delta["reasoning_content"].as_str().unwrap_or(text(&delta["reasoning"]));
        for content in [&mut self.reply.content, &mut chunk.content] {
            content.extend([text(&delta["content"]), text(&delta["refusal"])]);
        }
        self.reply.reasoning += reasoning;
        chunk.reasoning += reasoning;
        delta["tool_calls"].as_array().into_iter().flatten().for_each(|part| self.push_call(part));
        if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
            self.finish_reason = reason.into();
        }
        if let (Some(input), Some(output)) =
            (usage["prompt_tokens"].as_u64(), usage["completion_tokens"].as_u64())
        {
            let cached = usage["prompt_tokens_details"]["cached_tokens"].as_u64();
            let cached = cached.or(usage["prompt_cache_hit_tokens"].as_u64()).unwrap_or(0);
            self.reply.usage = Some(Usage { input, cached, output });
        }
        Ok(())
    }

    fn push_call(&mut self, part: &Value) {
        let (index, id, name) =
            (part["index"].as_u64(), text(&part["id"]), text(&part["function"]["name"]));
        let calls = &mut self.reply.tool_calls;
        // Some servers give every call the same index, or none. Then a name starts a new call,
        // unless it repeats an id.
        let same = |&at: &usize| match (id, calls[at].id.as_str()) {
            _ if name.is_empty() => true,
            ("", _) | (_, "") => index.is_some(),
            (new, old) => new == old,
        };
        let at = self
            .indices
            .iter()
            .rposition(|known| *known == index)
            .filter(same)
            .unwrap_or(calls.len());
        if at == calls.len() {
            calls.push(Invocation::default());
            self.indices.push(index);
        }
        let call = &mut calls[at];
        for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
            if field.is_empty() {
                *field += value;
            }
        }
        match &part["function"]["arguments"] {
            object @ Value::Object(_) => call.arguments = object.to_string(),
            piece => call.arguments += text(piece),
        }
    }

    /// Half an answer is not an answer.
    pub fn finish(mut self) -> Result<Reply> {
        match self.finish_reason.as_str() {
            "" if !self.done => {
                fail!("the reply was cut short: the server closed the stream before its end")
            }
            "length" => fail!("the reply was cut short at the model's token limit"),
            reason @ ("content_filter" | "error" | "insufficient_system_resource") => {
                fail!("the server stopped the reply: {reason}")
            }
            _ if self.reply.content.trim().is_empty() && self.reply.tool_calls.is_empty() => {
                fail!("the model sent an empty reply")
            }
            _ => {}
        }
        for call in self.reply.tool_calls.iter_mut().filter(|call| call.id.is_empty()) {
            call.id = format!("call_{:x}", random::bits());
        }
        Ok(self.reply)
    }
}

//! Puts a reply together from its deltas.

use cordis_sdk::{
    Value,
    harness::{Chunk, Content, Failure, Fault, Invocation, Opaque},
    json,
};
use llm_wire::{Finished, PART_BYTES, Protocol, Tokens, text, weight};

use crate::{Echo, Field};

/// The finish reasons of a whole reply, as different servers spell them.
const COMPLETE: [&str; 9] = [
    "stop",
    "tool_calls",
    "function_call",
    "end_turn",
    "stop_sequence",
    "tool_use",
    "eos",
    "eos_token",
    "end",
];

#[derive(Default)]
pub struct Completion {
    text: String,
    reasoning: String,
    calls: Vec<Invocation>,
    tokens: Option<Tokens>,
    cost: Option<f64>,
    /// The `index` of each of the reply's tool calls.
    indices: Vec<Option<u64>>,
    echo: Echo,
    finish_reason: String,
    /// The approximate total size of the tool call and reasoning deltas received so far.
    part_bytes: usize,
}

impl Protocol for Completion {
    const PATH: &str = "/chat/completions";
    const HEADERS: &[(&str, &str)] = &[];

    type Encoder = crate::request::Encoder;

    fn push(&mut self, event: &Value, chunk: &mut Chunk) -> Result<(), Failure> {
        let (choice, usage) = (&event["choices"][0], &event["usage"]);
        if !choice["error"].is_null() {
            return Err(llm_wire::reported(choice));
        }
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        // Some servers send the same reasoning under both names.
        let names =
            [(Field::ReasoningContent, "reasoning_content"), (Field::Reasoning, "reasoning")];
        if let Some((field, name)) =
            names.into_iter().find(|(_, name)| !text(&delta[name]).is_empty())
        {
            self.push_reasoning(field, text(&delta[name]), chunk);
        }
        self.push_content(&delta["content"], chunk);
        self.push_content(&delta["refusal"], chunk);
        if delta["extra_content"].is_object() {
            self.echo.extra = Some(delta["extra_content"].clone());
        }
        let parts = |key| delta[key].as_array().into_iter().flatten();
        self.part_bytes +=
            parts("tool_calls").chain(parts("reasoning_details")).map(weight).sum::<usize>();
        parts("tool_calls").for_each(|part| self.push_call(part));
        parts("reasoning_details").for_each(|part| self.push_detail(part));
        if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
            self.finish_reason = reason.into();
        }
        // Groq has the usage in a field of its own.
        let usage = if usage.is_null() { &event["x_groq"]["usage"] } else { usage };
        self.tokens = tokens(usage).or(self.tokens);
        self.cost = usage["cost"].as_f64().or(self.cost);
        Ok(())
    }

    fn size(&self) -> usize {
        self.text.len()
            + self.reasoning.len()
            + self.part_bytes
            + (self.calls.len() + self.echo.details.len()) * PART_BYTES
    }

    /// Always false: the usage arrives after `finish_reason`, so the stream must be read to its
    /// end.
    fn is_done(&self) -> bool {
        false
    }

    fn finish(mut self, origin: &str, done: bool) -> Result<Finished, Failure> {
        match self.finish_reason.to_lowercase().as_str() {
            "" if !done => return Err(llm_wire::cut_short()),
            reason if reason.is_empty() || COMPLETE.contains(&reason) => {}
            "length" | "model_length" | "max_tokens" => return Err(llm_wire::too_long()),
            reason @ "model_context_window_exceeded" => {
                return Err(llm_wire::stopped(Fault::Overflow, reason));
            }
            reason if reason.starts_with("content_filter") => {
                return Err(llm_wire::stopped(Fault::Final, reason));
            }
            reason => return Err(llm_wire::stopped(Fault::Transient, reason)),
        }
        let signatures = self.calls.iter_mut().filter_map(|call| call.signed.as_mut());
        signatures.for_each(|signed| signed.from = origin.into());
        let echo = Some(self.echo).filter(|echo| *echo != Echo::default());
        let signed = echo.map(|echo| Opaque { from: origin.into(), data: json!(echo) });
        let content = Content::of_reply(self.reasoning, signed, self.text, self.calls);
        Ok(Finished { content, tokens: self.tokens, cost: self.cost })
    }
}

fn tokens(usage: &Value) -> Option<Tokens> {
    let (input, output) = (usage["prompt_tokens"].as_u64()?, usage["completion_tokens"].as_u64()?);
    let details = &usage["prompt_tokens_details"];
    let cache_read = details["cached_tokens"]
        .as_u64()
        .or(usage["prompt_cache_hit_tokens"].as_u64())
        .unwrap_or(0);
    let cache_write = details["cache_write_tokens"].as_u64().unwrap_or(0);
    // Gemini and xAI count reasoning in the total alone.
    let output = output.max(usage["total_tokens"].as_u64().unwrap_or(0).saturating_sub(input));
    Some(Tokens {
        uncached: input.saturating_sub(cache_read).saturating_sub(cache_write),
        cache_read,
        cache_write,
        output,
    })
}

impl Completion {
    fn push_reasoning(&mut self, field: Field, more: &str, chunk: &mut Chunk) {
        self.echo.field.get_or_insert(field);
        self.reasoning += more;
        chunk.reasoning += more;
    }

    /// Adds a text, or a list of parts as Mistral sends.
    fn push_content(&mut self, content: &Value, chunk: &mut Chunk) {
        let Value::Array(parts) = content else {
            self.text += text(content);
            chunk.content += text(content);
            return;
        };
        for part in parts {
            if part["type"] == "thinking" {
                let pieces = part["thinking"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(|piece| text(&piece["text"]));
                let thought: String = pieces.chain([text(&part["thinking"])]).collect();
                self.push_reasoning(Field::Content, &thought, chunk);
                self.echo.signature =
                    part["signature"].as_str().map(String::from).or(self.echo.signature.take());
            } else if part["text"].is_string() {
                self.push_content(&part["text"], chunk);
            }
        }
    }

    fn push_call(&mut self, part: &Value) {
        let (index, id, name) =
            (part["index"].as_u64(), text(&part["id"]), text(&part["function"]["name"]));
        let calls = &mut self.calls;
        // Some servers give every call the same index, or no index. So a delta with a name starts a
        // new call unless it repeats the previous call's id. If either id is missing, the index
        // decides.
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
        // Gemini's signature.
        if part["extra_content"].is_object() {
            call.signed = Some(Opaque { from: String::new(), data: part["extra_content"].clone() });
        }
        match &part["function"]["arguments"] {
            object @ Value::Object(_) => call.arguments = object.to_string(),
            piece => call.arguments += text(piece),
        }
    }

    /// Merges a delta into the reasoning details. The text of one block arrives in pieces, and its
    /// signature comes with the last piece.
    fn push_detail(&mut self, part: &Value) {
        let continues = |last: &&mut Value| {
            ["type", "index"].iter().all(|key| last[key] == part[key]) && part["data"].is_null()
        };
        let last = self.echo.details.last_mut().filter(continues).and_then(Value::as_object_mut);
        let (Some(last), Some(fields)) = (last, part.as_object()) else {
            return self.echo.details.push(part.clone());
        };
        for (key, value) in fields.iter().filter(|(_, value)| !text(value).is_empty()) {
            match (key.as_str(), last.get_mut(key)) {
                ("text" | "summary", Some(Value::String(so_far))) => *so_far += text(value),
                _ => drop(last.insert(key.clone(), value.clone())),
            }
        }
    }
}

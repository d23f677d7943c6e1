//! Puts a reply together from its deltas.

use cordis_sdk::{
    Value,
    harness::{Chunk, Content, Failure, Fault, Invocation, Opaque, Reply, Usage},
};
use llm_wire::{PART_BYTES, Protocol, text, weight};

#[derive(Default)]
pub struct Completion {
    text: String,
    reasoning: String,
    calls: Vec<Invocation>,
    usage: Option<Usage>,
    /// The `index` of each of the reply's tool calls.
    indices: Vec<Option<u64>>,
    /// OpenRouter's signed reasoning, without which some of its models refuse a tool's result.
    details: Vec<Value>,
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
        let reasonings = [&delta["reasoning_content"], &delta["reasoning"]].map(text);
        let reasoning = reasonings.into_iter().find(|text| !text.is_empty()).unwrap_or_default();
        for content in [&mut self.text, &mut chunk.content] {
            content.extend([text(&delta["content"]), text(&delta["refusal"])]);
        }
        self.reasoning += reasoning;
        chunk.reasoning += reasoning;
        let parts = |key| delta[key].as_array().into_iter().flatten();
        self.part_bytes +=
            parts("tool_calls").chain(parts("reasoning_details")).map(weight).sum::<usize>();
        parts("tool_calls").for_each(|part| self.push_call(part));
        parts("reasoning_details").for_each(|part| self.push_detail(part));
        if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
            self.finish_reason = reason.into();
        }
        if let (Some(input), Some(output)) =
            (usage["prompt_tokens"].as_u64(), usage["completion_tokens"].as_u64())
        {
            let cached = usage["prompt_tokens_details"]["cached_tokens"].as_u64();
            let cached = cached.or(usage["prompt_cache_hit_tokens"].as_u64()).unwrap_or(0);
            self.usage = Some(Usage { input, cached, output });
        }
        Ok(())
    }

    fn size(&self) -> usize {
        self.text.len()
            + self.reasoning.len()
            + self.part_bytes
            + (self.calls.len() + self.details.len()) * PART_BYTES
    }

    /// Always false: the usage arrives after `finish_reason`, so the stream must be read to its
    /// end.
    fn is_done(&self) -> bool {
        false
    }

    fn finish(self, model: &str, done: bool) -> Result<Reply, Failure> {
        match self.finish_reason.as_str() {
            "" if !done => Err(llm_wire::cut_short()),
            "length" | "model_length" => Err(llm_wire::too_long()),
            reason @ "content_filter" => Err(llm_wire::stopped(Fault::Final, reason)),
            reason @ ("error" | "abort" | "aborted" | "insufficient_system_resource") => {
                Err(llm_wire::stopped(Fault::Transient, reason))
            }
            _ => {
                let details = Some(self.details).filter(|details| !details.is_empty());
                let signed =
                    details.map(|data| Opaque { from: crate::origin(model), data: data.into() });
                let content = Content::of_reply(self.reasoning, signed, self.text, self.calls);
                Ok(Reply { content, usage: self.usage, ..Reply::default() })
            }
        }
    }
}

impl Completion {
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
        let last = self.details.last_mut().filter(continues).and_then(Value::as_object_mut);
        let (Some(last), Some(fields)) = (last, part.as_object()) else {
            return self.details.push(part.clone());
        };
        for (key, value) in fields.iter().filter(|(_, value)| !text(value).is_empty()) {
            match (key.as_str(), last.get_mut(key)) {
                ("text" | "summary", Some(Value::String(so_far))) => *so_far += text(value),
                _ => drop(last.insert(key.clone(), value.clone())),
            }
        }
    }
}

//! Converts the log's messages to a `chat/completions` request.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use cordis_sdk::{
    Result, Value,
    harness::{Content, Header, Invocation, Message, Outcome},
    json,
};
use llm_wire::{Config, Images, Part};
use serde::Serialize;
use serde_json::{
    Map,
    value::{RawValue, to_raw_value},
};

use crate::{Echo, Field};

/// Each tool and each message is encoded once, when it is added.
pub struct Encoder {
    fields: Map<String, Value>,
    tools: Vec<Box<RawValue>>,
    messages: Vec<Box<RawValue>>,
    /// The images of the latest tool results. A tool's message holds only text, so they go in a
    /// user's message after the last of those results.
    result_images: Vec<Value>,
    last_role: &'static str,
    origin: String,
    vendor: &'static str,
    /// DeepSeek refuses a reply that lacks `reasoning_content`, even if there was no reasoning.
    needs_reasoning: bool,
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    fields: &'a Map<String, Value>,
    /// Omitted when empty, because some servers reject an empty list.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    tools: &'a [Box<RawValue>],
    messages: Vec<&'a RawValue>,
}

impl llm_wire::Encoder for Encoder {
    fn new(config: &Config, header: &Header) -> Result<Self> {
        let (model, vendor) = (&header.model, config.vendor(&header.model));
        // OpenAI's newer models reject `max_tokens`, but some other servers know only that name.
        let is_openai = vendor == "openai" || config.base_url.contains(".openai.azure.com");
        let limit = if is_openai { "max_completion_tokens" } else { "max_tokens" };
        let is_routed = |family| vendor == "openrouter" && model.starts_with(family);
        let usual = json!({
            "model": model,
            "stream": true,
            // Mistral refuses the option, and sends the usage anyway.
            "stream_options": (vendor != "mistral").then(|| json!({ "include_usage": true })),
            limit: config.max_tokens,
            "cache_control": is_routed("anthropic/").then(|| json!({ "type": "ephemeral" })),
        });
        let tools = header
            .tools
            .iter()
            .map(|tool| to_raw_value(&json!({ "type": "function", "function": tool })));
        let mut encoder = Self {
            fields: config.fields(usual),
            tools: tools.collect::<Result<_, _>>()?,
            messages: Vec::new(),
            result_images: Vec::new(),
            last_role: "",
            // Two providers may serve one model, and want its reasoning under different names.
            origin: format!("openai {model} {vendor}").trim_end().into(),
            vendor,
            needs_reasoning: vendor == "deepseek" || is_routed("deepseek/"),
        };
        if !header.system.is_empty() {
            encoder.add("system", header.system.as_str().into(), Map::new())?;
        }
        Ok(encoder)
    }

    fn push(&mut self, message: &Message, images: &Images) -> Result<()> {
        if !matches!(message, Message::Tool(_)) {
            self.messages.extend(self.image_message()?);
            self.result_images.clear();
        }
        match message {
            Message::User(message) => {
                // Mistral refuses a user's message that directly follows a tool's.
                if self.vendor == "mistral" && self.last_role == "tool" {
                    self.add("assistant", "(The results have arrived.)".into(), Map::new())?;
                }
                self.add("user", content(images.parts(&message.content)), Map::new())
            }
            Message::Assistant(reply) if llm_wire::is_empty(&reply.content) => Ok(()),
            Message::Assistant(reply) => self.add_reply(&reply.content),
            Message::Tool(outcome) => self.add_result(outcome, images),
        }
    }

    fn body(&self) -> Result<Vec<u8>> {
        let last = self.image_message()?;
        let messages = self.messages.iter().chain(&last).map(|message| &**message).collect();
        Ok(serde_json::to_vec(&Body { fields: &self.fields, tools: &self.tools, messages })?)
    }

    fn origin(&self) -> String {
        self.origin.clone()
    }
}

impl Encoder {
    fn add(&mut self, role: &'static str, content: Value, more: Map<String, Value>) -> Result<()> {
        let mut message =
            Map::from_iter([("role".into(), role.into()), ("content".into(), content)]);
        message.extend(more.into_iter().filter(|(_, value)| !value.is_null()));
        self.messages.push(to_raw_value(&message)?);
        self.last_role = role;
        Ok(())
    }

    fn add_reply(&mut self, reply: &Content) -> Result<()> {
        let own = reply.signed().find(|signed| signed.from == self.origin);
        let Echo { field, details, signature, extra } =
            own.map(|own| Echo::of(&own.data)).unwrap_or_default();
        let (reasoning, mut content, mut more) =
            (reply.reasoning(), Value::from(reply.text()), Map::new());
        if self.needs_reasoning {
            more.insert("reasoning_content".into(), "".into());
        }
        match field {
            Some(Field::ReasoningContent) => {
                drop(more.insert("reasoning_content".into(), reasoning.into()))
            }
            Some(Field::Reasoning) => drop(more.insert("reasoning".into(), reasoning.into())),
            Some(Field::Content) => {
                let mut thinking = json!({ "type": "thinking", "thinking": [{ "type": "text", "text": reasoning }] });
                signature
                    .into_iter()
                    .for_each(|signature| thinking["signature"] = signature.into());
                let text = (content != "").then(|| json!({ "type": "text", "text": content }));
                content = [thinking].into_iter().chain(text).collect();
            }
            None => {}
        }
        // Of several calls at once, Gemini signs only the first.
        let is_signed = reply
            .tool_calls()
            .any(|call| call.signed.as_ref().is_some_and(|signed| signed.from == self.origin));
        let calls: Vec<Value> = reply.tool_calls().map(|call| self.call(call, is_signed)).collect();
        let lists = [("reasoning_details", details), ("tool_calls", calls)];
        more.extend(
            lists
                .into_iter()
                .filter(|(_, list)| !list.is_empty())
                .map(|(name, list)| (name.into(), list.into())),
        );
        more.insert("extra_content".into(), extra.into());
        self.add("assistant", content, more)
    }

    /// `is_signed` says whether this model signed any call of the same reply.
    fn call(
        &self,
        Invocation { id, name, arguments, signed }: &Invocation,
        is_signed: bool,
    ) -> Value {
        let function = json!({ "name": name, "arguments": llm_wire::object_or_empty(arguments) });
        let mut call = json!({ "type": "function", "id": self.id(id), "function": function });
        match signed {
            Some(signed) if is_signed => call["extra_content"] = signed.data.clone(),
            // Gemini refuses a call with no signature, and has this stand-in for another model's.
            _ if self.vendor == "gemini" && !is_signed => {
                call["extra_content"] = json!({ "google": { "thought_signature": "skip_thought_signature_validator" } });
            }
            _ => {}
        }
        call
    }

    fn add_result(&mut self, outcome: &Outcome, images: &Images) -> Result<()> {
        let mut parts = images.parts(&outcome.content);
        // Only Mistral takes images in a tool's message.
        if self.vendor != "mistral" {
            let moved = parts.extract_if(.., |part| matches!(part, Part::Image { .. }));
            self.result_images.extend(moved.map(part));
        }
        self.add(
            "tool",
            content(parts),
            Map::from_iter([("tool_call_id".into(), self.id(&outcome.id).into())]),
        )
    }

    fn image_message(&self) -> Result<Option<Box<RawValue>>> {
        if self.result_images.is_empty() {
            return Ok(None);
        }
        let label =
            json!({ "type": "text", "text": "These are the images of the tool results above." });
        let content: Vec<&Value> = [&label].into_iter().chain(&self.result_images).collect();
        Ok(Some(to_raw_value(&json!({ "role": "user", "content": content }))?))
    }

    /// Another provider's id of a call may not be one that this provider accepts. Mistral wants
    /// nine letters or digits, and OpenAI at most 40 characters.
    fn id(&self, logged: &str) -> String {
        let fits = match self.vendor {
            "mistral" => logged.len() == 9 && logged.bytes().all(|c| c.is_ascii_alphanumeric()),
            "openai" => logged.len() <= 40,
            _ => true,
        };
        let hash = || BuildHasherDefault::<DefaultHasher>::default().hash_one(logged) >> 28;
        if fits { logged.into() } else { format!("{:09x}", hash()) }
    }
}

/// A message's content: a plain text if it has no image, since every server takes that.
fn content(parts: Vec<Part>) -> Value {
    if parts.iter().all(|part| matches!(part, Part::Text(_))) {
        parts.into_iter().map(Part::into_string).collect::<String>().into()
    } else {
        parts.into_iter().map(part).collect()
    }
}

fn part(part: Part) -> Value {
    match part {
        Part::Text(text) => json!({ "type": "text", "text": text }),
        image => json!({ "type": "image_url", "image_url": { "url": image.into_string() } }),
    }
}

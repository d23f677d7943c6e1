//! Code shared by the HTTP model providers: their config, the HTTP exchange, and the classification
//! of failures. Each provider implements [`Protocol`], which only translates to and from its API.

mod failure;
mod memo;
pub mod sse;

use std::{collections::BTreeSet, pin::pin};

use cordis_sdk::{
    Callback, Error, Result, Value, clock, fail,
    harness::{
        self, Block, Chunk, Content, Failure, Fault, Header, Message, Reply, Response, llm_registry,
    },
    http, random, raw_callback, scope, spawn,
};
use futures::future::select;
use schemars::JsonSchema;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Map;

pub use self::failure::reported;
use self::{
    memo::{Encoded, Memo},
    sse::EventStream,
};

/// The size limit, in bytes, for a non-streamed body, for one stream event, and for a whole reply.
pub const MAX_BODY: usize = 16 << 20;
/// The overhead, in bytes, that each tool call or content block adds to a reply's counted size.
pub const PART_BYTES: usize = 1 << 10;
/// How long to wait for the HTTP response to end after the reply in it is complete.
const LINGER_MS: u64 = 200;
/// The tokens reserved for a reply when `maxTokens` is not set. At most a quarter of the context
/// window is reserved.
const USUAL_OUTPUT: u32 = 16_384;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// Where the API is, as in `https://api.deepseek.com/v1`.
    pub base_url: String,
    /// The model's name there.
    model: String,
    /// The name of the environment variable that holds the key. Leave it out if none is needed.
    #[schemars(regex(pattern = "^[A-Za-z_][A-Za-z0-9_]*$"))]
    api_key_env: Option<String>,
    /// How long the server may stay silent.
    #[serde(default = "five_minutes")]
    #[schemars(range(min = 1, max = u32::MAX))]
    idle_ms: u32,
    /// The tokens that the model takes, for a request and its reply together.
    #[serde(default = "a_usual_window")]
    #[schemars(range(min = 1, max = u32::MAX))]
    context_window: u32,
    /// The most tokens in a reply.
    #[schemars(range(min = 1, max = u32::MAX))]
    pub max_tokens: Option<u32>,
    /// More fields for each request, such as `temperature`. A null takes one of the usual away.
    #[serde(default)]
    body: Map<String, Value>,
}

fn five_minutes() -> u32 {
    300_000
}

fn a_usual_window() -> u32 {
    128_000
}

impl Config {
    pub fn max_output(&self) -> u32 {
        self.max_tokens.unwrap_or(USUAL_OUTPUT.min(self.context_window / 4))
    }

    /// Merges the config's `body` over the `usual` fields of a request, and removes null fields.
    pub fn fields(&self, usual: Value) -> Map<String, Value> {
        let mut fields = if let Value::Object(usual) = usual { usual } else { Map::new() };
        fields.extend(self.body.clone());
        fields.retain(|_, value| !value.is_null());
        fields
    }

    /// Joins `baseUrl` and `path`. Leading segments of `path` that `baseUrl` already ends with are
    /// not repeated. A query string, such as Azure's `api-version`, stays at the end.
    fn url(&self, path: &str) -> String {
        let url = &self.base_url;
        let (base, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        let base = base.trim_end_matches('/');
        let after_scheme = base.split_once("://").map_or(base, |(_, rest)| rest);
        let mut ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]).rev();
        let given = ends.find(|&end| after_scheme.ends_with(&path[..end])).unwrap_or(0);
        format!("{base}{}{query}", &path[given..])
    }
}

/// The body of a request, which grows a message at a time.
pub trait Encoder: Sized + 'static {
    fn new(config: &Config, header: &Header) -> Result<Self>;
    fn push(&mut self, message: &Message) -> Result<()>;
    fn body(&self) -> Result<Vec<u8>>;
}

/// The text of a message, with a remark in the place of each image, since none is sent.
pub fn text_of(content: &Content) -> String {
    let text = content.0.iter().map(|block| match block {
        Block::Text { text } => text,
        Block::Image(_) => "[An image was left out.]",
        Block::Reasoning { .. } | Block::ToolCall(_) => "",
    });
    text.collect()
}

/// One provider's API. Each value of the type assembles one reply from the server's events.
pub trait Protocol: Default {
    /// The endpoint's path, which is appended to `baseUrl`.
    const PATH: &str;
    const HEADERS: &[(&str, &str)];

    type Encoder: Encoder;
    /// Takes in one event, or one whole reply, and adds its text to `chunk`.
    fn push(&mut self, event: &Value, chunk: &mut Chunk) -> Result<(), Failure>;
    /// The approximate size in bytes of the reply so far.
    fn size(&self) -> usize;
    /// Whether the reply is complete, so that no more events need to be read.
    fn is_done(&self) -> bool;
    /// Returns the finished reply. `done` says whether the stream ended with `[DONE]`. An
    /// incomplete reply must be returned as a failure.
    fn finish(self, model: &str, done: bool) -> Result<Reply, Failure>;
}

/// Registers the model of `config`.
pub async fn apply<P: Protocol>(config: Config) -> Result<()> {
    let ours = ["model", "messages", "tools", "system"];
    if let Some(key) = ours.into_iter().find(|key| config.body.contains_key(*key)) {
        fail!("`body` cannot set `{key}`, which comes from the conversation. Take it out");
    }
    let (model, window, output) =
        (config.model.clone(), config.context_window, config.max_output());
    if output >= window {
        fail!("`maxTokens` leaves no room for a request. Lower it, or raise `contextWindow`");
    }
    let memo = Memo::<P::Encoder>::new();
    let chat = raw_callback(async move |request, on_chunk| {
        let encoded = memo.encode(&config, harness::conversation(), &{ request })?;
        let Some(Encoded { model, body, is_kept: kept }) = encoded else { return Ok(None) };
        let failure = match chat::<P>(&config, &model, body, on_chunk).await {
            Ok(Ok(reply)) => return Ok(Some(Response { reply, kept })),
            Ok(Err(failure)) => failure,
            Err(Error::Cancelled) => return Err(Error::Cancelled),
            Err(Error::Unavailable(message)) => Fault::Transient.because(message),
            Err(error) => Fault::Final.because(error.message()),
        };
        Ok(Some(Response { reply: Reply { error: Some(failure), ..Reply::default() }, kept }))
    });
    llm_registry::register(&scope(), model, window, output, chat).await.map(drop)
}

async fn chat<P: Protocol>(
    config: &Config,
    model: &str,
    body: Vec<u8>,
    on_chunk: Option<Callback>,
) -> Result<Result<Reply, Failure>> {
    let headers = [("content-type", "application/json")].iter().chain(P::HEADERS);
    let response = http::send(http::Request {
        method: "POST".into(),
        url: config.url(P::PATH),
        headers: headers.map(|&(name, value)| (name.into(), value.into())).collect(),
        body: Some(body),
        idle_ms: config.idle_ms,
    })
    .await?;
    if !(200..300).contains(&response.status()) {
        let body = response.bytes(MAX_BODY).await.unwrap_or_default();
        return Ok(Err(failure::refusal(config, &response, &String::from_utf8_lossy(&body))));
    }

    // Some servers ignore `stream`.
    let kind = response.header("content-type").unwrap_or_default();
    let (mut stream, mut protocol) = (EventStream::default(), P::default());
    let (mut done, mut over) = (false, false);
    while !(done || over || protocol.is_done()) {
        let events = if kind.starts_with("application/json") || kind.starts_with("text/html") {
            over = true;
            vec![String::from_utf8_lossy(&response.bytes(MAX_BODY).await?).into()]
        } else if let Some(bytes) = response.chunk().await? {
            let Ok(events) = stream.push(&bytes) else { return Ok(Err(endless())) };
            events
        } else {
            over = true;
            stream.finish()
        };
        let mut chunk = Chunk::default();
        let mut events = events.iter().take_while(|data| {
            done = data.trim() == "[DONE]";
            !done
        });
        let pushed = events.try_for_each(|data| protocol.push(&failure::parse(data)?, &mut chunk));
        if protocol.size() > MAX_BODY {
            return Ok(Err(endless()));
        }
        if let Some(on_chunk) = on_chunk.as_ref().filter(|_| chunk != Chunk::default()) {
            on_chunk.invoke::<()>(&chunk).await?;
        }
        if let Err(failure) = pushed {
            return Ok(Err(failure));
        }
    }
    if !over {
        // Read the response to its end in the background, because only then can its connection be
        // reused for the next request.
        spawn(async move {
            drop(select(pin!(response.bytes(MAX_BODY)), pin!(clock::sleep(LINGER_MS))).await)
        });
    }
    Ok(protocol.finish(model, done).and_then(complete))
}

fn complete(mut reply: Reply) -> Result<Reply, Failure> {
    if reply.content.text().trim().is_empty() && reply.content.tool_calls().next().is_none() {
        return Err(Fault::Final.because("the model sent an empty reply. Ask again"));
    }
    let mut ids = BTreeSet::new();
    for block in &mut reply.content.0 {
        if let Block::ToolCall(call) = block
            && (call.id.is_empty() || !ids.insert(call.id.clone()))
        {
            call.id = format!("call_{:x}", random::bits());
        }
    }
    Ok(reply)
}

fn endless() -> Failure {
    let limit = MAX_BODY >> 20;
    Fault::Final.because(format!(
        "the reply was stopped at {limit} MiB, as the server does not end it. Set `maxTokens`"
    ))
}

/// The approximate memory that `value` uses, in bytes.
pub fn weight(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(|item| size_of::<Value>() + weight(item)).sum(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| key.len() / 8 + weight(field)).sum()
        }
        _ => 0,
    }
}

/// The failure of a stream that ended with no reason given.
pub fn cut_short() -> Failure {
    Fault::Transient.because("the reply was cut short: the server closed the stream before its end")
}

/// The failure of a reply that ran out of tokens.
pub fn too_long() -> Failure {
    Fault::Length.because(
        "the reply was cut short at the model's token limit. Ask it to go on, or raise `maxTokens`",
    )
}

/// The failure of a reply that the server ended for any other `reason`.
pub fn stopped(code: Fault, reason: &str) -> Failure {
    code.because(format!("the server stopped the reply: {reason}"))
}

/// Returns the string in `value`, or `""`. Servers differ in whether they omit a field, send null
/// or send an empty string, so all three are treated alike.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Returns `arguments` if it is a JSON object, and `{}` otherwise. Servers parse the tool arguments
/// in the history, so one malformed call would make every later request fail.
pub fn object_or_empty(arguments: &str) -> &str {
    let is_object = arguments.trim_start().starts_with('{')
        && serde_json::from_str::<IgnoredAny>(arguments).is_ok();
    if is_object { arguments } else { "{}" }
}

#[cfg(test)]
mod tests;

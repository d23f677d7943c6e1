//! Code shared by the HTTP model providers: their config, the HTTP exchange, and the classification
//! of failures. Each provider implements [`Protocol`], which only translates to and from its API.

mod config;
mod failure;
mod memo;
mod parts;
mod schema;
pub mod sse;

use std::{collections::BTreeSet, pin::pin};

use cordis_sdk::{
    Callback, Error, Result, Value, clock, fail,
    harness::{
        self, Block, Chunk, Content, Failure, Fault, Header, Message, Reply, Request, Response,
        Usage, llm_registry,
    },
    http, random, raw_callback, scope, spawn,
};
use futures::future::select;
pub use model_catalog::Tokens;
use model_catalog::{PROVIDERS, Provider};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

pub use self::{
    config::Config,
    failure::reported,
    parts::{Images, Part},
};
use self::{
    memo::{Encoded, Memo},
    sse::EventStream,
};

/// Makes the crate a provider for the [`Protocol`] `$protocol`. The host adds the key to each
/// request, as a bearer token unless `$key_header` names a header.
#[macro_export]
macro_rules! provider {
    ($protocol:ty, $description:literal $(, $key_header:literal)?) => {
        cordis_sdk::plugin!($crate::apply::<$protocol>, {
            "description": $description,
            "optional": [$crate::IMAGES],
            "ifGranted": [$crate::IMAGES],
            "grants": {
                "use": ["cordis:harness/llm-registry", $crate::IMAGES],
                "http": [{
                    "url": "$config.baseUrl",
                    "bearerEnv": "$config.apiKeyEnv",
                    "bearerFile": "$config.apiKeyFile",
                    $("keyHeader": $key_header,)?
                    "private": true,
                }],
            },
            "limits": { "memory": "1GiB", "message": "128MiB", "cpu": "1m", "time": "24h", "calls": 4096, "open": 4096 },
        });
    };
}

/// The service that stores images.
pub const IMAGES: &str = "cordis:harness/images";
/// The size limit, in bytes, for a non-streamed body, for one stream event, and for a whole reply.
pub const MAX_BODY: usize = 16 << 20;
/// The overhead, in bytes, that each tool call or content block adds to a reply's counted size.
pub const PART_BYTES: usize = 1 << 10;
/// How long to wait for the HTTP response to end after the reply in it is complete.
const LINGER_MS: u64 = 200;

/// The body of a request, which grows a message at a time.
pub trait Encoder: Sized + 'static {
    /// The id of the provider whose rules for tools apply.
    fn vendor(config: &Config, model: &str) -> &'static str {
        config.vendor(model)
    }
    fn new(config: &Config, header: &Header) -> Result<Self>;
    fn push(&mut self, message: &Message, images: &Images) -> Result<()>;
    fn body(&self) -> Result<Vec<u8>>;
    /// The `from` of what the model signs in its reply to the request as it now stands. Signed data
    /// goes back only in a request that has the same origin at that place.
    fn origin(&self) -> String;
}

/// A reply as the server gave it.
#[derive(Debug, Default)]
pub struct Finished {
    pub content: Content,
    pub tokens: Option<Tokens>,
    /// In US dollars, if the server says.
    pub cost: Option<f64>,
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
    fn finish(self, origin: &str, done: bool) -> Result<Finished, Failure>;
}

/// Registers the model of `config`.
pub async fn apply<P: Protocol>(config: Config) -> Result<()> {
    let ours = ["model", "messages", "input", "tools", "system", "instructions"];
    if let Some(key) = ours.into_iter().find(|key| config.body.contains_key(*key)) {
        fail!("`body` cannot set `{key}`, which comes from the conversation. Take it out");
    }
    if let Some(unknown) = config.provider.as_ref().filter(|id| Provider::named(id).is_none()) {
        let known: Vec<&str> = PROVIDERS.iter().map(|provider| provider.id).collect();
        fail!(
            "there is no provider `{unknown}`. Leave `provider` out, or name one of {}",
            known.join(", ")
        );
    }
    let model = config.model.clone();
    let (window, output) = (config.window(&model), config.max_output(&model));
    if output >= window {
        fail!("`maxTokens` leaves no room for a request. Lower it, or raise `contextWindow`");
    }
    let memo = Memo::<P::Encoder>::new();
    let chat = raw_callback(async move |request, on_chunk| {
        let Some(encoded) = encode(&memo, &config, request).await? else { return Ok(None) };
        let kept = encoded.is_kept;
        let failure = match chat::<P>(&config, encoded, on_chunk).await {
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

/// Returns None if the request extends one that is not kept.
async fn encode<E: Encoder>(
    memo: &Memo<E>,
    config: &Config,
    json: String,
) -> Result<Option<Encoded>> {
    #[derive(Deserialize)]
    struct Named {
        model: String,
    }
    let request: Request<&RawValue> = serde_json::from_str(&json)?;
    let Named { model } = serde_json::from_str(request.header.get())?;
    let (are_taken, limit) = (config.takes_images(&model), config.image_limit(&model));
    let images = Images::load(&request.messages, are_taken, limit).await?;
    memo.encode(config, harness::conversation(), request, &images)
}

async fn chat<P: Protocol>(
    config: &Config,
    Encoded { model, origin, body, follows_results, .. }: Encoded,
    on_chunk: Option<Callback>,
) -> Result<Result<Reply, Failure>> {
    let response = http::send(http::Request {
        method: "POST".into(),
        url: config.url(P::PATH),
        headers: config.headers(P::HEADERS),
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
    let reply = |Finished { content, tokens, cost }| {
        let usage = tokens.map(|tokens| Usage {
            input: tokens.input(),
            cached: tokens.cache_read,
            output: tokens.output,
            cost: cost.or(config.cost(&model, tokens)),
            window: Some(config.window(&model)),
        });
        complete(Reply { content, usage, ..Reply::default() }, follows_results)
    };
    Ok(protocol.finish(&origin, done).and_then(reply))
}

/// Whether a reply has neither text nor calls. Providers refuse such a message in a request.
pub fn is_empty(content: &Content) -> bool {
    content.text().trim().is_empty() && content.tool_calls().next().is_none()
}

fn complete(mut reply: Reply, follows_results: bool) -> Result<Reply, Failure> {
    // After its tools have run, a model may simply have nothing to add.
    if is_empty(&reply.content) && !follows_results {
        return Err(Fault::Transient.because("the model sent an empty reply"));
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

//! A model behind an OpenAI-compatible `chat/completions` endpoint. The host adds the key.

mod reply;
mod request;
mod sse;

use cordis_sdk::{
    Callback, Result, callback, fail,
    harness::{Chunk, Reply, Request, llm_registry},
    http, scope,
};
use schemars::JsonSchema;
use serde::Deserialize;

use self::{reply::Assembler, sse::EventStream};

cordis_sdk::plugin!(apply, {
    "description": "A model behind an OpenAI-compatible endpoint",
    "grants": {
        "use": ["cordis:harness/llm-registry"],
        "http": [{ "url": "$config.baseUrl", "bearerEnv": "$config.apiKeyEnv", "private": true }],
    },
    "limits": { "memory": "1GiB", "message": "128MiB", "cpu": "1m", "time": "24h", "calls": 4096, "open": 4096 },
});

/// The most that is read of a body that is not a stream.
const MAX_BODY: usize = 16 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// What comes before `/chat/completions`, as in `https://api.deepseek.com/v1`.
    base_url: String,
    /// The model's name there.
    model: String,
    /// The name of the environment variable that holds the key. Leave it out if none is needed.
    #[schemars(regex(pattern = "^[A-Za-z_][A-Za-z0-9_]*$"))]
    api_key_env: Option<String>,
    /// How long the server may stay silent.
    #[serde(default = "five_minutes")]
    #[schemars(range(min = 1, max = u32::MAX))]
    idle_ms: u32,
}

fn five_minutes() -> u32 {
    300_000
}

async fn apply(config: Config) -> Result<()> {
    let model = config.model.clone();
    let chat = callback(async move |request, on_chunk| chat(&config, &request, on_chunk).await);
    llm_registry::register(&scope(), model, chat).await?;
    Ok(())
}

async fn chat(config: &Config, request: &Request, on_chunk: Option<Callback>) -> Result<Reply> {
    let response = http::send(http::Request {
        method: "POST".into(),
        url: endpoint(&config.base_url),
        headers: vec![("content-type".into(), "application/json".into())],
        body: Some(request::encode(request)?),
        idle_ms: config.idle_ms,
    })
    .await?;
    if !(200..300).contains(&response.status()) {
        let body = response.bytes(MAX_BODY).await.unwrap_or_default();
        fail!("{}", refusal(config, response.status(), &String::from_utf8_lossy(&body)));
    }

    let mut assembler = Assembler::default();
    // Some servers ignore `stream`.
    if response.header("content-type").is_some_and(|kind| kind.starts_with("application/json")) {
        assembler.push(
            &String::from_utf8_lossy(&response.bytes(MAX_BODY).await?),
            &mut Chunk::default(),
        )?;
        return assembler.finish();
    }
    let mut stream = EventStream::default();
    while !assembler.is_done() {
        let bytes = response.chunk().await?;
        let mut chunk = Chunk::default();
        let events =
            bytes.as_ref().map(|bytes| stream.push(bytes)).unwrap_or_else(|| stream.finish());
        let pushed = events.iter().try_for_each(|event| assembler.push(event, &mut chunk));
        if let Some(on_chunk) = on_chunk.as_ref().filter(|_| chunk != Chunk::default()) {
            on_chunk.invoke::<()>(&chunk).await?;
        }
        pushed?;
        if bytes.is_none() {
            break;
        }
    }
    assembler.finish()
}

/// A query, such as Azure's `api-version`, stays at the end.
fn endpoint(base_url: &str) -> String {
    let (base, query) = base_url.split_at(base_url.find('?').unwrap_or(base_url.len()));
    format!(
        "{}/chat/completions{query}",
        base.trim_end_matches('/').trim_end_matches("/chat/completions")
    )
}

fn refusal(config: &Config, status: u16, body: &str) -> String {
    let advice = match (status, &config.api_key_env) {
        (401 | 403, Some(variable)) => format!("\nCheck the key in {variable}."),
        (401 | 403, None) => {
            "\nName the variable that holds your key in `apiKeyEnv` or --api-key-env.".into()
        }
        (402, _) => "\nCheck your balance with the provider.".into(),
        (404, _) => "\nCheck `model`, and `baseUrl`, which usually ends in /v1.".into(),
        _ => String::new(),
    };
    format!("{} answered {status}: {}{advice}", config.base_url, reply::complaint(body))
}

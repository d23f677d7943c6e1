//! The `fetch` tool.

use cordis_sdk::{NoConfig, Result, http, json, text};

cordis_sdk::plugin!(apply, { "description": "Requests URLs", "grants": { "http": [{ "url": "*" }] } });

const MAX_BYTES: usize = 2000;

#[derive(serde::Deserialize)]
struct Arguments {
    url: String,
    method: Option<String>,
    body: Option<String>,
}

async fn apply(_: NoConfig) -> Result<()> {
    let parameters =
        json!({ "url": "string", "method": "string, optional", "body": "JSON text, optional" });
    mini_bindings::tool(
        "fetch",
        "Request a URL, and get the status and the start of the body.",
        parameters,
        fetch,
    )
    .await
}

async fn fetch(Arguments { url, method, body }: Arguments) -> Result<String> {
    let (method, body) = (method.unwrap_or_else(|| "GET".into()), body.map(Vec::from));
    let headers = vec![("content-type".into(), "application/json".into())];
    let response =
        http::send(http::Request { method, url, headers, body, idle_ms: 30_000 }).await?;
    let bytes = response.bytes(MAX_BYTES).await?;
    Ok(format!(
        "{}\n{}",
        response.status(),
        text::start(&String::from_utf8_lossy(&bytes), MAX_BYTES)
    ))
}

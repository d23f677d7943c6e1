//! The `fetch` tool. Its grant reaches public hosts only.

use cordis_sdk::{NoConfig, Result, http, tool};
use schemars::JsonSchema;
use serde::{Deserialize, de::IgnoredAny};

cordis_sdk::plugin!(apply, {
    "description": "Lets the model request public URLs",
    "grants": { "http": [{ "url": "*" }] },
    "limits": { "message": "64MiB", "calls": 4096, "open": 1024 },
});

const MAX_BYTES: usize = 1_000_000;
const IDLE_MS: u32 = 30_000;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    url: String,
    method: Option<String>,
    body: Option<String>,
}

async fn apply(_: NoConfig) -> Result<()> {
    tool("fetch", "Request an http(s) URL.", fetch).await?;
    Ok(())
}

async fn fetch(Arguments { url, method, body }: Arguments) -> Result<String> {
    let body = body.filter(|body| !body.is_empty());
    let method =
        method.unwrap_or_else(|| if body.is_some() { "POST" } else { "GET" }.into()).to_uppercase();
    let kind = |body| {
        if serde_json::from_str::<IgnoredAny>(body).is_ok() {
            "application/json"
        } else {
            "text/plain"
        }
    };
    let headers = body.iter().map(|body| ("content-type".into(), kind(body).into())).collect();
    let response = http::send(http::Request {
        method,
        url,
        headers,
        body: body.map(Vec::from),
        idle_ms: IDLE_MS,
    })
    .await?;

    let (status, bytes) = (response.status(), response.bytes(MAX_BYTES).await?);
    if bytes.contains(&0) {
        let kind = response.header("content-type").unwrap_or_else(|| "of no stated type".into());
        return Ok(format!("{status}\n[the body is not text: {kind}]"));
    }
    let text = String::from_utf8_lossy(&bytes);
    let shown = &text[..text.floor_char_boundary(MAX_BYTES)];
    let note = if shown.len() < text.len() {
        format!("\n[cut after {MAX_BYTES} bytes]")
    } else {
        String::new()
    };
    Ok(format!("{status}\n{shown}{note}"))
}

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

async fn fetch(arguments: Arguments) -> Result<String> {
    let response = http::send(request(arguments)).await?;
    let (status, bytes) = (response.status(), response.bytes(MAX_BYTES).await?);
    Ok(format!("{status}\n{}", describe(&bytes, response.header("content-type"))))
}

fn request(Arguments { url, method, body }: Arguments) -> http::Request {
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
    http::Request { method, url, headers, body: body.map(Vec::from), idle_ms: IDLE_MS }
}

/// What the model is shown of a response's body.
fn describe(bytes: &[u8], content_type: Option<String>) -> String {
    if bytes.contains(&0) {
        let kind = content_type.unwrap_or_else(|| "of no stated type".into());
        return format!("[the body is not text: {kind}]");
    }
    let text = String::from_utf8_lossy(bytes);
    let shown = &text[..text.floor_char_boundary(MAX_BYTES)];
    let note = if shown.len() < text.len() {
        format!("\n[cut after {MAX_BYTES} bytes]")
    } else {
        String::new()
    };
    format!("{shown}{note}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_body_decides_the_default_method_and_the_content_type() {
        let sent = |method: Option<&str>, body: Option<&str>| {
            let (method, body) = (method.map(String::from), body.map(String::from));
            let request = request(Arguments { url: String::new(), method, body });
            let headers = request.headers.iter().map(|(name, value)| format!(" {name}: {value}"));
            request.method + &headers.collect::<String>()
        };
        assert_eq!(sent(None, None), "GET");
        assert_eq!(sent(None, Some("")), "GET");
        assert_eq!(sent(None, Some("{}")), "POST content-type: application/json");
        assert_eq!(sent(Some("put"), Some("{")), "PUT content-type: text/plain");
    }

    #[test]
    fn a_body_with_a_zero_byte_is_named_and_not_shown() {
        assert_eq!(describe(b"a\0", Some("image/png".into())), "[the body is not text: image/png]");
        assert_eq!(describe(b"a\0", None), "[the body is not text: of no stated type]");
        assert_eq!(describe(b"caf\xe9", None), "caf\u{fffd}");
    }

    #[test]
    fn a_body_over_the_limit_is_cut_between_characters() {
        let start = "x".repeat(MAX_BYTES - 1);
        let end = |end| describe(format!("{start}{end}").as_bytes(), None).split_off(start.len());
        assert_eq!(end("e"), "e");
        assert_eq!(end("é"), "\n[cut after 1000000 bytes]");
    }
}

//! The `fetch` tool. Its grant reaches public hosts only.

mod charset;
mod compression;
mod grid;
mod markdown;
mod table;

use cordis_sdk::{NoConfig, Result, http, text, tool};
use schemars::JsonSchema;
use serde::{Deserialize, de::IgnoredAny};

cordis_sdk::plugin!(apply, {
    "description": "Lets the model request public URLs",
    "grants": { "http": [{ "url": "*" }] },
    "limits": { "memory": "1GiB", "cpu": "1m", "message": "64MiB", "calls": 4096, "open": 1024 },
});

/// The most text that is returned.
const MAX_BYTES: usize = 1_000_000;
/// The most that is read of a body, both before and after it is decompressed. It is more than is
/// returned, because a page shrinks when it becomes Markdown.
const MAX_BODY: usize = 5_000_000;
const IDLE_MS: u32 = 30_000;

const DESCRIPTION: &str = "Request a public http(s) URL, following redirects. Gives the status code and up to 1 MB \
    of text, with HTML as Markdown. It runs no scripts, shows no binary content, and gives up after 30 s of silence.";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    url: String,
    /// Default GET, or POST with a body.
    method: Option<String>,
    /// Sent as application/json if it is JSON, or else as text/plain.
    body: Option<String>,
    /// Give HTML as its source. Default false.
    raw: Option<bool>,
}

async fn apply(_: NoConfig) -> Result<()> {
    tool("fetch", DESCRIPTION, fetch).await?;
    Ok(())
}

async fn fetch(arguments: Arguments) -> Result<String> {
    let is_raw = arguments.raw == Some(true);
    let response = http::send(request(arguments)).await?;
    let header = |name| response.header(name).unwrap_or_default().to_lowercase();
    let bytes = response.bytes(MAX_BODY).await?;
    let shown = match compression::decompress(bytes, &header("content-encoding"), MAX_BODY) {
        Ok((bytes, is_whole)) => describe(&bytes, is_whole, &header("content-type"), is_raw),
        Err(error) => format!("[the body cannot be read: {}]", error.message()),
    };
    Ok(format!("{}\n{shown}", response.status()))
}

fn request(Arguments { url, method, body, .. }: Arguments) -> http::Request {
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
fn describe(bytes: &[u8], is_whole: bool, content_type: &str, is_raw: bool) -> String {
    let is_html = is_html(bytes, content_type);
    let Some(mut body) = charset::decode(bytes, content_type, is_html) else {
        let kind = if content_type.is_empty() { "of no stated type" } else { content_type };
        return format!("[the body is not text: {kind}]");
    };
    if is_html && !is_raw && !body.is_empty() {
        body = match markdown::convert(&body) {
            Some(page) if page.trim().is_empty() => {
                "[the page has no text. `raw` gives its source]".into()
            }
            Some(page) => page,
            None => format!(
                "[the page is nested too deeply for Markdown, so this is its source]\n{body}"
            ),
        };
    }
    match text::start(&body, MAX_BYTES) {
        shown if shown.len() < body.len() => format!("{shown}\n[cut after {MAX_BYTES} bytes]"),
        _ if !is_whole => {
            format!("{body}\n[cut: only the first {} bytes of the body were read]", bytes.len())
        }
        _ => body,
    }
}

/// Goes by the stated type, or by the first tag if no type is stated.
fn is_html(bytes: &[u8], content_type: &str) -> bool {
    let starts_with = |tag: &[u8]| {
        bytes
            .trim_ascii_start()
            .get(..tag.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(tag))
    };
    match content_type.split(';').next().unwrap_or_default().trim() {
        "" => starts_with(b"<!doctype html") || starts_with(b"<html"),
        kind => kind == "text/html" || kind == "application/xhtml+xml",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_body_decides_the_default_method_and_the_content_type() {
        let sent = |method: Option<&str>, body: Option<&str>| {
            let (method, body) = (method.map(String::from), body.map(String::from));
            let request = request(Arguments { url: String::new(), method, body, raw: None });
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
        assert_eq!(describe(b"a\0", true, "image/png", false), "[the body is not text: image/png]");
        assert_eq!(describe(b"a\0", true, "", false), "[the body is not text: of no stated type]");
        assert_eq!(describe(b"un caf\xe9 noir", true, "", false), "un café noir");
    }

    #[test]
    fn a_body_over_the_limit_is_cut_between_characters() {
        let start = "x".repeat(MAX_BYTES - 1);
        let end = |end| {
            describe(format!("{start}{end}").as_bytes(), true, "", false).split_off(start.len())
        };
        assert_eq!(end("e"), "e");
        assert_eq!(end("é"), "\n[cut after 1000000 bytes]");
    }
}

//! The `llm` service: one request to an OpenAI-compatible endpoint. The host adds the key.

#![allow(unsafe_code, reason = "the generated exports")]

use std::cell::RefCell;

use cordis_sdk::{Result, Value, fail, http, json, text};
use exports::mini::harness::llm::{Guest, Message};
use schemars::JsonSchema;
use serde::Deserialize;

mini_bindings::provide!("mini:harness/provides-llm", Llm);
cordis_sdk::plugin!(apply, { "description": "Asks a model" });

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    base_url: String,
    model: String,
}

thread_local! {
    static CONFIG: RefCell<Config> = RefCell::default();
}

async fn apply(config: Config) -> Result<()> {
    CONFIG.set(config);
    Ok(())
}

struct Llm;

impl Guest for Llm {
    async fn chat(messages: Vec<Message>) -> Result<String> {
        let Config { base_url, model } = CONFIG.with_borrow(Config::clone);
        let messages: Value =
            messages.iter().map(|m| json!({ "role": m.role, "content": m.content })).collect();
        let response = http::send(http::Request {
            method: "POST".into(),
            url: format!("{}/chat/completions", base_url.trim_end_matches('/')),
            headers: vec![("content-type".into(), "application/json".into())],
            body: Some(json!({ "model": model, "messages": messages }).to_string().into()),
            idle_ms: 300_000,
        })
        .await?;
        let body = String::from_utf8_lossy(&response.bytes(1 << 20).await?).into_owned();
        let reply: Value = serde_json::from_str(&body).unwrap_or_default();
        match reply["choices"][0]["message"]["content"].as_str() {
            Some(content) => Ok(content.into()),
            None => fail!("{base_url} answered {}: {}", response.status(), text::start(&body, 600)),
        }
    }
}

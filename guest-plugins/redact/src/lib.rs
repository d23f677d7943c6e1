//! A policy that masks secrets in tool results, before the log and the model get them.

mod secrets;

use cordis_sdk::{
    Result, env,
    events::{self, Listen},
    fail,
    harness::{Decision, PostExecute, PreExecute},
};
use regex_lite::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

cordis_sdk::plugin!(apply, {
    "description": "Masks secrets in tool results",
    "grants": { "guard": ["tools/pre-execute", "tools/post-execute"], "env": "$config.env" },
    "limits": { "memory": "1GiB", "message": "128MiB", "cpu": "1m", "calls": 4096 },
});

/// It is put together here so that this file can itself be edited.
const MASK: &str = concat!("[secret ", "redacted]");

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// Regular expressions for more secrets.
    #[serde(default)]
    patterns: Vec<String>,
    /// Environment variables whose values are secret.
    #[serde(default)]
    env: Vec<String>,
}

async fn apply(config: Config) -> Result<()> {
    let mut patterns = Vec::new();
    for pattern in &config.patterns {
        match Regex::new(pattern) {
            Ok(regex) => patterns.push(regex),
            Err(error) => fail!("`{pattern}` is not a regular expression: {error}"),
        }
    }
    let mut values = Vec::new();
    for name in &config.env {
        values.extend(env::get(name)?.filter(|value| !value.trim().is_empty()));
    }
    // Early, so that other listeners do not see the secrets either.
    let early = Listen { priority: 1000, ..Listen::default() };
    early.intercept(async move |mut result: PostExecute, next| {
        let text = &result.content;
        let mut found = secrets::find(text);
        found
            .extend(patterns.iter().flat_map(|regex| regex.find_iter(text)).map(|hit| hit.range()));
        let exact = values.iter().flat_map(|value| text.match_indices(value.trim()));
        found.extend(exact.map(|(at, value)| at..at + value.len()));
        found.retain(|range| !range.is_empty());
        if !found.is_empty() {
            result.content = masked(text, found);
        }
        next.run(&result).await
    })?;
    // A model that rewrites a file from what it saw would put the mask in the secret's place.
    events::intercept(async |event: PreExecute, next| {
        let mut written = ["content", "old_string", "new_string", "command"].into_iter();
        if written
            .any(|key| event.call.arguments[key].as_str().is_some_and(|text| text.contains(MASK)))
        {
            let reason = format!(
                "{MASK} stands for a secret that you were not shown. Use `edit` on the text around it, or ask the user"
            );
            return Ok(Decision::Deny { reason });
        }
        next.run(&event).await
    })?;
    Ok(())
}

fn masked(text: &str, mut secrets: Vec<std::ops::Range<usize>>) -> String {
    secrets.sort_by_key(|range| range.start);
    let (mut masked, mut done) = (String::with_capacity(text.len()), 0);
    for secret in secrets {
        if secret.start >= done {
            masked.extend([&text[done..secret.start], MASK]);
        }
        done = done.max(secret.end);
    }
    masked + &text[done..]
}

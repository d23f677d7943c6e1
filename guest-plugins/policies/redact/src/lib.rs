//! A policy that keeps secrets from the model and the log. It asks before a file that holds secrets
//! is read, and masks secrets in all other text.

mod known;
mod masker;
mod reads;
mod seen;

use std::rc::Rc;

use cordis_sdk::{
    Result, Value,
    events::{self, Listen, priority},
    fs,
    harness::{Decision, PostExecute, PreAppend, PreExecute},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::to_raw_value;

use self::{
    masker::{MASK, Masker},
    reads::ApprovedReads,
};

cordis_sdk::plugin!(apply, {
    "description": "Keeps secrets from the model and the log",
    "grants": {
        "guard": ["tools/pre-execute", "tools/post-execute", "approval/warning", "session/pre-append"],
        "fs": [{ "path": "$workspace", "hideSecrets": true }, { "path": "$home/private-values", "access": "write" }],
        "env": "$config.env",
    },
    "limits": { "memory": "1GiB", "message": "128MiB", "cpu": "1m", "time": "10m", "calls": 4096 },
});

/// The fields of the log's own events that hold free text. The others hold ids, names and a plugin's
/// state, which must come back unchanged.
const TEXT_FIELDS: [&str; 7] =
    ["content", "system", "description", "message", "error", "text", "note"];
const OWN_EVENTS: [&str; 6] = ["user/", "request/", "turn/", "compaction/", "session/", "todo/"];
/// The arguments through which the built-in tools write. Each item of `edits` has them too.
const WRITTEN: [&str; 4] = ["content", "old_string", "new_string", "command"];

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

async fn apply(Config { patterns, env }: Config) -> Result<()> {
    // Fail at start-up if the `fs` grant is missing. Otherwise the plugin would find no secret
    // files and still appear to work.
    fs::resolve(".".into()).await?;
    let (masker, reads) = (Rc::new(Masker::new(&patterns, &env)?), ApprovedReads::new()?);
    let (results, failures, approved) = (masker.clone(), masker.clone(), reads.clone());
    let early = Listen { priority: priority::REDACTION, ..Listen::default() };
    early.intercept(async move |mut result: PostExecute, next| {
        if approved.take(&result.call) {
            return next.pass(result).await;
        }
        // Mask before the other listeners run, so that they do not see the secrets. Mask again
        // afterwards, because they may have added text.
        results.mask(vec![&mut result.content]).await?;
        let masked = result.content.clone();
        let mut result = next.pass(result).await?;
        if result.content != masked {
            results.mask(vec![&mut result.content]).await?;
        }
        Ok(result)
    })?;
    let first = Listen { priority: priority::FIRST, ..Listen::default() };
    first.intercept(async move |event: PreAppend, next| {
        let mut event = next.pass(event).await?;
        let (mut data, mut texts) = (serde_json::from_str::<Value>(event.data.get())?, Vec::new());
        collect_texts(
            &mut data,
            !OWN_EVENTS.iter().any(|own| event.kind.starts_with(own)),
            &mut texts,
        );
        if masker.mask(texts).await? {
            event.data = to_raw_value(&data)?;
        }
        Ok(event)
    })?;
    events::intercept(async move |event: PreExecute, next| {
        // Deny writes that contain the mask. A model that rewrites a file from masked output would
        // otherwise overwrite the real secret with the mask.
        let arguments = &event.call.arguments;
        let parts = arguments["edits"].as_array().into_iter().flatten().chain([arguments]);
        let written = parts.flat_map(|part| WRITTEN.map(|key| part[key].as_str()));
        if written.flatten().any(|text| text.contains(MASK)) {
            let reason = format!(
                "{MASK} stands for a secret that you were not shown. Use `edit` on the text around it, or ask the user"
            );
            return Ok(Decision::Deny { reason });
        }
        // A call that fails here never reaches `tools/post-execute`, and the reason may quote a file.
        let mut decision = reads.guard(event, next).await?;
        if let Decision::Fail { reason } = &mut decision {
            failures.mask(vec![reason]).await?;
        }
        Ok(decision)
    })?;
    Ok(())
}

/// Adds to `texts` each string in `value` that is in one of the [`TEXT_FIELDS`]. If `all` is set,
/// adds every string.
fn collect_texts<'a>(value: &'a mut Value, all: bool, texts: &mut Vec<&'a mut String>) {
    match value {
        Value::String(text) if all => texts.push(text),
        Value::Array(items) => items.iter_mut().for_each(|item| collect_texts(item, all, texts)),
        Value::Object(fields) => {
            for (key, field) in fields {
                let is_text = field.is_string() && TEXT_FIELDS.contains(&key.as_str());
                collect_texts(field, all || is_text, texts);
            }
        }
        _ => {}
    }
}

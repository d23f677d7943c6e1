//! Retries a request after a transient failure, and then falls back to the next configured model.

use std::rc::Rc;

use cordis_sdk::{
    Result,
    events::{self, Listen, priority},
    harness::{AgentRequest, Fault, Model, PerConversation, RequestError, Retry, llm},
    log, random,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

cordis_sdk::plugin!(apply, {
    "description": "Retries failed requests, and falls back to other models",
    "skippable": true,
    "grants": { "use": ["cordis:harness/llm"], "guard": ["agent/request-error", "agent/request"], "listen": ["session/closed"] },
    "limits": { "message": "128MiB", "calls": 4096 },
});

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// How often one model is asked again.
    max_retries: u8,
    /// The first wait. Each is twice the one before.
    delay_ms: u64,
    /// A server that asks for a longer wait is given up on.
    max_delay_ms: u64,
    /// The entries or models to try next, in order. The conversation goes to no other.
    fallback: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self { max_retries: 5, delay_ms: 500, max_delay_ms: 120_000, fallback: Vec::new() }
    }
}

/// The retry state of a conversation's current turn. Each turn starts again with the first model.
#[derive(Default)]
struct Progress {
    turn: u32,
    retries: u8,
    /// The providers that have been given up on.
    failed: Vec<String>,
    fallback: Option<Model>,
}

async fn apply(config: Config) -> Result<()> {
    let (config, progress) = (Rc::new(config), PerConversation::<Progress>::new()?);
    if !config.fallback.is_empty() {
        let progress = progress.clone();
        let early = Listen { priority: priority::POLICY, ..Listen::default() };
        early.intercept(async move |mut request: AgentRequest, next| {
            let model =
                progress.with(|now| now.fallback.clone().filter(|_| now.turn == request.turn));
            if let Some(Model { provider, name, .. }) = model {
                (request.header.provider, request.header.model) = (provider, name);
            }
            next.run(&request).await
        })?;
    }
    events::answer(async move |failed: RequestError| {
        if failed.error.code != Fault::Transient {
            return Ok(None);
        }
        let models = llm::models().await?;
        Ok(progress.with(|progress| config.decide(&failed, progress, &models)))
    })?;
    Ok(())
}

impl Config {
    fn decide(
        &self,
        failed: &RequestError,
        progress: &mut Progress,
        models: &[Model],
    ) -> Option<Retry> {
        if progress.turn != failed.turn {
            *progress = Progress { turn: failed.turn, ..Progress::default() };
        }
        if failed.earlier.is_empty() {
            progress.retries = 0;
        }
        let asked = failed.error.retry_after_ms.unwrap_or(0);
        if progress.retries < self.max_retries && asked <= self.max_delay_ms {
            let full = self.delay_ms.saturating_mul(2u64.saturating_pow(progress.retries.into()));
            let full = full.min(self.max_delay_ms);
            // Shorten the delay at random by up to a quarter, so that conversations that failed
            // together do not all retry at the same moment.
            let delay_ms = asked.max(full - random::bits() % (full / 4 + 1));
            progress.retries += 1;
            let (seconds, tenths) = (delay_ms / 1000, delay_ms % 1000 / 100);
            let note = format!(
                "retrying in {seconds}.{tenths} s ({} of {})",
                progress.retries, self.max_retries
            );
            return Some(Retry { delay_ms, note });
        }
        progress.failed.push(failed.provider.clone());
        let next = self.fallback.iter().find_map(|name| {
            let mut named = models
                .iter()
                .filter(|model| model.provider == *name || model.name == *name)
                .peekable();
            if named.peek().is_none() {
                log!(Warn, "`fallback` names `{name}`, which is no running entry or model");
            }
            named.find(|model| !progress.failed.contains(&model.provider))
        })?;
        (progress.retries, progress.fallback) = (0, Some(next.clone()));
        Some(Retry {
            delay_ms: 0,
            note: format!("falling back to {} ({})", next.name, next.provider),
        })
    }
}

//! Provides a service of its own. `examples/counter/` has the WIT and a config.

#![allow(unsafe_code, reason = "the generated exports")]

use std::cell::Cell;

use cordis_sdk::{
    Result, context,
    events::{self, Event},
    fail, lifecycle, on_config,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

wit_bindgen::generate!({
    path: ["../../../wit/kernel", "../../counter/wit"],
    world: "example:counter/provider",
    with: { "cordis:kernel/types@0.1.0": cordis_sdk::kernel::types },
});
export!(Counter);
cordis_sdk::plugin!(apply, { "description": "Keeps a total", "grants": { "dispatch": [Changed::NAME] } });

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The highest total.
    limit: Option<u64>,
}

#[derive(Deserialize)]
struct Intercept {
    times: u64,
}

#[derive(Serialize, Deserialize)]
struct Changed {
    total: u64,
}

impl Event for Changed {
    const NAME: &str = "counter/changed";
    type Answer = ();
}

thread_local! {
    static LIMIT: Cell<u64> = const { Cell::new(0) };
}

async fn apply(config: Config) -> Result<()> {
    on_config(configure)?;
    configure(config).await
}

async fn configure(config: Config) -> Result<()> {
    LIMIT.set(config.limit.unwrap_or(u64::MAX));
    Ok(())
}

struct Counter;

impl exports::example::counter::counter::Guest for Counter {
    async fn add(amount: u32) -> Result<u64> {
        // The innermost layer is the last.
        let layer = context::intercept("example:counter/counter").pop();
        let times = layer
            .map(|layer| serde_json::from_str(&layer))
            .transpose()?
            .map_or(1, |Intercept { times }| times);
        let before: u64 = lifecycle::kept().and_then(|total| total.parse().ok()).unwrap_or(0);
        let total = before.saturating_add(times.saturating_mul(amount.into()));
        if total > LIMIT.get() {
            fail!("the total would pass {}", LIMIT.get());
        }
        lifecycle::keep(&total.to_string());
        events::emit(&Changed { total }).await?;
        Ok(total)
    }
}

//! A prompt section from the config, such as a preset's.

use cordis_sdk::{Result, harness::prompt, scope};
use schemars::JsonSchema;
use serde::Deserialize;

cordis_sdk::plugin!(apply, {
    "description": "Adds its text to the system prompt",
    "grants": { "use": ["cordis:harness/prompt"] },
});

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// What the model is told.
    text: String,
    /// Its place among the sections. The persona has 0.
    #[serde(default = "after_the_persona")]
    order: i32,
}

fn after_the_persona() -> i32 {
    50
}

async fn apply(Config { text, order }: Config) -> Result<()> {
    prompt::section(&scope(), scope().id(), order, text, None).await.map(drop)
}

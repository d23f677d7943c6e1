//! Uses the `counter` service, and so runs only while something provides it.

use cordis_sdk::{Result, every, log};
use example::counter::counter;
use schemars::JsonSchema;
use serde::Deserialize;

wit_bindgen::generate!({
    path: ["../../../wit/kernel", "../../counter/wit"],
    world: "example:counter/consumer",
    with: { "cordis:kernel/types@0.1.0": cordis_sdk::kernel::types },
});
cordis_sdk::plugin!(apply, { "description": "Counts the time" });

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    every_ms: u64,
}

async fn apply(config: Config) -> Result<()> {
    every(config.every_ms, tick)?;
    tick().await
}

async fn tick() -> Result<()> {
    log!(Info, "the total is {}", counter::add(1).await?);
    Ok(())
}

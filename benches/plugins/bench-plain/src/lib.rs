//! Depends on nothing, and has one cleanup. With `hop`, it adds one to what a waterfall returns.

use cordis_sdk::{Callback, Error, Result, callback, defer, events::Listen};
use schemars::JsonSchema;
use serde::Deserialize;

cordis_sdk::plugin!(apply, {});

#[derive(Deserialize, JsonSchema)]
struct Config {
    hop: Option<bool>,
}

async fn apply(Config { hop }: Config) -> Result<()> {
    defer("cleanup", async || Ok(()))?;
    if hop == Some(true) {
        let add = async |payload: u32, next: Option<Callback>| {
            Ok(1 + next.ok_or(Error::Cancelled)?.invoke::<u32>(&payload).await?)
        };
        Listen::default().named("bench/flow", callback(add))?;
    }
    Ok(())
}

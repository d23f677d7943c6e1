//! Depends on the provider, and has one cleanup. With `driver`, it also does work on request, and
//! checks each result.

#![allow(unsafe_code, reason = "the generated imports")]

use bench::echo::echo;
use cordis_sdk::{Result, callback, defer, events::Listen, fail, kernel::events};
use schemars::JsonSchema;
use serde::Deserialize;

wit_bindgen::generate!({ path: "../../wit", world: "consumer" });
cordis_sdk::plugin!(apply, {});

#[derive(Deserialize, JsonSchema)]
struct Config {
    driver: Option<bool>,
}

async fn apply(Config { driver }: Config) -> Result<()> {
    defer("cleanup", async || Ok(()))?;
    if driver == Some(true) {
        Listen::default().named("bench/run", callback(async |order, _| run(order).await))?;
    }
    Ok(())
}

/// Returns how often it did the work.
async fn run((work, size, times): (String, usize, u32)) -> Result<u32> {
    let text = "x".repeat(if work == "compute" { 0 } else { size });
    for _ in 0..times {
        let is_right = match &*work {
            "func" => echo::small(&text).len() == size,
            "async" => echo::small_async(text.clone()).await.len() == size,
            "compute" => (0..size as u64).map(std::hint::black_box).sum::<u64>() > 0,
            "bytes" => echo::bytes(text.as_bytes()).len() == size,
            _ => {
                events::waterfall("bench/flow".into(), "0".into(), None, false).await?
                    == size.to_string()
            }
        };
        if !is_right {
            fail!("`{work}` gave a wrong result");
        }
    }
    Ok(times)
}

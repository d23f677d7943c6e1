//! Plugins in a program of your own, with `cordis-host` as its only part of this project. It links no
//! agent, terminal, web server or built-in plugin.
//!
//! ./x plugins && cargo run --package cordis-host --example host-only -- target/plugins/counter.wasm

use std::io::Write;

use anyhow::Context;
use cordis_host::{Runtime, Val};
use serde_json::json;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let file = std::env::args().nth(1).context("name the file counter.wasm")?;
    let runtime = Runtime::start(None).await?;
    let grants = json!({ "dispatch": ["counter/changed"] });
    runtime.mount(json!({ "id": "counter", "name": file, "grants": grants })).await?;
    let total = runtime.call("example:counter/counter", "add", vec![Val::U32(2)]).await?;
    writeln!(std::io::stdout(), "{total:?}")?;
    runtime.shutdown().await;
    Ok(())
}

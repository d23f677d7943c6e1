//! The runtime inside another program. Run `./x plugins`, and then `cargo run --example embed`.

#![allow(clippy::print_stdout, reason = "it shows what happens")]

use runtime::{
    Runtime,
    kernel::{self, Call},
};
use serde_json::json;

use self::counter::Provider;

// This generates the module `counter`.
runtime::bindgen!("../wit/kernel", "../examples/counter/wit");

struct Constant;

impl Provider for Constant {
    async fn add(&self, _: &Call, amount: u32) -> kernel::Result<u64> {
        println!("the plugin passed {amount}");
        Ok(42)
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let folder = std::env::args().nth(1).unwrap_or_else(|| "target/plugins".into());
    let runtime = Runtime::start(None).await?;
    runtime.listen("printer", "counter/changed", |event| println!("heard {event}")).await?;

    // A sandboxed provider, called from here.
    let grants = json!({ "dispatch": ["counter/changed"] });
    runtime
        .mount(
            json!({ "id": "counter", "name": format!("{folder}/counter.wasm"), "grants": grants }),
        )
        .await?;
    let total = counter::add(&runtime.caller(), 5).await?;
    runtime.unmount("counter").await?;
    println!("the plugin returned {total}");

    // A native provider, called from a sandbox.
    runtime.provide("native", Constant.into_service()).await?;
    let (name, grants) = (format!("{folder}/ticker.wasm"), json!({ "use": [counter::NAME] }));
    runtime.mount(json!({ "id": "ticker", "name": name, "config": { "everyMs": 60_000 }, "grants": grants })).await?;

    for node in runtime.graph() {
        println!("{} is {}", node.status.id, node.status.state);
    }
    runtime.shutdown().await;
    Ok(())
}

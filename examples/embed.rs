//! The runtime inside another program. Run `./x plugins`, and then `cargo run --example embed`.

#![allow(clippy::print_stdout, reason = "it shows what happens")]

use runtime::{Runtime, Service, Val};
use serde_json::json;

const COUNTER: &str = "example:counter/counter";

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
    let total = runtime.call(COUNTER, "add", vec![Val::U32(5)]).await?;
    runtime.unmount("counter").await?;
    println!("the plugin returned {total:?}");

    // A native provider, called from a sandbox.
    let add = async |arguments| {
        println!("the plugin passed {arguments:?}");
        Ok(Some(Val::Result(Ok(Some(Box::new(Val::U64(42)))))))
    };
    runtime
        .provide("native", Service::new("example:counter/counter@1.0.0").function("add", add))
        .await?;
    let (name, grants) = (format!("{folder}/ticker.wasm"), json!({ "use": [COUNTER] }));
    runtime.mount(json!({ "id": "ticker", "name": name, "config": { "everyMs": 60_000 }, "grants": grants })).await?;

    for node in runtime.graph() {
        println!("{} is {}", node.status.id, node.status.state);
    }
    runtime.shutdown().await;
    Ok(())
}

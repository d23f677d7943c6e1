//! The JavaScript engine. Each script is an instance of this plugin, with its own store, grants and
//! limits. The engine has no extra privileges: everything it does for a script is subject to that
//! script's grants and limits.
//!
//! `js/` holds the API that a script sees. That code sends requests to the Rust side for whatever
//! JavaScript cannot do itself.

#![allow(unsafe_code, reason = "the generated exports, and the clock that QuickJS links to")]

mod effects;
mod engine;
mod later;
mod now;
mod task;
mod url;

use cordis_sdk::{
    Callback, Result, Value, bindings::exports::cordis::kernel::plugin::Guest, clock, json, plugin,
};

struct Script;

cordis_sdk::bindings::export_plugin!(Script);

impl Guest for Script {
    fn manifest() -> String {
        engine::manifest().unwrap_or_else(|error| json!({ "error": error.message() }).to_string())
    }

    async fn apply(config: String) -> Result<()> {
        let apply = async |config: Value| {
            task::run(None, |task| engine::apply(task, config.to_string())).await.map(drop)
        };
        plugin::apply(apply, config).await
    }

    async fn handle(handler: u32, input: String, next: Option<Callback>) -> Result<String> {
        plugin::handle(handler, input, next).await
    }
}

#[unsafe(no_mangle)]
extern "C" fn __rquickjs_host_now_us() -> f64 {
    clock::now() as f64 * 1000.
}

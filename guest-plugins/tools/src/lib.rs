//! The tool registry, and the pipeline that every call goes through.

mod pipeline;
mod registry;

use std::cell::Cell;

use cordis_sdk::{
    Callback, Effect, Result, Scope,
    harness::{Tool, ToolCall, ToolResult},
    provide,
};
use schemars::JsonSchema;
use serde::Deserialize;

cordis_sdk::plugin!(apply, {
    "description": "The tool registry and its pipeline",
    "open": ["cordis:harness/tool-registry"],
    "grants": {
        "provide": ["cordis:harness/tool-registry", "cordis:harness/tools"],
        "dispatch": ["tools/pre-execute", "tools/post-execute"],
    },
    "limits": { "memory": "2GiB", "message": "128MiB", "calls": 4096, "handles": 1000000 },
});
provide!(tool_registry, Tools);
provide!(tools, Tools);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// A longer result is cut, and says so.
    #[serde(default = "fifty_kilobytes")]
    #[schemars(range(max = u32::MAX))]
    max_result_bytes: usize,
}

fn fifty_kilobytes() -> usize {
    50_000
}

thread_local! {
    static MAX_RESULT: Cell<usize> = const { Cell::new(0) };
}

async fn apply(config: Config) -> Result<()> {
    MAX_RESULT.set(config.max_result_bytes);
    Ok(())
}

struct Tools;

impl provide::tool_registry::Guest for Tools {
    async fn register(owner: &Scope, tool: Tool, body: Callback) -> Result<Effect> {
        registry::register(owner, tool, body)
    }
}

impl provide::tools::Guest for Tools {
    async fn schemas() -> Result<Vec<Tool>> {
        Ok(registry::usable().into_values().map(|registered| registered.tool.clone()).collect())
    }

    async fn execute(call: ToolCall) -> Result<ToolResult> {
        let mut result = pipeline::execute(call).await;
        let (length, limit) = (result.content.len(), MAX_RESULT.get());
        if length > limit {
            result.content.truncate(result.content.floor_char_boundary(limit));
            result.content += &format!("\n[cut to {limit} of {length} bytes (maxResultBytes)]");
        }
        Ok(result)
    }
}

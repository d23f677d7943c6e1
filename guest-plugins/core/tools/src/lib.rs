//! The tool registry, and the pipeline that every call goes through.

mod coerce;
mod pipeline;
mod registry;

use std::cell::Cell;

use cordis_sdk::{
    Callback, Effect, Result, Scope, events,
    harness::{CheckedCall, Finished, Tool, ToolCall, ToolOwners, ToolResult},
    provide, text,
};
use schemars::JsonSchema;
use serde::Deserialize;

cordis_sdk::plugin!(apply, {
    "description": "The tool registry and its pipeline",
    "open": ["cordis:harness/tool-registry"],
    "grants": {
        "provide": ["cordis:harness/tool-registry", "cordis:harness/tools"],
        "dispatch": ["tools/*"],
        "guard": ["agent/tool-owners"],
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
    events::answer(async |ToolOwners {}| {
        let tools = registry::usable().into_iter();
        Ok(Some(tools.map(|(name, registered)| (name, registered.owner.clone())).collect()))
    })?;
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
        registry::gather(None).await;
        Ok(registry::usable().into_values().map(|registered| registered.tool.clone()).collect())
    }

    async fn execute(call: ToolCall, pace: Option<Callback>) -> Result<ToolResult> {
        let ToolResult { mut content, is_error } = pipeline::execute(&call, pace).await;
        if let Some((head, tail)) = text::ends(&content, MAX_RESULT.get()) {
            let cut = content.len() - head.len() - tail.len();
            content = format!("{head}\n[{cut} bytes left out (maxResultBytes)]\n{tail}");
        }
        let ToolCall { id, name, arguments } = call;
        let arguments = serde_json::from_str(&arguments).unwrap_or_else(|_| arguments.into());
        let finished = Finished { call: CheckedCall { id, name, arguments }, content, is_error };
        // Ignore errors: a failing listener must not fail the tool call.
        let _ = events::emit(&finished).await;
        Ok(ToolResult { content: finished.content, is_error })
    }
}

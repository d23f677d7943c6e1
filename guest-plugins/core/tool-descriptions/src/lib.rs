//! Replaces what the model is told about tools. The tools themselves do not change, and each call
//! is still checked against the tool's own schema.

use std::collections::BTreeMap;

use cordis_sdk::{
    Result,
    events::{Listen, priority},
    harness::AgentRequest,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, value::to_raw_value};

cordis_sdk::plugin!(apply, {
    "description": "Replaces the descriptions of tools",
    "grants": { "guard": ["agent/request"] },
    "limits": { "memory": "1GiB", "message": "128MiB", "calls": 4096 },
});

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The replacements, by tool name. A name that no offered tool has is ignored.
    tools: BTreeMap<String, Replacement>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Replacement {
    /// What the model is told that the tool does.
    description: Option<String>,
    /// The JSON Schema that the model is shown. It should allow only what the tool accepts.
    parameters: Option<Map<String, Value>>,
}

async fn apply(Config { tools }: Config) -> Result<()> {
    // Listen first, so that compaction measures the request as it will be sent.
    let first = Listen { priority: priority::FIRST, ..Listen::default() };
    first.intercept(async move |mut request: AgentRequest, next| {
        for tool in &mut request.header.tools {
            let Some(replacement) = tools.get(&tool.name) else { continue };
            if let Some(description) = &replacement.description {
                tool.description.clone_from(description);
            }
            if let Some(parameters) = &replacement.parameters {
                tool.parameters = to_raw_value(parameters)?;
            }
        }
        next.run(&request).await
    })?;
    Ok(())
}

//! The `tools` service. It has no tool of its own.

#![allow(unsafe_code, reason = "the generated exports")]

use cordis_sdk::{Callback, Effect, NoConfig, Registry, Result, Scope, fail};

mini_bindings::provide!("mini:harness/provides-tools", Tools, "cordis:kernel/effects@0.1.0": cordis_sdk::kernel::effects);
cordis_sdk::plugin!(apply, { "description": "A registry of tools" });

struct Tool {
    name: String,
    line: String,
    body: Callback,
}

thread_local! {
    static TOOLS: Registry<Tool> = Registry::default();
}

async fn apply(_: NoConfig) -> Result<()> {
    Ok(())
}

struct Tools;

impl exports::mini::harness::tools::Guest for Tools {
    async fn register(
        owner: &Scope,
        name: String,
        description: String,
        parameters: String,
        body: Callback,
    ) -> Result<Effect> {
        let (label, line) =
            (format!("tool {name}"), format!("- {name}: {description} Parameters: {parameters}"));
        TOOLS.with(|tools| tools.add(owner, &label, None, Tool { name, line, body }))
    }

    async fn describe() -> Result<String> {
        let mut lines: Vec<_> =
            TOOLS.with(Registry::items).iter().map(|tool| tool.line.clone()).collect();
        lines.sort();
        Ok(lines.join("\n"))
    }

    async fn execute(name: String, arguments: String) -> Result<String> {
        let Some(tool) = TOOLS.with(Registry::items).into_iter().find(|tool| tool.name == name)
        else {
            fail!("there is no tool `{name}`");
        };
        Ok(serde_json::from_str(&tool.body.call(arguments, None).await?)?)
    }
}

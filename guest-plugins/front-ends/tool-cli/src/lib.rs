//! The front end of `runtime tool`: it lists the tools or calls one, with no model.

use cordis_sdk::{
    Result, fail,
    harness::{Tool, ToolCall, ToolResult, tools},
    terminal::{self, Channel, Style},
};
use schemars::JsonSchema;
use serde::Deserialize;

cordis_sdk::plugin!(apply, {
    "description": "Lists or calls tools from the command line",
    "skippable": true,
    "grants": { "terminal": true, "use": ["cordis:harness/tools"], "guard": ["approval/request", "user/question"] },
    "limits": { "memory": "1GiB", "message": "128MiB" },
});

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The tool to call. Without one, the tools are listed.
    name: Option<String>,
    /// Its arguments, as JSON text.
    arguments: Option<String>,
    /// Approve the call without asking.
    yes: Option<bool>,
}

async fn apply(config: Config) -> Result<()> {
    front_end::answer_on_terminal(config.yes == Some(true))?;
    front_end::once(async {
        let text = run(config).await?;
        terminal::write(
            Channel::Stdout,
            Style::Plain,
            &format!("{}\n", text.trim_end_matches('\n')),
        )
    });
    Ok(())
}

async fn run(Config { name, arguments, .. }: Config) -> Result<String> {
    let Some(name) = name else {
        let line = |Tool { name, description, parameters, .. }| {
            format!("{name}\n  {}\n  {parameters}\n", description.replace('\n', "\n  "))
        };
        return Ok(tools::schemas().await?.into_iter().map(line).collect());
    };
    let call = ToolCall { id: "call".into(), name, arguments: arguments.unwrap_or_default() };
    match tools::execute(call, None).await? {
        ToolResult { content, is_error: false } => Ok(content),
        ToolResult { content, is_error: true } => fail!("{content}"),
    }
}

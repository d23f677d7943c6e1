//! The front end of `runtime tool`: it lists the tools or calls one, with no model.

use cordis_sdk::{
    Result, events, fail,
    harness::{ApprovalRequest, Tool, ToolCall, ToolResult, tools},
    lifecycle, spawn,
    terminal::{self, Channel, Style},
};
use schemars::JsonSchema;
use serde::Deserialize;

cordis_sdk::plugin!(apply, {
    "description": "Lists or calls tools from the command line",
    "skippable": true,
    "grants": { "terminal": true, "use": ["cordis:harness/tools"], "guard": ["approval/request"] },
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
    let yes = config.yes == Some(true);
    events::answer(async move |request: ApprovalRequest| request.ask(yes).await)?;
    spawn(async move {
        let (channel, text, code) = match run(config).await {
            Ok(text) => (Channel::Stdout, text, 0),
            Err(error) => (Channel::Stderr, format!("error: {}", error.message()), 1),
        };
        let _ =
            terminal::write(channel, Style::Plain, &format!("{}\n", text.trim_end_matches('\n')));
        let _ = terminal::exit(code);
    });
    Ok(())
}

async fn run(Config { name, arguments, .. }: Config) -> Result<String> {
    if lifecycle::kept().is_some() {
        fail!("the call was interrupted by a restart");
    }
    lifecycle::keep("true");
    lifecycle::settled().await;
    let Some(name) = name else {
        let line = |Tool { name, description, parameters }| {
            format!("{name}\n  {}\n  {parameters}\n", description.replace('\n', "\n  "))
        };
        return Ok(tools::schemas().await?.into_iter().map(line).collect());
    };
    match tools::execute(ToolCall {
        id: "call".into(),
        name,
        arguments: arguments.unwrap_or_default(),
    })
    .await?
    {
        ToolResult { content, is_error: false } => Ok(content),
        ToolResult { content, is_error: true } => fail!("{content}"),
    }
}

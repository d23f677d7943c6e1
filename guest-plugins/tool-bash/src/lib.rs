//! The `bash` tool. It knows the `shell` service, and not who provides it.

use cordis_sdk::{
    NoConfig, Result, events, fail,
    harness::{ApprovalWarning, ShellExit, ShellRequest, ShellResult, shell},
    tool,
};
use schemars::JsonSchema;
use serde::Deserialize;

cordis_sdk::plugin!(apply, {
    "description": "Lets the model run commands",
    // While this plugin is down there is no `bash` to warn of.
    "skippable": true,
    "grants": { "use": ["cordis:harness/shell"], "guard": ["approval/warning"] },
    "limits": { "calls": 4096 },
});

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    command: String,
    timeout_ms: Option<u64>,
    workdir: Option<String>,
}

async fn apply(_: NoConfig) -> Result<()> {
    events::answer(
        async |ApprovalWarning { call }| {
            if call.name == "bash" { shell::warning().await } else { Ok(None) }
        },
    )?;
    tool("bash", "Run a shell command.", bash).await?;
    Ok(())
}

async fn bash(Arguments { command, timeout_ms, workdir }: Arguments) -> Result<String> {
    let ShellResult { output, exit } =
        shell::run(ShellRequest { command, workdir, timeout_ms }).await?;
    let output = if output.is_empty() || output.ends_with('\n') { output } else { output + "\n" };
    match exit {
        ShellExit::Code(code) => Ok(format!("{output}[exit code: {code}]")),
        ShellExit::Signal(signal) => fail!("{output}[killed by signal {signal}]"),
        ShellExit::TimedOut(limit) => fail!("{output}[timed out after {limit} ms]"),
    }
}

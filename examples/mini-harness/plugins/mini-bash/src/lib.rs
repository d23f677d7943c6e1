//! The `bash` tool.

use cordis_sdk::{
    NoConfig, Result, fail, json,
    process::{self, Command, Exit, Progress},
};

cordis_sdk::plugin!(apply, { "description": "Runs commands", "grants": { "process": {} } });

const MAX_BYTES: usize = 20_000;

#[derive(serde::Deserialize)]
struct Arguments {
    command: String,
}

async fn apply(_: NoConfig) -> Result<()> {
    let parameters = json!({ "command": "string" });
    mini_bindings::tool("bash", "Run a shell command for up to 10 seconds.", parameters, bash).await
}

async fn bash(Arguments { command }: Arguments) -> Result<String> {
    if process::is_unconfined()? {
        fail!("this machine has no sandbox for commands, and this agent asks nobody");
    }
    let args = vec!["-c".into(), "--".into(), command];
    let child = process::spawn(&Command {
        program: "bash".into(),
        args,
        workdir: None,
        timeout_ms: 10_000,
    })?;
    let mut output = Vec::new();
    let end = loop {
        match child.next().await? {
            Progress::Output(bytes) => {
                output.extend(bytes.into_iter().take(MAX_BYTES - output.len()))
            }
            Progress::Exited(Exit::Code(0)) => break String::new(),
            Progress::Exited(Exit::Code(code)) => break format!("[exit code: {code}]"),
            Progress::Exited(_) => break "[killed]".into(),
        }
    };
    let text = String::from_utf8_lossy(&output).into_owned() + &end;
    Ok(Some(text.trim()).filter(|text| !text.is_empty()).unwrap_or("(no output)").into())
}

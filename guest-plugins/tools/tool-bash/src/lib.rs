//! The `bash` tool. It uses the `shell` service, and works with any provider of that service.

use cordis_sdk::{
    NoConfig, Result, events, fail,
    harness::{ApprovalWarning, Danger, ShellExit, ShellRequest, ShellResult, jobs, shell},
    lifecycle::{self, Binding},
    tool,
};
use schemars::JsonSchema;
use serde::Deserialize;

cordis_sdk::plugin!(apply, {
    "description": "Lets the model run commands",
    // Skipping its warnings is safe: while this plugin is down, there is no `bash` tool to call.
    "skippable": true,
    "optional": [JOBS],
    "grants": { "use": ["cordis:harness/shell", JOBS], "guard": ["approval/warning"] },
    "limits": { "message": "64MiB", "calls": 4096 },
});

const JOBS: &str = "cordis:harness/jobs";
const DESCRIPTION: &str = "Run a command with bash.\n\
    Returns stdout and stderr together, then the exit code. Each call is a new shell, so `cd` and \
    variables do not carry over. There is no terminal and no input. Every process that the command \
    started is killed when it ends, so use run_in_background instead of `&`. Long output loses its \
    middle. The user may have configured limits other than those below.";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    /// One command or a whole script.
    command: String,
    /// Kill it after this many milliseconds. Default 120000, at most 600000. In the background, both are 12 hours.
    timeout_ms: Option<u64>,
    /// Where to run it, absolute or relative to the working folder, which is the default.
    workdir: Option<String>,
    /// Return a job id at once, for job_output and job_kill. Up to 16 jobs can run. Default false.
    #[serde(rename = "run_in_background")]
    background: Option<bool>,
}

async fn apply(_: NoConfig) -> Result<()> {
    events::answer(async |ApprovalWarning { call }| {
        let warning = if call.name == "bash" { shell::warning().await? } else { None };
        Ok(warning.is_some().then_some(Danger { warning }))
    })?;
    tool("bash", DESCRIPTION, bash).await?;
    Ok(())
}

async fn bash(Arguments { command, timeout_ms, workdir, background }: Arguments) -> Result<String> {
    // Some models fill in every argument, and write 0 where they have no wish.
    let timeout_ms = timeout_ms.filter(|&timeout| timeout > 0);
    let request =
        ShellRequest { command, workdir, timeout_ms, background: background == Some(true) };
    if request.background {
        if lifecycle::provider(JOBS) != Binding::Up {
            fail!("there are no background jobs here. Run it without `run_in_background`");
        }
        let job = jobs::start(request).await?;
        return Ok(format!(
            "Started job {job}. Read it with job_output, and stop it with job_kill."
        ));
    }
    let ShellResult { output, exit } = shell::run(request, None).await?;
    let output = if output.is_empty() || output.ends_with('\n') { output } else { output + "\n" };
    match exit {
        ShellExit::Code(_) => Ok(format!("{output}[{exit}]")),
        _ => fail!("{output}[{exit}]"),
    }
}

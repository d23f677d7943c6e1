//! A policy that lets certain tools run only if someone says yes.

use cordis_sdk::{
    Result,
    events::{self, Listen, Next},
    harness::{ApprovalRequest, ApprovalWarning, Decision, PreExecute},
};
use schemars::JsonSchema;
use serde::Deserialize;

cordis_sdk::plugin!(apply, {
    "description": "Asks before a guarded tool runs",
    "grants": { "guard": ["tools/pre-execute"], "dispatch": ["approval/warning", "approval/request"] },
    "limits": { "message": "128MiB", "calls": 4096 },
});

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The names of the tools that need approval.
    #[serde(default = "those_that_reach_out")]
    tools: Vec<String>,
}

fn those_that_reach_out() -> Vec<String> {
    vec!["bash".into(), "fetch".into()]
}

async fn apply(config: Config) -> Result<()> {
    // Last, so that nobody is asked about a call that another policy would deny anyway.
    let last = Listen { priority: i32::MIN, ..Listen::default() };
    last.intercept(async move |event, next| vet(&config, event, next).await)?;
    Ok(())
}

async fn vet(config: &Config, event: PreExecute, next: Next<PreExecute>) -> Result<Decision> {
    let call = event.call.clone();
    let warning = events::serial(&ApprovalWarning { call: call.clone() }).await?;
    if warning.is_none() && !config.tools.contains(&call.name) {
        return next.run(&event).await;
    }
    match events::serial(&ApprovalRequest { call, warning }).await? {
        Some(answer) if answer == true => next.run(&event).await,
        Some(_) => Ok(Decision::Deny { reason: "the user did not approve this call".into() }),
        None => {
            Ok(Decision::Deny { reason: "this call needs approval, and nobody answered".into() })
        }
    }
}

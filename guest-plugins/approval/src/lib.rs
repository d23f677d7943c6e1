//! A policy that lets certain tools run only if someone says yes. Each question and its answer are
//! logged.

use cordis_sdk::{
    Result, Value,
    events::{self, Listen, Next},
    harness::{
        self, ApprovalPreview, ApprovalRequest, ApprovalWarning, CheckedCall, Decision, PreExecute,
        Preview, note, set_note,
    },
    json,
    lifecycle::{self, Binding},
};
use schemars::JsonSchema;
use serde::Deserialize;

cordis_sdk::plugin!(apply, {
    "description": "Asks before a guarded tool runs",
    "optional": [SESSIONS],
    "grants": { "use": [SESSIONS], "guard": ["tools/pre-execute"], "dispatch": ["approval/*"] },
    "limits": { "memory": "1GiB", "message": "128MiB", "calls": 4096 },
});

const SESSIONS: &str = "cordis:harness/sessions";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The names of the tools that need approval.
    #[serde(default = "those_that_change_things")]
    tools: Vec<String>,
}

fn those_that_change_things() -> Vec<String> {
    ["bash", "fetch", "write", "edit"].map(String::from).into()
}

async fn apply(config: Config) -> Result<()> {
    // Last, so that nobody is asked about a call that another policy would deny anyway.
    let last = Listen { priority: i32::MIN, ..Listen::default() };
    last.intercept(async move |event, next| vet(&config, event, next).await)?;
    Ok(())
}

async fn vet(config: &Config, event: PreExecute, next: Next<PreExecute>) -> Result<Decision> {
    let danger = events::serial(&ApprovalWarning { call: event.call.clone() }).await?;
    if danger.is_none() && !config.tools.contains(&event.call.name) {
        return next.run(&event).await;
    }
    match ask(&event.call, danger.and_then(|danger| danger.warning)).await? {
        Decision::Allow => next.run(&event).await,
        refusal => Ok(refusal),
    }
}

async fn ask(call: &CheckedCall, warning: Option<String>) -> Result<Decision> {
    let is_logged = lifecycle::provider(SESSIONS) == Binding::Up;
    let (session, root) = (harness::conversation().filter(|_| is_logged), harness::root());
    let record = async |kind, data: Value| match &session {
        Some(session) => harness::record(session, kind, &data).await,
        None => Ok(()),
    };
    let decided = async |answer: &str, approved: bool| {
        record(
            "approval/decision",
            json!({ "id": call.id, "approved": approved, "answer": answer }),
        )
        .await
    };
    // The key has the id in it, so that a fork starts afresh.
    let always = root.clone().filter(|_| is_logged && warning.is_none());
    let always = always.map(|root| (format!("approval/{root}/{}", call.name), root));
    if let Some((key, root)) = &always
        && note(root, key).await?
    {
        return decided("remembered", true).await.map(|()| Decision::Allow);
    }

    let change = match events::serial(&ApprovalPreview { call: call.clone() }).await? {
        Some(Preview::Failure { error }) => return Ok(Decision::Fail { reason: error }),
        Some(Preview::Change(change)) => Some(change),
        None => None,
    };
    record("approval/request", json!({ "id": call.id, "name": call.name })).await?;
    let request = ApprovalRequest { session: root, call: call.clone(), warning, change };
    let (answer, refusal) = match events::serial(&request).await? {
        Some(answer) if answer == true => ("yes", None),
        Some(answer) if answer == "always" => ("always", None),
        Some(_) => ("no", Some("the user did not approve this call")),
        None => ("none", Some("this call needs approval, and nobody answered")),
    };
    decided(answer, refusal.is_none()).await?;
    if let Some((key, root)) = always.filter(|_| answer == "always") {
        set_note(&root, &key, &true).await?;
    }
    Ok(refusal.map_or(Decision::Allow, |reason| Decision::Deny { reason: reason.into() }))
}

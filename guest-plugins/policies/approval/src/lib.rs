//! A policy that lets certain tools run only if someone says yes. Each question and its answer are
//! logged.

use std::cell::RefCell;

use cordis_sdk::{
    Result,
    events::{self, Listen, Next, priority},
    harness::{
        self, ApprovalAnswer, ApprovalAsked, ApprovalDecided, ApprovalPreview, ApprovalRequest,
        ApprovalWarning, Change, CheckedCall, Consent, Decision, LogData, PreExecute, Preview,
        note, set_note,
    },
    lifecycle::{self, Binding},
    on_config, paths,
};
use schemars::JsonSchema;
use serde::Deserialize;

cordis_sdk::plugin!(apply, {
    "description": "Asks before a guarded tool runs",
    "optional": [SESSIONS],
    "grants": {
        "use": [SESSIONS],
        "guard": ["tools/pre-execute"],
        "dispatch": ["approval/*"],
        // File access is needed to follow symbolic links.
        "fs": [{ "path": "$workspace", "hideSecrets": true }],
    },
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

thread_local! {
    static TOOLS: RefCell<Vec<String>> = RefCell::default();
}

async fn apply(config: Config) -> Result<()> {
    // Listen last, so that the user is not asked about a call that another policy would deny
    // anyway.
    let last = Listen { priority: priority::LAST, ..Listen::default() };
    TOOLS.set(config.tools);
    last.intercept(vet)?;
    // Apply config changes without restarting, since a restart would cancel the pending approvals.
    on_config(async |config: Config| {
        TOOLS.set(config.tools);
        Ok(())
    })
    .map(drop)
}

async fn vet(event: PreExecute, next: Next<PreExecute>) -> Result<Decision> {
    let danger = events::serial(&ApprovalWarning { call: event.call.clone() }).await?;
    if danger.is_none() && !TOOLS.with_borrow(|tools| tools.contains(&event.call.name)) {
        return next.run(&event).await;
    }
    match ask(&event.call, danger.and_then(|danger| danger.warning)).await? {
        Decision::Allow => next.run(&event).await,
        refusal => Ok(refusal),
    }
}

/// Logs `data` if the call is part of a conversation that has a log.
async fn log_in(session: Option<&str>, data: &impl LogData) -> Result<()> {
    match session {
        Some(session) => harness::append(session, data).await,
        None => Ok(()),
    }
}

async fn ask(call: &CheckedCall, warning: Option<String>) -> Result<Decision> {
    let is_logged = lifecycle::provider(SESSIONS) == Binding::Up;
    let (session, root) = (harness::conversation().filter(|_| is_logged), harness::root());
    let decided = async |answer, approved| {
        log_in(session.as_deref(), &ApprovalDecided { id: call.id.clone(), approved, answer }).await
    };
    // The key includes the conversation's id, so that a fork does not inherit "always" answers.
    let always = root.clone().filter(|_| is_logged && warning.is_none());
    let always = always.map(|root| (format!("approval/{root}/{}", call.name), root));
    if let Some((key, root)) = &always
        && note(root, key).await?
    {
        return decided(ApprovalAnswer::Remembered, true).await.map(|()| Decision::Allow);
    }

    let change = match events::serial(&ApprovalPreview { call: call.clone() }).await? {
        Some(Preview::Failure { error }) => return Ok(Decision::Fail { reason: error }),
        // Follow links in the path, so that the user sees which file would really change.
        Some(Preview::Change(Change { path, diff })) => {
            Some(Change { path: paths::resolve(&path).await.unwrap_or(path), diff })
        }
        None => None,
    };
    log_in(session.as_deref(), &ApprovalAsked { id: call.id.clone(), name: call.name.clone() })
        .await?;
    let request = ApprovalRequest { session: root, call: call.clone(), warning, change };
    let (answer, refusal) = match events::serial(&request).await? {
        Some(Consent::Yes) => (ApprovalAnswer::Yes, None),
        Some(Consent::Always) => (ApprovalAnswer::Always, None),
        Some(Consent::No) => (ApprovalAnswer::No, Some("the user did not approve this call")),
        None => (ApprovalAnswer::None, Some("this call needs approval, and nobody answered")),
    };
    decided(answer, refusal.is_none()).await?;
    if let Some((key, root)) = always.filter(|_| answer == ApprovalAnswer::Always) {
        set_note(&root, &key, &true).await?;
    }
    Ok(refusal.map_or(Decision::Allow, |reason| Decision::Deny { reason: reason.into() }))
}

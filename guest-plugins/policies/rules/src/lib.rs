//! A policy from the config: calls to deny, and calls to approve without asking.

use std::rc::Rc;

use cordis_sdk::{
    Error, Result,
    events::{self, Listen, priority},
    fs,
    harness::{AgentRequest, ApprovalRequest, CheckedCall, Consent, Decision, PreExecute},
    paths,
};
use rule_matcher::{Call, Rule};
use schemars::JsonSchema;
use serde::Deserialize;

cordis_sdk::plugin!(apply, {
    "description": "Allows and denies calls by tool and argument",
    "grants": {
        "guard": ["tools/pre-execute", "approval/request", "agent/request"],
        // File access is needed to follow symbolic links.
        "fs": [{ "path": "$workspace", "hideSecrets": true }],
    },
    "limits": { "memory": "1GiB", "message": "128MiB", "calls": 4096 },
});

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// Calls that never run. These go before `allow`, and before --yes.
    #[serde(default)]
    deny: Vec<Rule>,
    /// Calls that need no approval.
    #[serde(default)]
    allow: Vec<Rule>,
}

async fn apply(Config { deny, allow }: Config) -> Result<()> {
    // Fail at start-up if the `fs` grant is missing. Otherwise the plugin could not follow links
    // and would still appear to work.
    fs::resolve(".".into()).await?;
    let deny = Rc::new(deny);
    if deny.iter().any(Rule::is_for_every_call) {
        let deny = deny.clone();
        events::intercept(async move |mut request: AgentRequest, next| {
            let is_barred =
                |name: &str| deny.iter().any(|rule| rule.is_for_every_call() && rule.names(name));
            request.header.tools.retain(|tool| !is_barred(&tool.name));
            next.run(&request).await
        })?;
    }
    events::intercept(async move |event: PreExecute, next| {
        let workspace = fs::workspace();
        let call = resolved(&event.call, &workspace, &deny).await;
        match deny.iter().find_map(|rule| rule.denial(&call)) {
            Some(reason) => Ok(Decision::Deny { reason }),
            None => next.run(&event).await,
        }
    })?;
    // Answer before any front end does, so that the user is not asked about an allowed call.
    let early = Listen { priority: priority::POLICY, ..Listen::default() };
    early.answer(async move |request: ApprovalRequest| {
        let workspace = fs::workspace();
        let call = resolved(&request.call, &workspace, &allow).await;
        let allowed =
            request.allows_blanket_approval() && allow.iter().any(|rule| rule.covers(&call));
        Ok(allowed.then_some(Consent::Yes))
    })?;
    Ok(())
}

/// `call`, with the links followed in each path that one of the `rules` looks at.
async fn resolved<'a>(call: &'a CheckedCall, workspace: &'a str, rules: &[Rule]) -> Call<'a> {
    let CheckedCall { name, arguments, .. } = call;
    let mut call = Call { tool: name, arguments, workspace, resolved: Default::default() };
    let wanted: std::collections::BTreeSet<String> =
        rules.iter().flat_map(|rule| rule.paths(&call)).collect();
    for path in wanted {
        let real = match paths::resolve(&path).await {
            // Links outside the workspace cannot be followed, so use the path as it is written.
            Err(Error::Denied(_)) => Some(path.clone()),
            other => other.ok(),
        };
        call.resolved.extend(real.map(|real| (path, real)));
    }
    call
}

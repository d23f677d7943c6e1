//! A policy from the config: calls to deny, and calls to approve without asking.

mod rule;

use std::rc::Rc;

use cordis_sdk::{
    Result,
    events::{self, Listen},
    harness::{AgentRequest, ApprovalRequest, Decision, PreExecute},
};
use schemars::JsonSchema;
use serde::Deserialize;

use self::rule::Rule;

cordis_sdk::plugin!(apply, {
    "description": "Allows and denies calls by tool and argument",
    "grants": { "guard": ["tools/pre-execute", "approval/request", "agent/request"] },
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
        match deny.iter().find(|rule| rule.catches(&event.call)) {
            Some(rule) => Ok(Decision::Deny { reason: rule.reason() }),
            None => next.run(&event).await,
        }
    })?;
    // Before any front end.
    let early = Listen { priority: 100, ..Listen::default() };
    early.answer(async move |ApprovalRequest { call, warning, .. }| {
        let allowed = warning.is_none() && allow.iter().any(|rule| rule.covers(&call));
        Ok(allowed.then_some(true.into()))
    })?;
    Ok(())
}

//! The `tools` service, as both servers use it.

use std::pin::pin;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::approvals::{Ask, Asked};
use cordis_host::wasm::Service;
use cordis_kernel::{Call, Result};

pub const TOOLS: Service = Service("cordis:harness/tools");

#[derive(Deserialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// A JSON Schema, as text.
    pub parameters: String,
}

#[derive(Deserialize)]
pub struct Outcome {
    pub content: String,
    pub is_error: bool,
}

pub async fn list(call: &Call) -> Result<Vec<Tool>> {
    call.scope().settled().await;
    TOOLS.call_now(call, "schemas", []).await
}

pub async fn execute(call: &Call, name: &str, arguments: String) -> Result<Outcome> {
    let wanted = json!({ "id": "call", "name": name, "arguments": arguments });
    TOOLS.call(call, "execute", [wanted.into(), Value::Null.into()]).await
}

/// Runs a tool call for a client that cannot show approvals or questions. If the call fails because
/// it needed an approval that `yes` does not cover, the result's text is `denial`.
pub async fn unattended(
    work: impl Future<Output = Result<Outcome>>,
    mut asks: mpsc::UnboundedReceiver<Asked>,
    yes: bool,
    denial: &str,
) -> Result<Outcome> {
    let (mut work, mut went_unasked) = (pin!(work), false);
    let mut outcome = loop {
        let asked = tokio::select! {
            outcome = &mut work => break outcome?,
            Some(asked) = asks.recv() => asked,
        };
        went_unasked |=
            asked.unless(yes).is_some_and(|asked| matches!(asked.ask, Ask::Approval(_)));
    };
    if went_unasked && outcome.is_error {
        outcome.content = denial.into();
    }
    Ok(outcome)
}

//! Runs a tool call for an MCP client, and sends the client a form for each approval or question.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::FutureExt;
use parking_lot::Mutex;
use rmcp::{
    ErrorData, RoleServer,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ElicitRequest,
        InputRequest, InputRequiredResult,
    },
    service::RequestContext,
};
use serde_json::Value;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::elicit;
use crate::{
    client::{Asked, Client, Progress, Request},
    harness::ToolResult,
    local_server,
};
use cordis_kernel::{self as kernel, Error, Scope};

/// How long a call waits for a client to come back with the user's answer.
const PATIENCE: Duration = Duration::from_secs(30 * 60);
const CANNOT_ASK: &str = "denied: this call needs approval, and the client has no elicitation to ask for it with. \
    Allow the call with builtin:rules, or start the server with --yes";

pub struct Calls {
    client: Arc<Client>,
    /// The calls that are waiting for a form to be answered, by key. From protocol version
    /// 2026-07-28 on, a server cannot send requests. It returns the form with a key instead, and
    /// the client repeats the call with that key and the answer.
    parked: Mutex<HashMap<String, Parked>>,
}

/// A tool call in progress. Dropping this value cancels the call.
type Running = Request<ToolResult>;

struct Parked {
    running: Running,
    asked: Asked,
    _expiry: AbortOnDropHandle<()>,
}

impl Calls {
    pub fn new(scope: &Scope, client: Arc<Client>) -> kernel::Result<Arc<Self>> {
        let calls = Arc::new(Self { client, parked: Mutex::default() });
        let leaving = calls.clone();
        scope.effect("parked calls", move || leaving.parked.lock().clear()).map(|_| calls)
    }

    pub async fn serve(
        self: &Arc<Self>,
        request: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let finished = context.ct.run_until_cancelled(self.finish(self.begin(request)?, context));
        finished.await.unwrap_or_else(|| Err(internal(Error::Cancelled)))
    }

    fn begin(&self, request: CallToolRequestParams) -> Result<Running, ErrorData> {
        let Some(key) = request.request_state else {
            let arguments = Value::from(request.arguments.unwrap_or_default()).to_string();
            return self.client.call_tool(request.name.into(), arguments, None).map_err(internal);
        };
        let expired =
            || ErrorData::invalid_params("this requestState is over. Call the tool anew", None);
        let Parked { running, asked, .. } = self.parked.lock().remove(&key).ok_or_else(expired)?;
        let result = request.input_responses.and_then(|mut responses| responses.remove("answer"));
        elicit::answer(asked, result.and_then(|result| serde_json::from_value(result).ok()));
        Ok(running)
    }

    fn park(
        self: &Arc<Self>,
        running: Running,
        asked: Asked,
    ) -> Result<CallToolResponse, ErrorData> {
        let (key, form) = (
            local_server::secret().map_err(internal)?,
            elicit::form(&asked.ask).map_err(internal)?,
        );
        let (calls, expiring) = (self.clone(), key.clone());
        let expiry = tokio::spawn(
            sleep(PATIENCE).map(move |()| drop(calls.parked.lock().remove(&expiring))),
        );
        self.parked.lock().insert(
            key.clone(),
            Parked { running, asked, _expiry: AbortOnDropHandle::new(expiry) },
        );
        let requests = [("answer".into(), InputRequest::Elicitation(ElicitRequest::new(form)))];
        Ok(InputRequiredResult::new(Some(requests.into()), Some(key)).into())
    }

    async fn finish(
        self: &Arc<Self>,
        mut running: Running,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let elicitation =
            context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
        if !elicitation.is_some_and(|elicitation| elicitation.supports_form()) {
            return respond(running.unattended(CANNOT_ASK).await);
        }
        loop {
            let mut asked = match running.next().await {
                Progress::Asked(asked) => asked,
                Progress::Ended(outcome) => return respond(outcome),
            };
            if context.protocol_version().is_some_and(|version| !version.has_initialize()) {
                return self.park(running, asked);
            }
            let form = elicit::form(&asked.ask).map_err(internal)?;
            tokio::select! {
                result = context.peer.create_elicitation(form) => elicit::answer(asked, result.ok()),
                () = asked.withdrawn() => {}
            }
        }
    }
}

fn respond(outcome: kernel::Result<ToolResult>) -> Result<CallToolResponse, ErrorData> {
    let ToolResult { content, is_error } = outcome.map_err(internal)?;
    let result = if is_error { CallToolResult::error } else { CallToolResult::success };
    Ok(result(vec![ContentBlock::text(content)]).into())
}

pub fn internal(error: impl ToString) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}

//! `builtin:mcp-server`, which offers the mounted tools to MCP clients.

use std::{
    collections::HashMap,
    future::ready,
    sync::{Arc, OnceLock},
    time::Duration,
};

use axum::Router;
use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ElicitRequest,
        InputRequest, InputRequiredResult, ListToolsResult, PaginatedRequestParams,
        ServerCapabilities, ServerConfig, SubscriptionFilter, Tool,
    },
    service::{NotificationContext, RequestContext, SubscriptionContext},
    transport::{
        StreamableHttpServerConfig, StreamableHttpService,
        streamable_http_server::session::local::LocalSessionManager,
    },
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, watch},
    time::sleep,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::elicit;
use crate::{
    bridges::{
        desk::{Ask, Asked, Desk},
        gate::{self, Gate},
        tools::{self, Outcome, TOOLS},
    },
    capabilities::Machine,
    kernel::{self, Call, Error, Plugin, Scope},
    loader::{Native, Setting},
};

pub const SERVER: Native = Native { name: "builtin:mcp-server", manifest, lasting: true, prepare };

/// How long a call waits for a client to come back with the user's answer.
const PATIENCE: Duration = Duration::from_secs(30 * 60);
const CANNOT_ASK: &str = "denied: this call needs approval, and the client has no elicitation to ask for it with. \
    Allow the call with builtin:rules, or start the server with --yes";

#[derive(Clone, Deserialize)]
struct Config {
    http: bool,
    #[serde(flatten)]
    common: gate::Config,
}

fn manifest() -> Value {
    json!({
        "description": "Offers the tools to MCP clients",
        "skippable": true,
        "config": gate::Config::schema(json!({ "http": { "type": "boolean", "default": false } })),
        "grants": { "use": [TOOLS.0], "listen": ["tools/changed"], "guard": ["approval/request", "user/question"] },
    })
}

fn prepare(setting: Setting) -> anyhow::Result<Arc<dyn Plugin>> {
    let (config, machine) = (setting.config::<Config>()?, setting.granted.machine.clone());
    config.common.guard_token(&machine);
    Ok(Arc::new(move |call: Call| ready(start(call.scope(), &config, &machine))))
}

fn start(scope: &Scope, config: &Config, machine: &Arc<Machine>) -> kernel::Result<()> {
    let (changed, parked) = Default::default();
    let shared = Arc::new(Shared {
        scope: scope.clone(),
        desk: Desk::new(scope)?,
        yes: config.common.yes,
        changed,
        parked,
    });
    let listener = shared.clone();
    scope.hear("tools/changed", 0, move |_, _: IgnoredAny| {
        ready(Ok(listener.changed.send_replace(())))
    })?;
    let stop = CancellationToken::new();
    let (stopped, leaving) = (stop.clone(), shared.clone());
    scope.effect("MCP sessions", move || {
        stop.cancel();
        leaving.parked.lock().clear();
    })?;
    let session = move || Session { shared: shared.clone(), notifier: OnceLock::new() };
    if config.http {
        // The gate has checked the host.
        let settings = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_max_request_body_bytes(gate::MAX_BODY)
            .with_cancellation_token(stopped);
        let sessions = Arc::new(LocalSessionManager::default());
        let service = StreamableHttpService::new(move || Ok(session()), sessions, settings);
        Gate::open(scope, &config.common, "/mcp")?.serve(
            scope,
            machine,
            Router::new().route_service("/mcp", service),
        )
    } else {
        on_stdio(scope, machine, session())
    }
}

/// There is one session, and it cannot begin again. So the program ends with it.
fn on_stdio(scope: &Scope, machine: &Machine, session: Session) -> kernel::Result<()> {
    let terminal = machine.terminal.clone();
    let output = terminal
        .surrender()
        .map_err(|error| Error::Failed(format!("cannot take standard output: {error}")))?;
    let Some(output) = output else { return Ok(()) };
    let (leaving, life) = (terminal.clone(), scope.clone());
    scope.effect("standard input and output", move || leaving.exit(0))?;
    scope.spawn(async move {
        let streams = (tokio::io::stdin(), tokio::fs::File::from_std(output.into()));
        match session.serve(streams).await {
            Ok(running) => drop(running.waiting().await),
            Err(error) => tracing::warn!(plugin = %life.id(), "no session began: {error}"),
        }
        terminal.exit(0);
    });
    Ok(())
}

struct Shared {
    scope: Scope,
    desk: Arc<Desk>,
    yes: bool,
    changed: watch::Sender<()>,
    /// Since 2026-07-28 a server sends no requests. It returns its form with a key, and the client
    /// makes the call again with the answer. Meanwhile the call waits here, under that key.
    parked: Mutex<HashMap<String, Parked>>,
}

/// A tool call. Dropping it cancels that.
struct Running {
    outcome: BoxFuture<'static, kernel::Result<Outcome>>,
    asks: mpsc::UnboundedReceiver<Asked>,
}

struct Parked {
    running: Running,
    asked: Asked,
    _expiry: AbortOnDropHandle<()>,
}

impl Shared {
    /// Runs `notify` after each change of the tools, once the tree has settled, until it fails.
    async fn on_change<E>(&self, notify: impl Fn() -> BoxFuture<'static, Result<(), E>>) {
        let mut changes = self.changed.subscribe();
        while changes.changed().await.is_ok() {
            self.scope.settled().await;
            changes.mark_unchanged();
            if notify().await.is_err() {
                return;
            }
        }
    }

    fn begin(&self, request: CallToolRequestParams) -> Result<Running, ErrorData> {
        let Some(key) = request.request_state else {
            let (errand, asks) = self.desk.errand("").map_err(internal)?;
            let arguments = Value::from(request.arguments.unwrap_or_default()).to_string();
            let outcome = async move {
                let errand = errand;
                tools::execute(&errand.call, &request.name, arguments).await
            };
            return Ok(Running { outcome: outcome.boxed(), asks });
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
        let (key, form) =
            (gate::secret().map_err(internal)?, elicit::form(&asked.ask).map_err(internal)?);
        let (shared, expiring) = (self.clone(), key.clone());
        let expiry = tokio::spawn(
            sleep(PATIENCE).map(move |()| drop(shared.parked.lock().remove(&expiring))),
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
        let can_ask = elicitation.is_some_and(|elicitation| elicitation.supports_form());
        let mut went_unasked = false;
        let outcome = loop {
            let asked = tokio::select! {
                outcome = &mut running.outcome => break outcome,
                Some(asked) = running.asks.recv() => asked,
            };
            let Some(mut asked) = asked.unless(self.yes) else { continue };
            if !can_ask {
                went_unasked |= matches!(asked.ask, Ask::Approval(_));
            } else if context.protocol_version().is_some_and(|version| !version.has_initialize()) {
                return self.park(running, asked);
            } else {
                let form = elicit::form(&asked.ask).map_err(internal)?;
                tokio::select! {
                    result = context.peer.create_elicitation(form) => elicit::answer(asked, result.ok()),
                    () = asked.answer.closed() => {}
                }
            }
        };
        let Outcome { content, is_error } = outcome.map_err(internal)?;
        let content = vec![ContentBlock::text(if went_unasked && is_error {
            CANNOT_ASK.into()
        } else {
            content
        })];
        Ok(if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }
            .into())
    }
}

fn internal(error: impl ToString) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}

struct Session {
    shared: Arc<Shared>,
    notifier: OnceLock<AbortOnDropHandle<()>>,
}

impl ServerHandler for Session {
    fn get_info(&self) -> ServerConfig {
        let capabilities =
            ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build();
        ServerConfig::new(capabilities).with_server_info(super::ourselves())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let call = self.shared.scope.begin().map_err(internal)?;
        let describe = |tools::Tool { name, description, parameters }| {
            serde_json::from_str(&parameters)
                .map(|schema| Tool::new(name, description, Arc::new(schema)))
        };
        let tools = tools::list(&call).await.map_err(internal)?.into_iter().map(describe);
        Ok(ListToolsResult::with_all_items(tools.collect::<Result<_, _>>().map_err(internal)?))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let finished = self.shared.finish(self.shared.begin(request)?, &context);
        context
            .ct
            .run_until_cancelled(finished)
            .await
            .unwrap_or_else(|| Err(internal(Error::Cancelled)))
    }

    async fn on_initialized(
        &self,
        NotificationContext { peer, .. }: NotificationContext<RoleServer>,
    ) {
        let shared = self.shared.clone();
        let notify = move || {
            let peer = peer.clone();
            async move { peer.notify_tool_list_changed().await }.boxed()
        };
        let _ = self.notifier.set(AbortOnDropHandle::new(tokio::spawn(async move {
            shared.on_change(notify).await
        })));
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let notify = || {
            let sink = context.sink().clone();
            async move { sink.notify_tool_list_changed().await }.boxed()
        };
        context.request_context().ct.run_until_cancelled(self.shared.on_change(notify)).await;
        Ok(())
    }
}

//! `builtin:mcp-server`, which offers the mounted tools to MCP clients.

use std::{
    future::ready,
    sync::{Arc, OnceLock},
};

use axum::Router;
use futures::{FutureExt, future::BoxFuture};

use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, ListToolsResult, PaginatedRequestParams,
        ServerCapabilities, ServerConfig, SubscriptionFilter, Tool,
    },
    service::{NotificationContext, RequestContext, SubscriptionContext},
    transport::{
        StreamableHttpServerConfig, StreamableHttpService,
        streamable_http_server::session::local::LocalSessionManager,
    },
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, watch};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::calls::{Calls, internal};
use crate::{
    client::Client,
    harness::{self, ApprovalRequest, Event, Question, ToolsChanged, tools},
    local_server::{self, LocalServer},
};
use cordis_host::{
    capabilities::Machine,
    loader::{Native, Setting},
};
use cordis_kernel::{self as kernel, Call, Error, Plugin, Scope};

pub const SERVER: Native =
    Native { name: "builtin:mcp-server", manifest, provides: &[], lasting: true, prepare };

/// How many calls from one client run at once. Further calls wait here, because in the queue of the
/// `tools` service they would delay the calls of every other client.
const CALLS_PER_SESSION: usize = 256;

#[derive(Clone, Deserialize)]
struct Config {
    http: bool,
    #[serde(flatten)]
    common: local_server::Config,
}

fn manifest() -> Value {
    json!({
        "description": "Offers the tools to MCP clients",
        "skippable": true,
        "config": local_server::Config::schema(json!({ "http": { "type": "boolean", "default": false } })),
        "grants": { "use": [tools::NAME], "listen": [ToolsChanged::NAME], "guard": [ApprovalRequest::NAME, Question::NAME] },
    })
}

fn prepare(setting: Setting) -> anyhow::Result<Arc<dyn Plugin>> {
    let (config, machine) = (setting.config::<Config>()?, setting.granted.machine.clone());
    config.common.guard_token(&machine);
    Ok(Arc::new(move |call: Call| ready(start(call.scope(), &config, &machine))))
}

fn start(scope: &Scope, config: &Config, machine: &Arc<Machine>) -> kernel::Result<()> {
    let client = Client::new(scope, config.common.yes)?;
    let calls = Calls::new(scope, client.clone())?;
    let shared =
        Arc::new(Shared { scope: scope.clone(), client, calls, changed: watch::Sender::default() });
    let listener = shared.clone();
    harness::listen(scope, 0, move |_, ToolsChanged {}| {
        listener.changed.send_replace(());
        ready(Ok(()))
    })?;
    let stop = CancellationToken::new();
    let stopped = stop.clone();
    scope.effect("MCP sessions", move || stop.cancel())?;
    let session = move || Session {
        shared: shared.clone(),
        capacity: Semaphore::new(CALLS_PER_SESSION),
        notifier: OnceLock::new(),
    };
    if config.http {
        // `LocalServer` has checked the host.
        let settings = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_max_request_body_bytes(local_server::MAX_BODY)
            .with_cancellation_token(stopped);
        let sessions = Arc::new(LocalSessionManager::default());
        let service = StreamableHttpService::new(move || Ok(session()), sessions, settings);
        LocalServer::open(scope, machine, &config.common, "/mcp")?.serve(
            scope,
            machine,
            Router::new().route_service("/mcp", service),
        )
    } else {
        on_stdio(scope, machine, session())
    }
}

/// Serves MCP on standard input and output. These streams carry a single session that cannot be
/// restarted, so the program exits when the session ends.
fn on_stdio(scope: &Scope, machine: &Machine, session: Session) -> kernel::Result<()> {
    let terminal = machine.terminal.clone();
    let output = terminal
        .take_stdio()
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
    client: Arc<Client>,
    calls: Arc<Calls>,
    changed: watch::Sender<()>,
}

impl Shared {
    /// Runs `notify` after each change to the tools, once the plugin tree has settled. Stops when
    /// `notify` fails.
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
}

struct Session {
    shared: Arc<Shared>,
    capacity: Semaphore,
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
        let describe = |harness::Tool { name, description, parameters, .. }| {
            serde_json::from_str(&parameters)
                .map(|schema| Tool::new(name, description, Arc::new(schema)))
        };
        let tools = self.shared.client.tools().await.map_err(internal)?.into_iter().map(describe);
        Ok(ListToolsResult::with_all_items(tools.collect::<Result<_, _>>().map_err(internal)?))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let permit = context.ct.run_until_cancelled(self.capacity.acquire()).await;
        let _permit = permit.ok_or_else(|| internal(Error::Cancelled))?;
        self.shared.calls.serve(request, &context).await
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

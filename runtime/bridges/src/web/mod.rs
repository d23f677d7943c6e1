//! `builtin:web`: the HTTP API, and the page that is built on it.

mod asks;
mod changes;
mod conversations;
mod events;
mod extract;
mod markdown;
mod page;
mod plugins;
mod tools;
mod trace;
mod turns;

use std::{future::ready, sync::Arc};

use axum::{Json, http::StatusCode, routing::get};
use serde_json::{Value, json};
use tokio::sync::watch;
use utoipa::openapi::{
    Info,
    security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
};
use utoipa_axum::{router::OpenApiRouter, routes};

use self::trace::Recorder;
use super::{
    client::Client,
    harness::{self, ApprovalRequest, Event, Question, SessionEvent, agents, log_store, sessions},
    local_server::{self, LocalServer, Problem},
};
use cordis_host::{
    capabilities::Machine,
    loader::{Native, Setting},
};
use cordis_kernel::{self as kernel, Call, Plugin, Scope};

pub const WEB: Native =
    Native { name: "builtin:web", manifest, provides: &[], lasting: true, prepare };

/// What the handlers share.
struct Web {
    scope: Scope,
    client: Arc<Client>,
    may_see_graph: bool,
    plugin_changes: watch::Receiver<Value>,
    recorder: Arc<Recorder>,
}

type State = axum::extract::State<Arc<Web>>;
type Reply<T> = Result<T, Problem>;

impl Web {
    /// Converts the `outcome` of an operation on a conversation for an HTTP reply. An error becomes
    /// a 404 if the conversation does not exist.
    async fn about<T>(&self, conversation: &str, outcome: kernel::Result<T>) -> Reply<T> {
        match outcome {
            Ok(value) => Ok(value),
            Err(error) => Err(match self.client.absence(conversation).await {
                Some(why) => Problem::new(StatusCode::NOT_FOUND, why),
                None => error.into(),
            }),
        }
    }
}

fn manifest() -> Value {
    json!({
        "description": "The HTTP API and the page",
        "skippable": true,
        "config": local_server::Config::schema(json!({})),
        "grants": {
            "graph": true,
            "use": [agents::NAME, sessions::NAME, log_store::NAME, harness::tools::NAME, harness::images::NAME],
            "listen": [SessionEvent::NAME, "internal/status", "internal/save"],
            "guard": [ApprovalRequest::NAME, Question::NAME],
        },
    })
}

fn prepare(setting: Setting) -> anyhow::Result<Arc<dyn Plugin>> {
    let (config, granted) = (setting.config::<local_server::Config>()?, setting.granted);
    config.guard_token(&granted.machine);
    Ok(Arc::new(move |call: Call| {
        ready(start(call.scope(), &config, &granted.machine, granted.graph))
    }))
}

fn start(
    scope: &Scope,
    config: &local_server::Config,
    machine: &Machine,
    may_see_graph: bool,
) -> kernel::Result<()> {
    let server = LocalServer::open(scope, machine, config, "/")?;
    let (plugin_changes, client) =
        (changes::watch_plugins(scope)?, Client::new(scope, config.yes)?);
    client.hear_logs()?;
    let web = Web {
        scope: scope.clone(),
        client,
        may_see_graph,
        plugin_changes,
        recorder: if may_see_graph { Recorder::new(scope)? } else { Arc::default() },
    };
    let (routes, mut document) = api().split_for_parts();
    document.info = Info::new("runtime", env!("CARGO_PKG_VERSION"));
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    document.security = Some(vec![SecurityRequirement::new("token", [""; 0])]);
    let document = Arc::new(document);
    let routes = routes
        .route("/api/openapi.json", get(async move || Json(document)))
        .merge(page::routes(server.files()));
    server.serve(scope, machine, routes.with_state(Arc::new(web)))
}

fn api() -> OpenApiRouter<Arc<Web>> {
    OpenApiRouter::new()
        .routes(routes!(conversations::list, conversations::create))
        .routes(routes!(conversations::fork))
        .routes(routes!(conversations::resume))
        .routes(routes!(conversations::close))
        .routes(routes!(turns::send))
        .routes(routes!(turns::steer))
        .routes(routes!(turns::cancel))
        .routes(routes!(events::follow))
        .routes(routes!(trace::timeline))
        .routes(routes!(trace::request))
        .routes(routes!(asks::waiting))
        .routes(routes!(asks::answer))
        .routes(routes!(tools::offered))
        .routes(routes!(tools::call))
        .routes(routes!(plugins::graph))
        .routes(routes!(plugins::health))
        .routes(routes!(changes::watch))
        .routes(routes!(markdown::parse))
}

//! `builtin:web`: the HTTP API, and the page that is built on it.

mod asks;
mod changes;
mod conversations;
mod events;
mod extract;
mod log;
mod markdown;
mod page;
mod plugins;
mod tools;
mod trace;
mod turns;

use std::{future::ready, sync::Arc};

use axum::{Json, routing::get};
use serde_json::{Value, json};
use utoipa::openapi::{
    Info,
    security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
};
use utoipa_axum::{router::OpenApiRouter, routes};

use self::{
    asks::PendingAsks, changes::Changes, conversations::Recent, events::Feeds, trace::Recorder,
};
use super::{
    approvals::Approvals,
    local_server::{self, LocalServer},
    tools::TOOLS,
};
use cordis_host::{
    capabilities::Machine,
    loader::{Native, Setting},
    wasm::Service,
};
use cordis_kernel::{self as kernel, Call, Plugin, Scope};

pub const WEB: Native = Native { name: "builtin:web", manifest, lasting: true, prepare };

const AGENTS: Service = Service("cordis:harness/agents");
const SESSIONS: Service = Service("cordis:harness/sessions");
const LOG_STORE: Service = Service("cordis:harness/log-store");

/// What the handlers share.
struct Web {
    scope: Scope,
    yes: bool,
    may_see_graph: bool,
    approvals: Arc<Approvals>,
    pending: PendingAsks,
    changes: Arc<Changes>,
    feeds: Arc<Feeds>,
    recorder: Arc<Recorder>,
    recent: Recent,
}

type State = axum::extract::State<Arc<Web>>;
type Reply<T> = Result<T, local_server::Problem>;

/// Whether `realm` belongs to a conversation. Every other kind of realm has a `/` in its name.
fn is_conversation(realm: &str) -> bool {
    !realm.contains('/')
}

fn manifest() -> Value {
    json!({
        "description": "The HTTP API and the page",
        "skippable": true,
        "config": local_server::Config::schema(json!({})),
        "grants": {
            "graph": true,
            "use": [AGENTS.0, SESSIONS.0, LOG_STORE.0, TOOLS.0],
            "listen": ["session/event", "internal/status", "internal/save"],
            "guard": ["approval/request", "user/question"],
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
    let (server, changes) = (LocalServer::open(scope, machine, config, "/")?, Changes::new(scope)?);
    let web = Web {
        scope: scope.clone(),
        yes: config.yes,
        may_see_graph,
        approvals: Approvals::new(scope)?,
        pending: PendingAsks::default(),
        feeds: Feeds::new(scope, changes.clone())?,
        recorder: if may_see_graph { Recorder::new(scope)? } else { Arc::default() },
        recent: Recent::default(),
        changes,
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

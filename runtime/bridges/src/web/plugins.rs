//! The plugin graph, where to draw it, and the health check.

use std::collections::{BTreeSet, HashSet};

use axum::{Json, http::StatusCode};
use dagre::{EdgeLabel, LayoutOptions, NodeLabel, RankDir, graph::Graph};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::task::spawn_blocking;
use utoipa::{IntoParams, ToSchema};

use super::{Reply, State, Web, extract::Options};
use crate::harness::realm::is_conversation;
use cordis_kernel::{self as kernel, Error, Node, refusal};

/// The most plugins that are drawn. A larger graph would take seconds to lay out and be unreadable.
const MAX_DRAWN: usize = 200;
/// The height of a box, in pixels. All boxes have the same width, which is set by the longest
/// label.
const HEIGHT: f64 = 26.;
const CHARACTER: f64 = 7.4;
const MAX_LABEL: usize = 32;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Plugin {
    id: String,
    /// `builtin:NAME`, or its file.
    name: String,
    /// `pending`, `loading`, `active`, `unloading` or `failed`.
    state: String,
    /// Why it is pending or failed.
    reason: Option<String>,
    /// The last thing that went wrong in it, in this life or an earlier one.
    last_error: Option<String>,
    /// The bytes that count against its limit.
    memory: usize,
    grants: Value,
    realms: Vec<String>,
    provides: Vec<String>,
    injects: Vec<Injection>,
    /// The event of each of its listeners.
    listeners: Vec<String>,
    /// All that is undone when it unloads, oldest first.
    effects: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Injection {
    service: String,
    /// The entry that is to provide it.
    provider: Option<String>,
}

impl From<Node> for Plugin {
    fn from(node: Node) -> Self {
        let Node {
            status,
            name,
            realms,
            provides,
            injects,
            listeners,
            effects,
            grants,
            memory,
            last_error,
        } = node;
        let injects = injects
            .into_iter()
            .map(|(service, id)| Injection { service, provider: id.as_deref().map(Into::into) });
        let (id, state, reason) = (status.id.to_string(), status.state.to_string(), status.reason);
        Self {
            id,
            name,
            state,
            reason,
            last_error,
            memory,
            grants,
            realms,
            provides,
            injects: injects.collect(),
            listeners,
            effects,
        }
    }
}

/// In pixels.
#[derive(Serialize, ToSchema)]
struct Drawing {
    /// In the order of the plugins.
    boxes: Vec<Rectangle>,
    arrows: Vec<Arrow>,
}

#[derive(Serialize, ToSchema)]
struct Rectangle {
    label: String,
    x: f64,
    y: f64,
    width: f64,
    height: f64,
}

/// From a consumer to its provider.
#[derive(Serialize, ToSchema)]
struct Arrow {
    from: String,
    to: String,
    /// Each pair of points crosses the gap between two columns.
    points: Vec<[f64; 2]>,
}

#[derive(Serialize, ToSchema)]
pub struct Plugins {
    /// In the order of the config.
    plugins: Vec<Plugin>,
    /// With `draw`, for up to 200 plugins.
    #[serde(skip_serializing_if = "Option::is_none")]
    drawing: Option<Drawing>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Viewing {
    /// Also lay the graph out.
    draw: Option<bool>,
}

impl Web {
    pub(super) fn require_graph(&self) -> kernel::Result<()> {
        let denied =
            || Error::Denied(refusal(self.scope.id(), "see the other plugins", "graph: true"));
        self.may_see_graph.then_some(()).ok_or_else(denied)
    }
}

/// Read the plugin graph
#[utoipa::path(get, path = "/api/plugins", params(Viewing), responses((status = 200, body = Plugins)))]
pub async fn graph(
    web: State,
    Options(Viewing { draw }): Options<Viewing>,
) -> Reply<Json<Plugins>> {
    web.require_graph()?;
    let plugins: Vec<Plugin> = web.scope.kernel().graph().into_iter().map(Plugin::from).collect();
    let is_drawn = draw == Some(true) && plugins.len() <= MAX_DRAWN;
    let drawn =
        spawn_blocking(move || Plugins { drawing: is_drawn.then(|| lay_out(&plugins)), plugins });
    Ok(Json(
        drawn.await.map_err(|error| Error::Failed(format!("cannot lay the graph out: {error}")))?,
    ))
}

fn lay_out(plugins: &[Plugin]) -> Drawing {
    let label = |id: &str| match id.char_indices().rev().nth(MAX_LABEL) {
        Some((at, _)) => format!("…{}", &id[at..]),
        None => id.to_owned(),
    };
    // Name the nodes by index. A plugin id could collide with the names of the nodes that the
    // layout library adds itself.
    let mut graph = Graph::new();
    let number =
        |id: &str| plugins.iter().position(|plugin| plugin.id == id).map(|at| at.to_string());
    let mut edges = BTreeSet::new();
    let width = 34.
        + CHARACTER
            * plugins.iter().map(|plugin| label(&plugin.id).chars().count()).max().unwrap_or(0)
                as f64;
    for (plugin, at) in plugins.iter().zip(0usize..) {
        graph.set_node(
            at.to_string(),
            Some(NodeLabel { width, height: HEIGHT, ..NodeLabel::default() }),
        );
        let providers: HashSet<&String> =
            plugin.injects.iter().flat_map(|injection| &injection.provider).collect();
        edges.extend(
            providers
                .into_iter()
                .filter_map(|id| Some((at.to_string(), number(id)?, &plugin.id, id))),
        );
    }
    for (from, to, ..) in &edges {
        graph.set_edge(from, to, Some(EdgeLabel::default()), None);
    }
    let spacing = LayoutOptions {
        rankdir: RankDir::LR,
        nodesep: 8.,
        edgesep: 4.,
        ranksep: 64.,
        marginx: 8.,
        marginy: 8.,
        ..LayoutOptions::default()
    };
    dagre::layout(&mut graph, Some(spacing));

    let rectangle = |(plugin, at): (&Plugin, usize)| {
        let NodeLabel { x, y, width, height, .. } = *graph.node(&at.to_string())?;
        Some(Rectangle {
            label: label(&plugin.id),
            x: x? - width / 2.,
            y: y? - height / 2.,
            width,
            height,
        })
    };
    let arrow = |(from, to, consumer, provider): (String, String, &String, &String)| {
        let centre = |node| graph.node(node).and_then(|node| node.x.zip(node.y));
        // The points of the library's route alternate between a column of boxes and the gap between
        // two columns. Only those on a column are used.
        let route = &graph.edge(&from, &to, None)?.points;
        let passes = route
            .get(1..route.len().saturating_sub(1))?
            .iter()
            .skip(1)
            .step_by(2)
            .map(|point| (point.x, point.y));
        let stops = centre(&from).into_iter().chain(passes).chain(centre(&to));
        let mut points: Vec<[f64; 2]> =
            stops.flat_map(|(x, y)| [[x - width / 2., y], [x + width / 2., y]]).skip(1).collect();
        points.pop();
        Some(Arrow { from: consumer.clone(), to: provider.clone(), points })
    };
    Drawing {
        boxes: plugins.iter().zip(0..).filter_map(rectangle).collect(),
        arrows: edges.into_iter().filter_map(arrow).collect(),
    }
}

#[derive(Serialize, ToSchema)]
pub struct Health {
    ok: bool,
    /// The entries that are pending or have failed.
    down: Vec<String>,
}

/// Check that every plugin is up, or on its way there
#[utoipa::path(get, path = "/api/health", responses((status = 200, body = Health), (status = 503, body = Health)))]
pub async fn health(web: State) -> (StatusCode, Json<Health>) {
    web.scope.settled().await;
    let is_down = |state| matches!(state, kernel::State::Pending | kernel::State::Failed);
    // Ignore plugins that are bound to a conversation, such as a script that a model wrote. Their
    // failure does not make the server unhealthy.
    let down = web.scope.kernel().graph().into_iter().filter(|node| {
        is_down(node.status.state) && !node.realms.iter().any(|realm| is_conversation(realm))
    });
    let down: Vec<String> = down.map(|node| node.status.id.to_string()).collect();
    let status = if down.is_empty() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, Json(Health { ok: down.is_empty(), down }))
}

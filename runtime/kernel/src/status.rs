//! Reports on the tree: each fiber's state, an event for each change of state, and the whole graph.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

use super::{Id, Interface, Kernel, Spec};

/// The event that is emitted, with a [`Status`], for each change of state.
const CHANGED: &str = "internal/status";

/// Where a fiber is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Waiting for a provider.
    Pending,
    /// Starting.
    Loading,
    /// Running.
    Active,
    /// Waiting for its dependents to unload, or undoing its effects.
    Unloading,
    /// The plugin failed to start or crashed too often. It stays down until its entry changes or
    /// one of its providers restarts.
    Failed,
    /// The entry has been removed, and all of the plugin's effects have been undone.
    Disposed,
}

/// A snapshot of one entry.
#[derive(Clone, Debug, Serialize)]
pub struct Status {
    /// The entry's id.
    pub id: Id,
    /// Its place in the file.
    pub position: usize,
    /// Its fiber's state.
    pub state: State,
    /// Why it is pending or failed.
    pub reason: Option<String>,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// One entry of the graph.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    /// The entry's id, position and state.
    #[serde(flatten)]
    pub status: Status,
    /// Which plugin it is.
    pub name: String,
    /// The realms that it is bound to.
    pub realms: Vec<String>,
    /// Its services.
    pub provides: Vec<String>,
    /// The services that it needs, each with the entry that is to provide it.
    pub injects: Vec<(String, Option<Id>)>,
    /// The event of each of its listeners.
    pub listeners: Vec<String>,
    /// The label of each line of its ledger, oldest first.
    pub effects: Vec<String>,
    /// What it was granted.
    pub grants: Value,
    /// The bytes of memory that count against the plugin's memory limit.
    pub memory: usize,
    /// The last thing that went wrong in it, in this life or an earlier one.
    pub last_error: Option<String>,
}

/// The changes of state that have yet to be emitted. `None` while no task is emitting them.
#[derive(Default)]
pub(super) struct StatusQueue(Mutex<Option<VecDeque<Status>>>);

impl Kernel {
    /// Returns the status of the entry `id`, if it is enabled.
    pub fn status(&self, id: &str) -> Option<Status> {
        self.0.tree.lock().status(id)
    }

    /// Returns the status of every enabled entry, in the order of the config file.
    pub fn statuses(&self) -> Vec<Status> {
        self.0.tree.lock().statuses()
    }

    /// The realms that enabled entries are bound to.
    pub fn bound_realms(&self) -> BTreeSet<String> {
        self.0.tree.lock().specs().flat_map(|spec| spec.realms.clone()).collect()
    }

    /// The enabled entries that import `service` from the entry `provider`, running or not.
    pub fn consumers(&self, provider: &Id, service: &str) -> Vec<(Status, Arc<Spec>)> {
        let tree = self.0.tree.lock();
        let specs = tree.consumers(provider, service).into_iter().map(|wired| &wired.spec);
        specs.filter_map(|spec| Some((tree.status(&spec.id)?, spec.clone()))).collect()
    }

    /// Every enabled entry in full, in file order.
    pub fn graph(&self) -> Vec<Node> {
        let tree = self.0.tree.lock();
        let mut listeners: HashMap<Id, Vec<String>> = self.0.bus.events_by_entry();
        let node = |status: Status| {
            let (wired, scope) = (tree.wired(&status.id)?, tree.scope(&status.id));
            Some(Node {
                name: wired.spec.name.clone(),
                realms: wired.spec.realms.clone(),
                provides: wired.spec.exports.iter().map(Interface::key).collect(),
                injects: wired
                    .spec
                    .imports
                    .iter()
                    .map(Interface::key)
                    .zip(wired.providers.clone())
                    .collect(),
                listeners: listeners.remove(&status.id).unwrap_or_default(),
                effects: scope.map(|scope| scope.0.ledger.labels()).unwrap_or_default(),
                grants: wired.spec.grants.parse().unwrap_or_default(),
                memory: scope.map_or(0, |scope| scope.memory().load(Relaxed)),
                last_error: tree.last_error(&status.id),
                status,
            })
        };
        tree.statuses().into_iter().filter_map(node).collect()
    }

    /// Logs why each pending entry has not started.
    pub fn report_pending(&self) {
        for status in self.statuses().into_iter().filter(|status| status.state == State::Pending) {
            tracing::warn!(plugin = %status.id, "is pending: {}", status.reason.unwrap_or_default());
        }
    }

    /// Queues a change of state to be emitted. The caller must hold the tree's lock, which keeps
    /// the changes in order.
    pub(super) fn announce(&self, change: Status) {
        tracing::debug!(plugin = %change.id, "is {}", change.state);
        if !self.0.bus.is_heard(CHANGED) {
            return;
        }
        let mut status_queue = self.0.status_queue.0.lock();
        if status_queue.is_none() {
            tokio::spawn(self.clone().emit_statuses());
        }
        status_queue.get_or_insert_default().push_back(change);
    }

    async fn emit_statuses(self) {
        let call = self.embedder_call();
        while let Some(change) = super::listener::pop(&self.0.status_queue.0) {
            // Ignore the result, as there is no caller to report it to. If a listener stalls,
            // `emit` itself crashes that listener's plugin.
            let _ = call.emit(CHANGED, serde_json::json!(change).to_string().into()).await;
        }
    }
}

//! The plugin kernel: it starts and stops plugins, connects their services, dispatches their events
//! and undoes their effects. Nothing here knows of WebAssembly, files or AI.
//!
//! An *entry* is one configured plugin, and a [`Spec`] describes it. The [`Kernel`] keeps one
//! *fiber* for each entry, which tracks the entry's state across restarts. A fiber starts its
//! plugin once the providers of the services that it imports are running. One run of a plugin, from
//! start to unload, is a *life*, and is represented by a [`Scope`]. Each piece of work in a scope
//! is a [`Call`].

#![warn(missing_docs)]

mod authority;
mod bus;
mod call;
mod callback;
mod children;
mod config;
mod effects;
mod embedder;
mod error;
mod events;
mod life;
mod listener;
mod scope;
mod spec;
mod status;
#[cfg(test)]
mod tests;
mod trace;
mod tree;
mod wiring;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::timeout};

pub use self::{
    authority::{Authority, covers, covers_all, refusal},
    call::{Call, Entered, Wait},
    callback::{Callback, Handler},
    effects::Effect,
    error::{Error, Result},
    life::run_alone,
    listener::ListenOptions,
    scope::Scope,
    spec::{Bounds, Exports, Interface, Plugin, Spec},
    status::{Node, State, Status},
    trace::{Record, TRACE},
    wiring::{Conflict, check},
};
use self::{bus::Bus, children::SpecSet, status::StatusQueue, trace::Observers, tree::Tree};

/// An entry's id.
pub type Id = Arc<str>;
/// One JSON value as text. The kernel passes it between plugins without parsing it.
pub type Json = Arc<str>;

/// How long anything waits for other plugins to come up, or for a listener to catch up.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long a call has to finish after it is cancelled.
const GRACE: Duration = Duration::from_secs(1);

/// A tree of plugins. Clones refer to the same tree. A kernel must be used inside a tokio runtime.
#[derive(Clone, Default)]
pub struct Kernel(Arc<Shared>);

#[derive(Default)]
struct Shared {
    tree: Mutex<Tree>,
    /// Notified after every change to `tree`.
    changed: Notify,
    bus: Bus,
    status_queue: StatusQueue,
    observers: Observers,
    near_timer: life::NearTimer,
    /// Set once the kernel is shutting down.
    hurried: AtomicBool,
    /// Lets one `apply` run at a time.
    applying: tokio::sync::Mutex<()>,
}

/// The plugins that a reload has told to take no new work. Those that still run when the reload ends
/// or is abandoned take work again.
struct Draining<'a>(&'a Kernel, Vec<Scope>);

impl Drop for Draining<'_> {
    fn drop(&mut self) {
        let Self(kernel, scopes) = self;
        if !kernel.0.hurried.load(Relaxed) {
            // The tree's lock keeps a plugin from starting to unload between the check and the reset.
            kernel.update(|_| {
                scopes.iter().filter(|scope| !scope.is_unloading()).for_each(Scope::stop_draining);
            });
        }
    }
}

impl Kernel {
    /// Replaces the tree's entries with `specs`. Only the entries that changed, and the entries
    /// that depend on them, are restarted.
    ///
    /// Calls in flight in those plugins have up to `drain` to finish against the old tree, and are
    /// then cancelled. This method returns once the change has begun; use [`Kernel::settled`] to
    /// wait until it is complete. If the specs conflict, nothing changes. If the future is dropped,
    /// the old plugins keep running.
    pub async fn apply(&self, specs: Vec<Arc<Spec>>, drain: Duration) -> Result<(), Conflict> {
        let _applying = self.0.applying.lock().await;
        let (_, plan) = self.0.tree.lock().spec_set.around(&specs)?;
        self.offer_configs(&plan).await;
        let draining = Draining(self, self.0.tree.lock().affected_by(&plan));
        let affected = &draining.1;
        let busy: Vec<&str> = affected.iter().filter(|s| s.is_busy()).map(|s| &**s.id()).collect();
        if !busy.is_empty() {
            tracing::info!("the reload waits for calls in flight in {}", busy.join(", "));
        }
        join_all(affected.iter().map(|scope| scope.drain(drain))).await;
        // Compute the plan again, because children may have been mounted or unmounted during the
        // wait.
        self.update(|tree| tree.enrol(&specs))
    }

    /// Waits until no fiber is loading, unloading or about to restart.
    pub async fn settled(&self) {
        self.until(|tree| tree.is_settled().then_some(())).await;
    }

    /// Waits until the tree has settled and the entry `id` is not running. Returns the entry's
    /// status if it is pending or failed, and `None` if it is not in the tree.
    pub async fn down(&self, id: &str) -> Option<Status> {
        self.until(|tree| {
            let status = tree.status(id);
            let up = status.as_ref().is_some_and(|status| status.state == State::Active);
            (tree.is_settled() && !up).then_some(status)
        })
        .await
    }

    /// Cancels all calls, lets listeners catch up, and unloads everything.
    pub async fn shutdown(&self) {
        self.0.hurried.store(true, Relaxed);
        let scopes = self.0.tree.lock().scopes();
        join_all(scopes.iter().map(|scope| scope.abort())).await;
        drop(scopes);
        let _ = timeout(GRACE, self.0.bus.flush(None)).await;
        self.update(|tree| {
            tree.spec_set = SpecSet::default();
            tree.commit(wiring::Plan::new());
        });
        self.settled().await;
    }

    /// Returns how long a cleanup may take, given its plugin's `limit`. The time is capped during a
    /// shutdown.
    fn cleanup_time(&self, limit: Duration) -> Duration {
        if self.0.hurried.load(Relaxed) { limit.min(2 * GRACE) } else { limit }
    }

    /// Applies `change` to the tree, then starts and stops fibers as the new state requires.
    fn update<T>(&self, change: impl FnOnce(&mut Tree) -> T) -> T {
        let mut tree = self.0.tree.lock();
        let outcome = change(&mut tree);
        tree.advance(self);
        drop(tree);
        self.0.changed.notify_waiters();
        outcome
    }

    /// Like [`Kernel::until`], for a condition that depends only on the fiber `id`. Changes to
    /// other fibers do not wake the waiting task.
    async fn until_at<T>(&self, id: &str, ready: impl Fn(&Tree) -> Option<T>) -> T {
        loop {
            let changed = {
                let mut tree = self.0.tree.lock();
                if let Some(value) = ready(&tree) {
                    return value;
                }
                tree.watch(id)
            };
            let _ = changed.await;
        }
    }

    async fn until<T>(&self, mut ready: impl FnMut(&Tree) -> Option<T>) -> T {
        loop {
            let changed = self.0.changed.notified();
            if let Some(value) = ready(&self.0.tree.lock()) {
                return value;
            }
            changed.await;
        }
    }
}

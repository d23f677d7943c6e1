//! Runs one life of a fiber, from its start to the end of its cleanup. This is the asynchronous
//! half of the scheduler: `tree` decides on transitions, and this module carries them out.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};

use super::{Error, Exports, GRACE, Id, Kernel, Result, Scope, Spec, call, tree::Blame};

/// Starts the plugin, enforces its time limit until the tree tells it to stop, and then undoes its
/// effects.
pub(super) async fn live(scope: Scope) {
    let kernel = scope.kernel();
    kernel.0.near_timer.keep();
    let run = async {
        // The futures for starting and stopping are boxed, so that they take up no memory while the
        // plugin is merely running.
        match Box::pin(start(&scope)).await {
            Ok(()) => kernel.update(|tree| tree.started(&scope)),
            // The plugin is already unloading. If it crashed, the tree has been told. Otherwise the
            // tree itself ended this life, and the start's error is of no interest.
            Err(_) if scope.is_unloading() => {}
            Err(error) => kernel.update(|tree| tree.failed(kernel, &scope, error, Blame::Plugin)),
        }
        call::watchdog(&scope).await;
    };
    let unload = async {
        scope.torn_down().await;
        kernel.0.near_timer.keep();
        Box::pin(stop(&scope)).await;
    };
    tokio::select! {
        biased;
        () = unload => {}
        () = run => {}
    }
    Box::pin(scope.end()).await;
    kernel.update(|tree| tree.ended(&scope));
}

/// Starts `spec` outside any tree, with no providers, and stops it again. Returns its exports.
pub async fn run_alone(spec: Spec) -> Result<Option<Exports>> {
    let scope = Scope::new(Kernel::default(), Arc::new(spec), Vec::new(), Vec::new());
    let started = start(&scope).await;
    scope.begin_unload();
    scope.end().await;
    scope.undo_effects().await;
    started.map(|()| scope.exports().cloned())
}

async fn start(scope: &Scope) -> Result<()> {
    let (spec, call) = (scope.spec(), scope.begin()?);
    let limit = spec.bounds.lifecycle;
    let Ok(exports) = timeout(limit, spec.plugin.start(call.clone())).await else {
        let error = overdue(scope, "its start", limit);
        scope.crash(error.clone());
        return Err(error);
    };
    scope.set_exports(exports?);
    Ok(())
}

async fn stop(scope: &Scope) {
    // A reload has already waited for earlier calls, so give the calls that began since then a
    // short time to finish. If the plugin or one of its providers has crashed, cancel them at once.
    let crashed = scope.is_dead() || scope.providers().iter().flatten().any(Scope::is_dead);
    scope.drain(if crashed { Duration::ZERO } else { GRACE }).await;
    let _ = timeout(GRACE, scope.kernel().0.bus.flush(Some(scope))).await;
    scope.undo_effects().await;
    scope.drain(GRACE).await;
}

pub(super) fn overdue(scope: &Scope, what: &str, limit: Duration) -> Error {
    let id = scope.id();
    Error::Limit(format!("`{id}` took more than {limit:?} over {what} (limits.lifecycle)"))
}

pub(super) fn restart_after(kernel: Kernel, id: Id, pause: Duration) {
    tokio::spawn(async move {
        sleep(pause).await;
        kernel.update(|tree| tree.rested(id));
    });
}

/// Keeps a short timer pending while plugins are starting and stopping, as an optimization.
///
/// Each start and stop sets timeouts, and tokio wakes another thread whenever a new timer is due
/// before all of its others. While this short timer is pending, those timeouts are not the
/// earliest, so they cause no wake-up.
#[derive(Default)]
pub(super) struct NearTimer(Arc<Mutex<()>>);

impl NearTimer {
    fn keep(&self) {
        if let Ok(pending) = self.0.clone().try_lock_owned() {
            tokio::spawn(sleep(Duration::from_millis(20)).map(|()| drop(pending)));
        }
    }
}

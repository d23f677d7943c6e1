//! One life of a fiber from start to end: the part of the scheduler that waits.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};

use super::{Error, Exports, GRACE, Id, Kernel, Result, Scope, Spec, call, tree::Blame};

/// Starts the plugin, watches it until the tree lets it go, and undoes what it did.
pub(super) async fn live(scope: Scope) {
    let kernel = scope.kernel();
    kernel.0.near_timer.keep();
    let run = async {
        // The start and the end are boxed, so that a life does not carry room for them meanwhile.
        match Box::pin(start(&scope)).await {
            Ok(()) => kernel.update(|tree| tree.started(&scope)),
            // The tree has heard of a crash, and needs no reason from a start that it cut short.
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
    // Calls that began after a reload's own wait get to finish. After a crash they cannot.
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

/// Each start and stop sets timers, and tokio wakes another thread for a timer that is its earliest.
/// So while plugins come and go, a nearer one is kept pending.
#[derive(Default)]
pub(super) struct NearTimer(Arc<Mutex<()>>);

impl NearTimer {
    fn keep(&self) {
        if let Ok(pending) = self.0.clone().try_lock_owned() {
            tokio::spawn(sleep(Duration::from_millis(20)).map(|()| drop(pending)));
        }
    }
}

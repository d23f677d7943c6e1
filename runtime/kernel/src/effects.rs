//! A plugin's effects, and how to undo them. An effect is anything that must be undone when the
//! plugin unloads, such as a listener, a timer or a child.
//!
//! Each effect is one line in the plugin's *ledger*. The kernel keeps the ledger because a guest
//! cannot be trusted to clean up, and dropping a guest's store runs none of its destructors.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};
use tokio_util::sync::CancellationToken;

use super::{Call, Callback, Error, Result, Scope, Spec, life::overdue};

/// An effect's label is truncated to this many characters.
const LABEL: usize = 120;

#[derive(Default)]
pub(super) struct Ledger(Mutex<Lines>);

#[derive(Default)]
struct Lines {
    by_age: BTreeMap<u64, Line>,
    written: u64,
}

struct Line {
    label: String,
    undo: Undo,
}

enum Undo {
    Host(Box<dyn FnOnce() + Send>),
    Plugin(Callback),
    Child(Arc<Spec>),
}

impl Ledger {
    pub fn labels(&self) -> Vec<String> {
        self.0.lock().by_age.values().map(|line| line.label.clone()).collect()
    }
}

/// A handle to one effect in a plugin's ledger. Dropping the handle does not undo the effect.
#[derive(Clone)]
pub struct Effect {
    scope: Scope,
    line: u64,
}

impl Effect {
    /// Undoes the effect now, as part of `call`. Later calls do nothing.
    pub async fn dispose(&self, call: &Call) {
        // At the maximum call depth the cleanup could not be called. Leave the effect in the
        // ledger, so that it is undone when the plugin unloads.
        if call.is_deepest() {
            return;
        }
        let line = self.scope.0.ledger.0.lock().by_age.remove(&self.line);
        if let Some(line) = line {
            line.undo(call).await;
        }
    }

    /// Removes the effect from the ledger without undoing it.
    pub(super) fn forget(&self) {
        let line = self.scope.0.ledger.0.lock().by_age.remove(&self.line);
        drop(line);
    }
}

impl Scope {
    /// Runs `undo` when the plugin unloads.
    pub fn effect(&self, label: &str, undo: impl FnOnce() + Send + 'static) -> Result<Effect> {
        self.record(label, Undo::Host(Box::new(undo)))
    }

    /// Calls `cleanup` when this plugin unloads. The callback may belong to another plugin.
    pub fn defer(&self, label: &str, cleanup: Callback) -> Result<Effect> {
        self.record(label, Undo::Plugin(cleanup))
    }

    /// Calls `tick` every `period`, which is at least a millisecond, until the effect is undone.
    pub fn set_interval(&self, period: Duration, tick: Callback) -> Result<Effect> {
        let (scope, stop) = (self.clone(), CancellationToken::new());
        let stopped = stop.clone();
        let effect = self.effect("timer", move || stop.cancel())?;
        self.spawn(async move {
            let mut ticks = interval(period.max(Duration::from_millis(1)));
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            ticks.tick().await;
            while stopped.run_until_cancelled(ticks.tick()).await.is_some() {
                let Ok(call) = scope.begin() else { return };
                if let Err(error) = tick.call(&call, "null".into(), None).await {
                    scope.report("a timer", &error);
                }
            }
        });
        Ok(effect)
    }

    pub(super) fn record_child(&self, spec: Arc<Spec>) -> Result<Effect> {
        self.record(&format!("child {}", spec.id), Undo::Child(spec))
    }

    pub(super) fn refuse_if_unloading(&self) -> Result<()> {
        if self.is_unloading() {
            return Err(Error::Unavailable(format!(
                "`{}` is unloading and can add no effect",
                self.id()
            )));
        }
        Ok(())
    }

    fn record(&self, label: &str, undo: Undo) -> Result<Effect> {
        let (id, limit) = (self.id(), self.spec().bounds.effects);
        let mut lines = self.0.ledger.0.lock();
        self.refuse_if_unloading()?;
        if lines.by_age.len() >= limit {
            return Err(Error::Limit(format!("`{id}` has {limit} effects (limits.effects)")));
        }
        lines.written += 1;
        let line = lines.written;
        lines.by_age.insert(line, Line { label: label.chars().take(LABEL).collect(), undo });
        Ok(Effect { scope: self.clone(), line })
    }

    /// Undoes every effect, newest first. A cleanup that fails or hangs does not stop the rest. The
    /// plugin's own cleanups share one time limit, because with a limit for each, a plugin could
    /// stall its unload by registering a thousand slow ones.
    pub(super) async fn undo_effects(&self) {
        let mut spent = Duration::ZERO;
        while let Some((_, line)) = { self.0.ledger.0.lock().by_age.pop_last() } {
            let (call, limit) =
                (self.begin_cleanup(), self.kernel().cleanup_time(self.spec().bounds.lifecycle));
            let own = matches!(&line.undo, Undo::Plugin(cleanup) if cleanup.owner() == Some(self));
            let (what, began) = (format!("the cleanup `{}`", line.label), Instant::now());
            let left = if own { limit.saturating_sub(spent) } else { limit };
            if timeout(left, line.undo(&call)).await.is_err() {
                let error = overdue(self, &what, limit);
                if own { self.crash(error) } else { self.report(&what, &error) }
            }
            spent += if own { began.elapsed() } else { Duration::ZERO };
        }
    }
}

impl Line {
    async fn undo(self, call: &Call) {
        match self.undo {
            Undo::Host(undo) => undo(),
            Undo::Child(spec) => call.scope().kernel().unmount(&spec).await,
            Undo::Plugin(cleanup) if cleanup.owner().is_some_and(Scope::is_dead) => {}
            Undo::Plugin(cleanup) => {
                if let Err(error) = cleanup.call(call, "null".into(), None).await {
                    call.scope().report(&format!("the cleanup `{}`", self.label), &error);
                }
            }
        }
    }
}

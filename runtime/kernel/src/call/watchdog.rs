//! Enforces `limits.time`.

use std::{collections::HashSet, sync::atomic::Ordering::SeqCst};

use tokio::time::sleep;

use super::{Call, Kind, Wait};
use crate::{Error, Scope};

/// The watchdog takes this many samples in each period of `limits.time`.
const TICKS: u32 = 20;

/// Crashes the plugin when a call into it runs for longer than `limits.time`. This function never
/// returns.
///
/// The watchdog samples the calls in flight at intervals, so that no call has to set a timer of its
/// own. A sample does not count against a call that has been waiting for another plugin or the user
/// since the previous sample, so only the plugin that is actually slow is blamed.
pub(crate) async fn watchdog(scope: &Scope) {
    let (in_flight, limit) = (&scope.0.calls, scope.spec().bounds.time);
    loop {
        if !scope.is_busy() {
            in_flight.arrived.notified().await;
        }
        sleep(limit / TICKS).await;
        let (into, asks): (Vec<_>, Vec<_>) =
            in_flight.snapshot().into_iter().partition(|c| matches!(c.0.kind, Kind::Into { .. }));
        let stuck = |c: &&Call| c.0.ticks.fetch_add(1, SeqCst) > 0 && c.0.waiting.load(SeqCst) > 0;
        let stuck: Vec<&Call> = asks.iter().filter(stuck).collect();
        if stuck.iter().any(|call| call.0.kind == Kind::Asks(Wait::Frozen)) {
            continue;
        }
        let paused: HashSet<u64> = stuck.iter().flat_map(|c| c.waiters()).map(|c| c.0.id).collect();
        let is_queued = |call: &Call| call.0.waiting.load(SeqCst) > 0;
        let counted = into.iter().filter(|call| !paused.contains(&call.0.id) && !is_queued(call));
        let overdue: Vec<&Call> =
            counted.filter(|call| call.0.ticks.fetch_add(1, SeqCst) >= TICKS).collect();
        if !overdue.is_empty() {
            let id = scope.id();
            let message = format!("`{id}` did not finish a call within {limit:?} (limits.time)");
            scope.crash_while_serving(Error::Limit(message), overdue);
        }
    }
}

//! Enforces `limits.calls`, in such a way that one caller cannot use up another's share.
//!
//! A plugin serves up to `limits.calls` calls at once, and further calls wait in a queue. For each
//! call that it serves, the plugin may also have up to `limits.calls` requests of its own in
//! flight. A request beyond that fails instead of waiting, because the requests that hold the slots
//! may themselves be waiting for the new one.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use super::{Entered, Kind};
use crate::{Error, Result, Scope};

/// Counts the requests that a plugin has in flight for one call, or for no call at all.
#[derive(Default)]
pub(super) struct Requests(AtomicUsize);

/// Counts as one request in flight until it is dropped. The callee shares ownership of the slot, so
/// a plugin cannot get around the limit by abandoning requests that are still being served.
pub(super) struct Slot(Arc<Requests>);

impl Requests {
    pub fn take_slot(self: &Arc<Self>, scope: &Scope) -> Result<Slot> {
        let (slot, limit) = (Slot(self.clone()), scope.spec().bounds.calls);
        if self.0.fetch_add(1, SeqCst) >= limit {
            let id = scope.id();
            return Err(Error::Limit(format!("`{id}` has {limit} calls in flight (limits.calls)")));
        }
        Ok(slot)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, SeqCst);
    }
}

impl Entered {
    /// Waits until the plugin has room to serve this call. The wait does not count against
    /// `limits.time`, and it ends with an error if the call is cancelled.
    ///
    /// A re-entrant call is admitted at once, because the outer call holds a permit and is waiting
    /// for it, so queueing could deadlock. The delivery of an `emit` is also admitted at once,
    /// because it has already passed through its listener's queue.
    pub async fn admitted(mut self) -> Result<Self> {
        if self.0.is_reentrant || !matches!(self.0.kind, Kind::Into { awaited: true, .. }) {
            return Ok(self);
        }
        let capacity = self.scope().0.calls.capacity.clone();
        self.permit = match capacity.clone().try_acquire_owned() {
            Ok(permit) => Some(permit),
            Err(_) => {
                let _pause = self.pause_timeout();
                Box::pin(self.cancellable(capacity.acquire_owned())).await?.ok()
            }
        };
        Ok(self)
    }
}

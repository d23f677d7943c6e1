//! Detects a call that could never return, because its callee is blocked (`Wait::Frozen`) in a
//! request that is waiting for that same call.

use std::{collections::HashSet, sync::atomic::Ordering::SeqCst};

use super::{Call, Kind, Wait};
use crate::{Error, Result, Scope};

impl Call {
    /// Fails if `callee` is blocked in a request that cannot finish until this call returns.
    pub(crate) fn refuse_deadlock(&self, callee: &Scope) -> Result<()> {
        if callee.0.calls.frozen.load(SeqCst) == 0 {
            return Ok(());
        }
        // Search everything that is waiting for this call. That includes the call's chain of
        // callers. If one of those callers is frozen, it also includes every call in that caller's
        // plugin, and their callers in turn.
        let mut seen = HashSet::new();
        let mut queue = vec![(self.clone(), vec![callee.id().clone()])];
        while let Some((call, mut cycle)) = queue.pop() {
            for waiter in call.waiters() {
                let scope = waiter.scope();
                cycle.push(scope.id().clone());
                if waiter.0.kind != Kind::Asks(Wait::Frozen) || waiter.has_left() {
                    continue;
                }
                if scope == callee {
                    cycle.dedup();
                    cycle.reverse();
                    return Err(Error::Limit(format!(
                        "deadlock: `{}` is blocked in a call and cannot be re-entered ({})",
                        callee.id(),
                        cycle.join(" → ")
                    )));
                }
                if seen.insert(scope.id().clone()) {
                    queue.extend(scope.0.calls.snapshot().into_iter().map(|c| (c, cycle.clone())));
                }
            }
        }
        Ok(())
    }

    fn has_left(&self) -> bool {
        !self.scope().0.calls.calls.lock().contains_key(&self.0.id)
    }
}

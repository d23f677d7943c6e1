//! The context that every call carries, and the record of which calls are in flight.
//!
//! A call is a frame that points to the frame that caused it. Two kinds of frame alternate along a
//! chain: one for a call *into* a plugin, then one for each request that the plugin makes (*asks
//! for*) while it serves that call. Cancellation, draining, time limits and deadlock detection all
//! work by walking these frames.

mod capacity;
mod deadlock;
mod watchdog;

use std::{
    collections::BTreeMap,
    iter,
    ops::Deref,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use self::capacity::{Requests, Slot};
pub(super) use self::watchdog::watchdog;
use super::{Error, GRACE, Id, Json, Result, Scope, Spec};

/// How many calls between plugins may be nested.
const MAX_DEPTH: u32 = 128;
static FRAMES: AtomicU64 = AtomicU64::new(0);

/// The context of some work in a plugin. Clones share it.
#[derive(Clone)]
pub struct Call(Arc<Frame>);

struct Frame {
    /// Taken from a global counter, so a later frame has a higher id.
    id: u64,
    scope: Scope,
    parent: Option<Call>,
    kind: Kind,
    depth: u32,
    /// The realms that the call is in, outermost first.
    realms: Arc<[Arc<str>]>,
    /// The cancel signal. It is created only when something fires it or waits for it, which most
    /// calls never need.
    cancel: OnceLock<CancellationToken>,
    /// Shared by all frames of this plugin that stem from one call into it.
    requests: Arc<Requests>,
    /// Whether an earlier frame of the same plugin led to this one.
    is_reentrant: bool,
    slot: Weak<Slot>,
    /// The number of live [`TimeoutPause`] guards on this frame: one for each wait that is not the
    /// plugin's fault, such as a wait for another plugin or for the user.
    waiting: AtomicU32,
    /// How many of the watchdog's samples have counted this frame.
    ticks: AtomicU32,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Work that no other call caused, such as a start, a timer's tick or a cleanup.
    Root,
    /// A call into the plugin. If `awaited` is false it delivers an `emit`.
    Into { listener: Option<u64>, awaited: bool },
    /// A request by the plugin.
    Asks(Wait),
}

/// What a plugin can do while it waits for the answer to one of its requests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    /// The plugin keeps serving other calls while it waits.
    Working,
    /// The plugin is blocked, and can run nothing else until the answer comes.
    Frozen,
    /// The plugin is only passing time, as in a sleep. A reload does not wait for such a request.
    Idle,
}

/// A guard for a call. The call counts as in flight until the guard is dropped.
pub struct Entered {
    call: Call,
    _slot: Option<Arc<Slot>>,
    /// Set by [`Entered::admitted`].
    permit: Option<OwnedSemaphorePermit>,
    _pause: Option<TimeoutPause>,
}

/// While this guard exists, the call's time does not count against `limits.time`.
pub struct TimeoutPause(Call);

pub(super) struct InFlight {
    calls: Mutex<BTreeMap<u64, Call>>,
    /// One permit for each call that the plugin may serve at once.
    capacity: Arc<Semaphore>,
    /// Counts the requests that the plugin makes while it is not serving any call.
    requests: Arc<Requests>,
    frozen: AtomicU32,
    draining: AtomicBool,
    arrived: Notify,
    left: Notify,
}

impl InFlight {
    pub fn new(limit: usize) -> Self {
        Self {
            calls: Mutex::default(),
            capacity: Arc::new(Semaphore::new(limit.min(Semaphore::MAX_PERMITS))),
            requests: Arc::default(),
            frozen: AtomicU32::new(0),
            draining: AtomicBool::new(false),
            arrived: Notify::new(),
            left: Notify::new(),
        }
    }

    fn snapshot(&self) -> Vec<Call> {
        self.calls.lock().values().cloned().collect()
    }

    /// Waits until no call older than `frame` is left.
    async fn past(&self, frame: u64) {
        loop {
            let left = self.left.notified();
            if self.calls.lock().range(..frame).next().is_none() {
                return;
            }
            left.await;
        }
    }
}

impl Scope {
    /// Begins work that no other call caused. Fails if the plugin has crashed or unloaded.
    pub fn begin(&self) -> Result<Entered> {
        self.death().map_or_else(|| Ok(self.begin_cleanup()), Err)
    }

    /// Like [`Scope::begin`], but also returns `None` once the plugin is unloading or a reload is
    /// waiting for its calls to finish.
    pub fn hold(&self) -> Option<Entered> {
        let held = self.begin().ok()?;
        (!self.is_leaving()).then_some(held)
    }

    /// Whether the plugin is unloading, or a reload is waiting to unload it.
    pub(super) fn is_leaving(&self) -> bool {
        self.0.calls.draining.load(SeqCst) || self.is_unloading()
    }

    /// Begins a request by the plugin. `parent` is the call that the plugin is serving, or `None`
    /// if the plugin is acting on its own.
    pub fn ask(&self, parent: Option<&Call>, wait: Wait) -> Result<Entered> {
        self.ask_in(None, parent, wait)
    }

    /// Like [`Scope::ask`], but if `realm` is given, the request is in that realm as well as in
    /// those of `parent`.
    pub fn ask_in(
        &self,
        realm: Option<&str>,
        parent: Option<&Call>,
        wait: Wait,
    ) -> Result<Entered> {
        let mut frame = Frame::new(self, parent, Kind::Asks(wait));
        let slot = Arc::new(frame.requests.take_slot(self)?);
        frame.slot = Arc::downgrade(&slot);
        if let Some(realm) = realm.filter(|realm| !frame.is_in(realm)) {
            frame.realms = frame.realms.iter().cloned().chain([realm.into()]).collect();
        }
        Ok(frame.enter(Some(slot), None))
    }

    /// Cancels every call in flight in this plugin, and every call that those are waiting for.
    pub fn cancel_calls(&self) {
        self.0.calls.snapshot().iter().for_each(Call::cancel);
    }

    /// Cancels every request in flight that the plugin has made in `realm`.
    pub fn cancel_in(&self, realm: &str) {
        let is_asked = |call: &&Call| matches!(call.0.kind, Kind::Asks(_)) && call.is_in(realm);
        self.0.calls.snapshot().iter().filter(is_asked).for_each(Call::cancel);
    }

    /// Like [`Scope::begin`], but also works after a crash, because a crashed plugin's effects must
    /// still be undone.
    pub(super) fn begin_cleanup(&self) -> Entered {
        Frame::new(self, None, Kind::Root).enter(None, None)
    }

    pub(super) fn is_busy(&self) -> bool {
        !self.0.calls.calls.lock().is_empty()
    }

    /// Cancels the plugin's calls for a shutdown, and waits up to `GRACE` for them to finish. The
    /// handling of events that were already emitted is not cancelled.
    pub(super) async fn abort(&self) {
        let calls = &self.0.calls;
        calls.draining.store(true, SeqCst);
        let is_delivery = |call: &Call| matches!(call.0.kind, Kind::Into { awaited: false, .. });
        calls
            .snapshot()
            .iter()
            // Cancel each chain at its outermost caller. Otherwise a caller that is not yet
            // cancelled could see its callee give up.
            .filter_map(|call| call.waiters().last())
            .filter(|top| !is_delivery(top))
            .for_each(Call::cancel);
        let _ = timeout(GRACE, calls.past(FRAMES.load(SeqCst))).await;
    }

    /// Lets the plugin take new calls again, after a reload that drained it was abandoned.
    pub(super) fn stop_draining(&self) {
        self.0.calls.draining.store(false, SeqCst);
    }

    /// Waits up to `patience` for the calls that are now in flight to finish. If any remain,
    /// cancels the plugin's calls and waits up to `GRACE` more.
    pub(super) async fn drain(&self, patience: Duration) {
        let calls = &self.0.calls;
        calls.draining.store(true, SeqCst);
        let now = FRAMES.load(SeqCst);
        if timeout(patience, calls.past(now)).await.is_err() {
            self.cancel_calls();
            let _ = timeout(GRACE, calls.past(now)).await;
        }
    }
}

impl Frame {
    fn new(scope: &Scope, parent: Option<&Call>, kind: Kind) -> Self {
        let earlier = parent.and_then(|parent| parent.causes().find(|call| call.scope() == scope));
        let requests = match (earlier, kind) {
            (Some(earlier), _) => earlier.0.requests.clone(),
            (None, Kind::Into { .. }) => Arc::default(),
            (None, _) => scope.0.calls.requests.clone(),
        };
        Self {
            requests,
            is_reentrant: earlier.is_some(),
            id: FRAMES.fetch_add(1, SeqCst),
            scope: scope.clone(),
            parent: parent.cloned(),
            kind,
            depth: parent.map_or(0, |p| p.0.depth) + u32::from(matches!(kind, Kind::Into { .. })),
            realms: parent.map(|parent| parent.0.realms.clone()).unwrap_or_default(),
            cancel: OnceLock::new(),
            slot: Weak::new(),
            waiting: AtomicU32::new(0),
            ticks: AtomicU32::new(0),
        }
    }

    fn is_in(&self, realm: &str) -> bool {
        self.realms.iter().any(|own| **own == *realm)
    }

    fn enter(self, slot: Option<Arc<Slot>>, pause: Option<TimeoutPause>) -> Entered {
        let call = Call(Arc::new(self));
        let calls = &call.scope().0.calls;
        if call.0.kind != Kind::Asks(Wait::Idle) {
            calls.calls.lock().insert(call.0.id, call.clone());
        }
        match call.0.kind {
            Kind::Asks(Wait::Frozen) => _ = calls.frozen.fetch_add(1, SeqCst),
            Kind::Into { .. } => calls.arrived.notify_one(),
            _ => {}
        }
        Entered { call, _slot: slot, permit: None, _pause: pause }
    }
}

impl Call {
    /// The plugin that is doing the work.
    pub fn scope(&self) -> &Scope {
        &self.0.scope
    }

    /// The realms that the call is in, outermost first. A realm is a named context, such as a
    /// conversation, that a call inherits from its caller.
    pub fn realms(&self) -> &[Arc<str>] {
        &self.0.realms
    }

    pub(super) fn is_in(&self, realm: &str) -> bool {
        self.0.is_in(realm)
    }

    /// Whether the call is in every realm that `spec` is bound to.
    pub(super) fn concerns(&self, spec: &Spec) -> bool {
        spec.realms.iter().all(|realm| self.is_in(realm))
    }

    /// The ids of the entries whose calls led to this one, outermost first and ending with this
    /// call's own entry.
    pub fn chain(&self) -> Vec<Id> {
        let mut chain: Vec<Id> = self.causes().map(|call| call.scope().id().clone()).collect();
        chain.dedup();
        chain.reverse();
        chain
    }

    /// Returns the layers of config, outermost first, that the consumer behind this call has under
    /// `intercept` for `service`. The result is empty unless this call's plugin provides `service`.
    /// Wrappers of the service are skipped when looking for the consumer.
    pub fn intercept(&self, service: &str) -> Vec<Json> {
        let provides =
            |call: &&Call| call.scope().spec().exports.iter().any(|export| export.name == service);
        let consumer = self.waiters().find(|call| !provides(call)).filter(|_| provides(&self));
        consumer
            .and_then(|call| call.scope().spec().intercept.get(service).cloned())
            .unwrap_or_default()
    }

    /// Fires the cancel signal of this call and of every call that it is waiting for, directly or
    /// indirectly.
    pub fn cancel(&self) {
        self.signal().cancel();
    }

    /// Whether the cancel signal has fired.
    pub fn is_cancelled(&self) -> bool {
        self.waiters()
            .find_map(|call| call.0.cancel.get())
            .is_some_and(CancellationToken::is_cancelled)
    }

    fn signal(&self) -> &CancellationToken {
        let inherit = |waiter: &Call| waiter.signal().child_token();
        self.0
            .cancel
            .get_or_init(|| self.waiters().nth(1).map_or_else(CancellationToken::new, inherit))
    }

    /// Runs `work` unless the cancel signal fires first.
    pub async fn cancellable<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.signal().run_until_cancelled(work).await.ok_or(Error::Cancelled)
    }

    /// Pauses the call's time limit (`limits.time`) until the returned guard is dropped. Use it for
    /// a wait that is not the plugin's fault.
    pub fn pause_timeout(&self) -> TimeoutPause {
        self.0.waiting.fetch_add(1, SeqCst);
        TimeoutPause(self.clone())
    }

    /// Begins a call into `callee` that this one waits for.
    pub fn enter(&self, callee: &Scope) -> Result<Entered> {
        self.enter_listener(callee, None, true)
    }

    pub(super) fn enter_listener(
        &self,
        callee: &Scope,
        listener: Option<u64>,
        awaited: bool,
    ) -> Result<Entered> {
        if let Some(error) = callee.death() {
            return Err(error);
        }
        if self.is_deepest() {
            let (from, to) = (self.scope().id(), callee.id());
            let message = format!("calls are nested {MAX_DEPTH} deep, from `{from}` into `{to}`");
            return Err(Error::Limit(message));
        }
        let frame = Frame::new(callee, Some(self), Kind::Into { listener, awaited });
        if !awaited {
            return Ok(frame.enter(None, None));
        }
        let pause = (callee != self.scope()).then(|| self.pause_timeout());
        let entered = frame.enter(self.0.slot.upgrade(), pause);
        // Check for a deadlock only after the frame is registered. If two calls complete a cycle at
        // the same moment, at least one of them then sees the other.
        self.refuse_deadlock(callee)?;
        Ok(entered)
    }

    /// Whether this call is at the maximum depth, so that no further call can be nested in it.
    pub(super) fn is_deepest(&self) -> bool {
        self.0.depth >= MAX_DEPTH
    }

    pub(super) fn was_caused_by(&self, entry: &Id) -> bool {
        self.causes().any(|call| call.scope().id() == entry)
    }

    /// Whether this is an awaited call that originated in a plugin that does not depend on the
    /// callee. A crash during such a call can be blamed on the caller. A dependent is excluded
    /// because it restarts together with the callee, and could repeat the same call on every start.
    pub(super) fn is_from_independent_caller(&self) -> bool {
        let origin = self.causes().last().map_or(self.scope(), Call::scope);
        matches!(self.0.kind, Kind::Into { awaited: true, .. }) && !origin.depends_on(self.scope())
    }

    pub(super) fn was_caused_by_listener(&self, id: u64) -> bool {
        self.causes()
            .any(|call| matches!(call.0.kind, Kind::Into { listener, .. } if listener == Some(id)))
    }

    /// Iterates over this frame and all of its ancestors, innermost first.
    fn causes(&self) -> impl Iterator<Item = &Call> {
        iter::successors(Some(self), |call| call.0.parent.as_ref())
    }

    /// Iterates over this frame and the ancestors that are waiting for it. The walk ends at the
    /// delivery of an `emit`, because the emitter does not wait for that.
    fn waiters(&self) -> impl Iterator<Item = &Call> {
        iter::successors(Some(self), |call| match call.0.kind {
            Kind::Into { awaited: false, .. } => None,
            _ => call.0.parent.as_ref(),
        })
    }
}

impl Deref for Entered {
    type Target = Call;

    fn deref(&self) -> &Call {
        &self.call
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        let calls = &self.scope().0.calls;
        if self.0.kind == Kind::Asks(Wait::Frozen) {
            calls.frozen.fetch_sub(1, SeqCst);
        }
        calls.calls.lock().remove(&self.0.id);
        if calls.draining.load(SeqCst) {
            calls.left.notify_waiters();
        }
    }
}

impl Drop for TimeoutPause {
    fn drop(&mut self) {
        self.0.0.waiting.fetch_sub(1, SeqCst);
    }
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        self.0.id == other.0.id
    }
}

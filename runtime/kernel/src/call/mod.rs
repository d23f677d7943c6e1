//! The context that every call carries, and the account of what is in flight.
//!
//! A call is a frame that points to the frame that caused it. Frames alternate: one that comes
//! *into* a plugin, then one for each thing that the plugin *asks for* while serving it. Cancelling,
//! draining, time limits and finding deadlocks are all walks over these frames.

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
    /// Grows with time.
    id: u64,
    scope: Scope,
    parent: Option<Call>,
    kind: Kind,
    depth: u32,
    /// Outermost first.
    realms: Arc<[Arc<str>]>,
    /// Made only once someone fires it or waits for it, which for most calls is never.
    cancel: OnceLock<CancellationToken>,
    /// Shared by all frames of this plugin that stem from one call into it.
    requests: Arc<Requests>,
    /// Whether an earlier frame of the same plugin led to this one.
    is_reentrant: bool,
    slot: Weak<Slot>,
    /// How many other plugins or people it is waiting for.
    waiting: AtomicU32,
    /// How often the watchdog has counted it.
    ticks: AtomicU32,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Work that nothing caused: a start, a tick, a cleanup.
    Root,
    /// A call into the plugin. If `awaited` is false it delivers an `emit`.
    Into { listener: Option<u64>, awaited: bool },
    /// A request by the plugin.
    Asks(Wait),
}

/// How a plugin waits for what it asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    /// It goes on serving other calls meanwhile.
    Working,
    /// It can run nothing else until the answer comes.
    Frozen,
    /// It has nothing to do, as in a sleep. A reload does not wait for this.
    Idle,
}

/// A call that is in flight until this is dropped.
pub struct Entered {
    call: Call,
    _slot: Option<Arc<Slot>>,
    /// Set by [`Entered::admitted`].
    permit: Option<OwnedSemaphorePermit>,
    _pause: Option<TimeoutPause>,
}

/// Stops a call's clock until it is dropped.
pub struct TimeoutPause(Call);

pub(super) struct InFlight {
    calls: Mutex<BTreeMap<u64, Call>>,
    /// One permit for each call that the plugin may serve at once.
    capacity: Arc<Semaphore>,
    /// The requests that belong to no call.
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
    /// Begins work that no call caused.
    pub fn begin(&self) -> Result<Entered> {
        self.death().map_or_else(|| Ok(self.begin_cleanup()), Err)
    }

    /// Like [`Scope::begin`], but refused once a reload is waiting for this plugin to finish.
    pub fn hold(&self) -> Option<Entered> {
        let held = self.begin().ok()?;
        (!self.is_leaving()).then_some(held)
    }

    /// Whether it is unloading, or a reload is waiting to unload it.
    pub(super) fn is_leaving(&self) -> bool {
        self.0.calls.draining.load(SeqCst) || self.is_unloading()
    }

    /// Begins a request by the plugin, made while it serves `parent` or else on its own.
    pub fn ask(&self, parent: Option<&Call>, wait: Wait) -> Result<Entered> {
        self.ask_in(None, parent, wait)
    }

    /// Like [`Scope::ask`], in one more `realm` where one is given.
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

    /// Fires the cancel signal of every call in flight here, and of all that they led to.
    pub fn cancel_calls(&self) {
        self.0.calls.snapshot().iter().for_each(Call::cancel);
    }

    /// Fires the cancel signal of all that the plugin has asked for in `realm`.
    pub fn cancel_in(&self, realm: &str) {
        let is_asked = |call: &&Call| matches!(call.0.kind, Kind::Asks(_)) && call.is_in(realm);
        self.0.calls.snapshot().iter().filter(is_asked).for_each(Call::cancel);
    }

    /// A dead plugin's ledger is still undone, so this works in a dead scope.
    pub(super) fn begin_cleanup(&self) -> Entered {
        Frame::new(self, None, Kind::Root).enter(None, None)
    }

    pub(super) fn is_busy(&self) -> bool {
        !self.0.calls.calls.lock().is_empty()
    }

    /// Cancels all but the handling of events that were emitted, and waits a little.
    pub(super) async fn abort(&self) {
        let calls = &self.0.calls;
        calls.draining.store(true, SeqCst);
        let is_delivery = |call: &Call| matches!(call.0.kind, Kind::Into { awaited: false, .. });
        calls
            .snapshot()
            .iter()
            // From the top, so that no caller sees its callee give up while it is not cancelled itself.
            .filter_map(|call| call.waiters().last())
            .filter(|top| !is_delivery(top))
            .for_each(Call::cancel);
        let _ = timeout(GRACE, calls.past(FRAMES.load(SeqCst))).await;
    }

    /// Lets the plugin take new calls again, after a reload that drained it was abandoned.
    pub(super) fn stop_draining(&self) {
        self.0.calls.draining.store(false, SeqCst);
    }

    /// Gives the calls now in flight `patience` to finish, then cancels them and waits a little.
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

    /// What the call is part of, such as a conversation, outermost first.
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

    /// The entries that led here, outermost first.
    pub fn chain(&self) -> Vec<Id> {
        let mut chain: Vec<Id> = self.causes().map(|call| call.scope().id().clone()).collect();
        chain.dedup();
        chain.reverse();
        chain
    }

    /// What the consumer behind this call has under `intercept` for `service`, outermost first.
    /// Only a provider of that service is told, and its wrappers do not hide the consumer from it.
    pub fn intercept(&self, service: &str) -> Vec<Json> {
        let provides =
            |call: &&Call| call.scope().spec().exports.iter().any(|export| export.name == service);
        let consumer = self.waiters().find(|call| !provides(call)).filter(|_| provides(&self));
        consumer
            .and_then(|call| call.scope().spec().intercept.get(service).cloned())
            .unwrap_or_default()
    }

    /// Fires the cancel signal of this call and of all that it led to.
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

    /// Marks a wait that is not the plugin's fault, so that it does not count against `limits.time`.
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
        // Checked after entering, so that of two calls that close a cycle at once, one sees it.
        self.refuse_deadlock(callee)?;
        Ok(entered)
    }

    /// Whether no call can be nested in this one.
    pub(super) fn is_deepest(&self) -> bool {
        self.0.depth >= MAX_DEPTH
    }

    pub(super) fn was_caused_by(&self, entry: &Id) -> bool {
        self.causes().any(|call| call.scope().id() == entry)
    }

    /// Whether someone waits for this call who would not be restarted together with its plugin.
    /// A dependent would be, and could make the same call again on each start.
    pub(super) fn is_from_independent_caller(&self) -> bool {
        let origin = self.causes().last().map_or(self.scope(), Call::scope);
        matches!(self.0.kind, Kind::Into { awaited: true, .. }) && !origin.depends_on(self.scope())
    }

    pub(super) fn was_caused_by_listener(&self, id: u64) -> bool {
        self.causes()
            .any(|call| matches!(call.0.kind, Kind::Into { listener, .. } if listener == Some(id)))
    }

    /// This frame and all that led to it.
    fn causes(&self) -> impl Iterator<Item = &Call> {
        iter::successors(Some(self), |call| call.0.parent.as_ref())
    }

    /// This frame and all that wait for it.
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

//! One life of one plugin, as the rest of the program sees it.

use std::sync::{
    Arc, OnceLock, Weak,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use foldhash::{HashSet, HashSetExt};
use parking_lot::Mutex;
use tokio::{task::JoinHandle, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    Call, Error, Exports, Id, Interface, Json, Kernel, PATIENCE, Spec,
    call::InFlight,
    config::Config,
    effects::Ledger,
    listener::Listener,
    tree::{Blame, Tree},
};

/// How many errors of timers, listeners and cleanups are logged in one life.
const REPORTS: usize = 100;

/// One life of a plugin, from its start until it unloads. The scope owns the plugin's effects,
/// tasks and calls, and each restart creates a new scope. Clones refer to the same life and compare
/// equal.
#[derive(Clone)]
pub struct Scope(pub(super) Arc<Shared>);

pub(super) struct Shared {
    kernel: Kernel,
    spec: Arc<Spec>,
    wiring: Vec<Option<Id>>,
    providers: Vec<Option<Scope>>,
    pub config: Config,
    position: AtomicUsize,
    exports: OnceLock<Exports>,
    pub ledger: Ledger,
    pub calls: InFlight,
    pub listeners: Mutex<Vec<Weak<Listener>>>,
    tasks: TaskTracker,
    unloading: AtomicBool,
    reports: AtomicUsize,
    memory: AtomicUsize,
    /// Fires when the plugin's dependents have ended and its own cleanup may begin.
    teardown: CancellationToken,
    /// Why the plugin can no longer be called. `dead` fires once this is set.
    death: OnceLock<Error>,
    dead: CancellationToken,
}

impl PartialEq for Scope {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Scope {
    pub(super) fn new(
        kernel: Kernel,
        spec: Arc<Spec>,
        wiring: Vec<Option<Id>>,
        providers: Vec<Option<Scope>>,
    ) -> Self {
        Self(Arc::new(Shared {
            calls: InFlight::new(spec.bounds.calls),
            config: Config::new(spec.config.clone()),
            kernel,
            spec,
            wiring,
            providers,
            position: AtomicUsize::new(0),
            exports: OnceLock::new(),
            ledger: Ledger::default(),
            listeners: Mutex::default(),
            tasks: TaskTracker::new(),
            unloading: AtomicBool::new(false),
            reports: AtomicUsize::new(0),
            memory: AtomicUsize::new(0),
            teardown: CancellationToken::new(),
            death: OnceLock::new(),
            dead: CancellationToken::new(),
        }))
    }

    /// The id of the plugin's entry.
    pub fn id(&self) -> &Id {
        &self.0.spec.id
    }

    /// The entry, as it was when this life began.
    pub fn spec(&self) -> &Spec {
        &self.0.spec
    }

    /// The kernel that the plugin runs in.
    pub fn kernel(&self) -> &Kernel {
        &self.0.kernel
    }

    /// The provider of each of the spec's imports, or `None` for an optional import that has none.
    /// The providers never change during this life, and they outlive it unless they crash.
    pub fn providers(&self) -> &[Option<Scope>] {
        &self.0.providers
    }

    /// Returns the provider of the first import for which `is_meant` is true, if that import has
    /// one.
    pub fn provider(&self, is_meant: impl Fn(&Interface) -> bool) -> Option<&Scope> {
        self.0.providers.get(self.spec().imports.iter().position(is_meant)?)?.as_ref()
    }

    /// Returns the provider of the imported [extension](Interface::extensions) `name`. That is the
    /// provider of the service which it extends, if that exports the extension too.
    pub fn extension_provider(&self, name: &str) -> Option<&Scope> {
        let is_extended =
            |service: &Interface| service.extensions.iter().any(|own| own.name == name);
        self.provider(is_extended)
            .filter(|provider| provider.spec().exports.iter().any(is_extended))
    }

    /// The id of the entry that is wired to each import. For an optional import, that entry may not
    /// be running.
    pub fn wiring(&self) -> &[Option<Id>] {
        &self.0.wiring
    }

    /// What the plugin's start returned.
    pub fn exports(&self) -> Option<&Exports> {
        self.0.exports.get()
    }

    /// Runs `task` until it finishes, or until the plugin crashes or has unloaded. The entry's next
    /// life does not start until the task has been dropped.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        // Box the task, because each future that wraps it would otherwise reserve space for it
        // twice.
        let task = self.0.dead.clone().run_until_cancelled_owned(Box::pin(task));
        self.0.tasks.spawn(task);
    }

    /// Runs `work` on a thread that may block. It is never cancelled: the plugin's next life and a
    /// shutdown both wait until it has returned.
    pub fn spawn_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        self.0.tasks.spawn_blocking(work)
    }

    /// Saves `state`, so that the entry's next life can read it with [`Scope::kept`].
    pub fn keep(&self, state: Json) {
        self.0.kernel.0.tree.lock().keep(self.spec(), state);
    }

    /// What this or an earlier life gave to [`Scope::keep`].
    pub fn kept(&self) -> Option<Json> {
        self.0.kernel.0.tree.lock().kept(self.spec())
    }

    /// [`Scope::settled_in`] for a call that is in no realm.
    pub async fn settled(&self) {
        self.settled_in(&[]).await;
    }

    /// Waits up to 10 seconds, until no other plugin that a call in these `realms` can see is
    /// starting or stopping. A plugin that is stopping does not wait, since the others may be
    /// waiting for it.
    pub async fn settled_in(&self, realms: &[Arc<str>]) {
        let is_settled =
            |tree: &Tree| tree.moving_in(realms).all(|id| id == self.id()) || self.is_unloading();
        let _ = timeout(PATIENCE, self.0.kernel.until(|tree| is_settled(tree).then_some(()))).await;
    }

    /// Waits until the plugin has finished starting, or has begun to unload. This is for tasks that
    /// are spawned during the start, which can begin to run before the start has returned.
    pub async fn started(&self) {
        let loading = |tree: &Tree| tree.active(self.id()) != Some(self) && !self.is_unloading();
        self.0.kernel.until(|tree| (!loading(tree)).then_some(())).await;
    }

    /// Reports that the plugin can run no more code. Its calls fail with `error`, its effects are
    /// undone, and it restarts.
    pub fn crash(&self, error: Error) {
        self.crash_while_serving(error, []);
    }

    /// Like [`Scope::crash`], for a crash that one of these `calls` may have caused. Such a crash
    /// does not count towards keeping the plugin down, so bad input cannot disable it for others.
    pub fn crash_while_serving<'a>(&self, error: Error, calls: impl IntoIterator<Item = &'a Call>) {
        if self.0.death.set(error.clone()).is_ok() {
            let was_called = calls.into_iter().any(Call::is_from_independent_caller);
            let blame = if was_called { Blame::Caller } else { Blame::Plugin };
            // Update the tree before waking the callers. A caller that sees the failure and then
            // awaits `settled` must find the tree unsettled, so that it waits for the restart.
            self.0.kernel.update(|tree| tree.failed(&self.0.kernel, self, error, blame));
            self.0.dead.cancel();
        }
    }

    /// Logs an error that cannot be returned to any caller, such as one from a timer. Only the
    /// first 100 errors of a life are logged, so that a failing timer cannot flood the log.
    pub fn report(&self, what: &str, error: &Error) {
        // A crash has been logged already.
        if *error == Error::Cancelled || self.0.death.get() == Some(error) {
            return;
        }
        self.0.kernel.0.tree.lock().blame(self.id(), format!("{what} failed: {error}"));
        match self.0.reports.fetch_add(1, Relaxed) {
            ..REPORTS => tracing::warn!(plugin = %self.id(), "{what} failed: {error}"),
            REPORTS => {
                tracing::warn!(plugin = %self.id(), "keeps failing, which is not shown again until it restarts")
            }
            _ => {}
        }
    }

    /// The number of bytes of memory that the plugin holds. The code that runs the plugin keeps
    /// this counter up to date; the kernel only reports it.
    pub fn memory(&self) -> &AtomicUsize {
        &self.0.memory
    }

    /// Waits until the plugin has crashed or unloaded, and returns the error that calls to it now
    /// get.
    pub async fn died(&self) -> Error {
        self.0.dead.cancelled().await;
        self.death().unwrap_or(Error::Cancelled)
    }

    /// Whether `other` is this life or one of its providers, however indirectly.
    pub(super) fn depends_on(&self, other: &Self) -> bool {
        let (mut queue, mut seen) = (vec![self], HashSet::new());
        while let Some(scope) = queue.pop() {
            if scope == other {
                return true;
            }
            queue.extend(scope.providers().iter().flatten().filter(|next| seen.insert(next.id())));
        }
        false
    }

    pub(super) fn death(&self) -> Option<Error> {
        self.0.death.get().cloned()
    }

    pub(super) fn is_dead(&self) -> bool {
        self.0.death.get().is_some()
    }

    pub(super) fn is_unloading(&self) -> bool {
        self.0.unloading.load(Relaxed)
    }

    pub(super) fn position(&self) -> usize {
        self.0.position.load(Relaxed)
    }

    pub(super) fn set_position(&self, position: usize) {
        self.0.position.store(position, Relaxed);
    }

    pub(super) fn set_exports(&self, exports: Exports) {
        self.0.exports.get_or_init(|| exports);
    }

    pub(super) fn begin_unload(&self) {
        self.0.unloading.store(true, Relaxed);
    }

    pub(super) fn tear_down(&self) {
        self.0.teardown.cancel();
    }

    pub(super) async fn torn_down(&self) {
        self.0.teardown.cancelled().await;
    }

    pub(super) async fn end(&self) {
        self.0.death.get_or_init(|| Error::Unavailable(format!("`{}` was unloaded", self.id())));
        self.0.dead.cancel();
        self.0.tasks.close();
        self.0.tasks.wait().await;
    }
}

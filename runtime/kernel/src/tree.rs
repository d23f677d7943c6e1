//! The scheduler: it decides which fibers should be running, and the next transition of each.
//!
//! Nothing in this module waits. Each change marks the fibers that it affects as dirty, and
//! `advance` looks only at those, so the cost of a change is proportional to the number of fibers
//! that it affects.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};
use tokio::{sync::oneshot, time::Instant};

use super::{
    Error, Id, Json, Kernel, Scope, Spec, State, Status,
    children::SpecSet,
    life,
    wiring::{Placed, Plan, Wired},
};

/// The delay, in milliseconds, before each restart of a plugin that keeps crashing. If the plugin
/// crashes again after the last of these restarts, it stays failed.
const BACKOFF: [u64; 5] = [0, 100, 200, 400, 800];
/// A plugin that stays up this long has its crashes forgotten.
const HEALTHY: Duration = Duration::from_secs(60);
/// An entry's last error is truncated to this many bytes.
const MAX_ERROR: usize = 4 << 10;

#[derive(Default)]
pub(super) struct Tree {
    pub spec_set: SpecSet,
    fibers: HashMap<Id, Fiber>,
    /// The enabled entries that hold a `guard` grant.
    pub guards: Vec<Arc<Spec>>,
    /// The fibers that are loading, unloading or about to restart.
    moving: HashSet<Id>,
    /// The pending fibers that lack only optional providers. They start without those providers
    /// once no provider can be about to start.
    awaiting_optional: HashSet<Id>,
    /// See [`Wired::fronts`].
    fronts: HashMap<String, Id>,
    /// The entries that export anything, in order.
    exporters: Vec<Id>,
    /// The position of the next entry to be added.
    end: usize,
    dirty: Vec<Id>,
}

#[derive(Default)]
struct Fiber {
    /// The entry's current spec and wiring. `None` once the entry is removed; the fiber is then
    /// kept until its life has ended.
    wanted: Option<Wired>,
    position: usize,
    /// The entries that are wired to this one.
    dependents: BTreeSet<Id>,
    life: Option<Life>,
    /// Why the fiber must not start even if its providers are running.
    hold: Option<Hold>,
    crashes: usize,
    last_error: Option<String>,
    announced: Option<State>,
    /// These senders are dropped when the fiber is next updated, which wakes the tasks that watch
    /// it.
    watchers: Vec<oneshot::Sender<()>>,
    /// The plugin's name, and the state that it left for its next life.
    kept: Option<(String, Json)>,
}

struct Life {
    scope: Scope,
    state: State,
    /// The fibers whose current life uses this life as a provider. They must end before this life's
    /// cleanup begins.
    users: HashSet<Id>,
    since: Instant,
}

enum Hold {
    Backoff,
    Failed(Error),
}

/// Who is taken to have caused a failure.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Blame {
    Plugin,
    Caller,
}

impl Tree {
    pub fn is_settled(&self) -> bool {
        self.moving.is_empty()
    }

    /// Returns the fibers in transition that could affect a call made in `realms`. A fiber that is
    /// bound to some other realm cannot affect the call, unless it provides a service.
    pub fn moving_in(&self, realms: &[Arc<str>]) -> impl Iterator<Item = &Id> {
        let is_visible = |spec: &Spec| {
            let is_in = |realm: &String| realms.iter().any(|own| **own == **realm);
            !spec.exports.is_empty() || spec.realms.iter().all(is_in)
        };
        self.moving.iter().filter(move |id| {
            self.scope(id).is_some_and(|scope| is_visible(scope.spec()))
                || self.wired(id).is_some_and(|wanted| is_visible(&wanted.spec))
        })
    }

    /// Whether a provider that is not running now may be about to start.
    pub fn may_gain_provider(&self) -> bool {
        self.moving_in(&[]).next().is_some()
    }

    /// The entries that import `service` from `provider`, directly or through its wrappers.
    pub fn consumers(&self, provider: &Id, service: &str) -> Vec<&Wired> {
        let dependents = self.fibers.get(provider).into_iter().flat_map(|fiber| &fiber.dependents);
        let is_consumer = |wired: &&Wired| {
            wired.spec.imports.iter().zip(&wired.providers).any(|(import, from)| {
                import.name == service && !import.awaited && from.as_ref() == Some(provider)
            })
        };
        let unwrap = |wired| {
            let Wired { spec, .. }: &Wired = wired;
            let is_wrapper = spec.exports.iter().any(|export| export.name == service);
            if is_wrapper { self.consumers(&spec.id, service) } else { vec![wired] }
        };
        dependents.filter_map(|id| self.wired(id)).filter(is_consumer).flat_map(unwrap).collect()
    }

    /// The scope of `id`, if it is active.
    pub fn active(&self, id: &str) -> Option<&Scope> {
        let life = self.fibers.get(id)?.life.as_ref()?;
        (life.state == State::Active).then_some(&life.scope)
    }

    pub fn scope(&self, id: &str) -> Option<&Scope> {
        Some(&self.fibers.get(id)?.life.as_ref()?.scope)
    }

    pub fn scopes(&self) -> Vec<Scope> {
        self.fibers.keys().filter_map(|id| self.scope(id).cloned()).collect()
    }

    pub fn specs(&self) -> impl Iterator<Item = &Spec> {
        self.fibers.values().filter_map(|fiber| Some(&*fiber.wanted.as_ref()?.spec))
    }

    pub fn wired(&self, id: &str) -> Option<&Wired> {
        self.fibers.get(id)?.wanted.as_ref()
    }

    pub fn providers(&self) -> impl Iterator<Item = Placed<'_>> {
        self.exporters
            .iter()
            .filter_map(|id| self.wired(id))
            .map(|wired| (&wired.spec, &wired.home))
    }

    /// Returns a receiver that resolves the next time that `advance` processes the fiber `id`.
    pub fn watch(&mut self, id: &str) -> oneshot::Receiver<()> {
        let (watcher, changed) = oneshot::channel();
        if let Some(fiber) = self.fibers.get_mut(id) {
            fiber.watchers.push(watcher);
        }
        changed
    }

    /// Returns the entry that serves calls to `service` from outside the tree.
    pub fn front(&self, service: &str) -> Option<&Id> {
        self.fronts.get(service)
    }

    pub fn status(&self, id: &str) -> Option<Status> {
        Some(self.describe(&self.wired(id)?.spec.id, self.fibers.get(id)?))
    }

    fn describe(&self, id: &Id, fiber: &Fiber) -> Status {
        let (state, reason) = match (&fiber.life, &fiber.wanted, &fiber.hold) {
            (Some(life), ..) => (life.state, None),
            (None, None, _) => (State::Disposed, None),
            (None, _, Some(Hold::Backoff)) => (State::Loading, None),
            (None, _, Some(Hold::Failed(error))) => (State::Failed, Some(error.to_string())),
            (None, Some(wanted), None) => (State::Pending, self.bind(wanted, false).err()),
        };
        Status { id: id.clone(), position: fiber.position, state, reason }
    }

    pub fn statuses(&self) -> Vec<Status> {
        let mut statuses: Vec<_> = self.fibers.keys().filter_map(|id| self.status(id)).collect();
        statuses.sort_by_key(|status| status.position);
        statuses
    }

    pub fn blame(&mut self, id: &str, mut error: String) {
        error.truncate(error.floor_char_boundary(MAX_ERROR));
        if let Some(fiber) = self.fibers.get_mut(id) {
            fiber.last_error = Some(error);
        }
    }

    pub fn last_error(&self, id: &str) -> Option<String> {
        self.fibers.get(id)?.last_error.clone()
    }

    pub fn keep(&mut self, spec: &Spec, state: Json) {
        if let Some(fiber) = self.fibers.get_mut(&spec.id) {
            fiber.kept = Some((spec.name.clone(), state));
        }
    }

    pub fn kept(&self, spec: &Spec) -> Option<Json> {
        let (name, state) = self.fibers.get(&spec.id)?.kept.as_ref()?;
        (*name == spec.name).then(|| state.clone())
    }

    /// The lives that committing `plan` would end.
    pub fn affected_by(&self, plan: &Plan) -> Vec<Scope> {
        let wanted: HashMap<&Id, &Wired> = plan.iter().map(|w| (&w.spec.id, w)).collect();
        let life = |id: &Id| self.fibers.get(id)?.life.as_ref();
        let mut queue: Vec<&Life> = self.fibers.keys().filter_map(life).collect();
        queue.retain(|life| !runs(&life.scope, wanted.get(life.scope.id()).copied()));
        let mut affected = HashMap::new();
        while let Some(next) = queue.pop() {
            if affected.insert(next.scope.id(), next.scope.clone()).is_none() {
                queue.extend(next.users.iter().filter_map(life));
            }
        }
        affected.into_values().collect()
    }

    pub fn commit(&mut self, plan: Plan) {
        let mut before = HashMap::with_capacity(self.fibers.len());
        for (id, fiber) in &mut self.fibers {
            fiber.dependents.clear();
            before.extend(fiber.wanted.take().map(|wired| (id.clone(), wired)));
            self.dirty.push(id.clone());
        }
        (self.guards, self.fronts, self.exporters, self.end) = Default::default();
        for wired in plan {
            let old = before.remove(&wired.spec.id);
            self.place(wired, old);
        }
    }

    /// Adds to the plan an entry that provides nothing.
    pub fn append(&mut self, wired: Wired) {
        self.place(wired, None);
    }

    /// Removes from the plan an entry that provides nothing.
    pub fn withdraw(&mut self, id: &Id) {
        let Some(wired) = self.fibers.get_mut(id).and_then(|fiber| fiber.wanted.take()) else {
            return;
        };
        for provider in wired.providers.iter().flatten() {
            self.fibers.get_mut(provider).map(|provider| provider.dependents.remove(id));
        }
        self.guards.retain(|spec| spec.id != *id);
        self.dirty.push(id.clone());
    }

    fn place(&mut self, wired: Wired, old: Option<Wired>) {
        let (id, position) = (wired.spec.id.clone(), self.end);
        self.end += 1;
        for provider in wired.providers.iter().flatten() {
            self.fibers.entry(provider.clone()).or_default().dependents.insert(id.clone());
        }
        self.fronts.extend(wired.fronts.iter().map(|service| (service.clone(), id.clone())));
        self.exporters.extend((!wired.spec.exports.is_empty()).then(|| id.clone()));
        self.guards.extend((!wired.spec.authority.guards.is_empty()).then(|| wired.spec.clone()));
        let fiber = self.fibers.entry(id.clone()).or_default();
        let same = |old: Wired| {
            (old.spec.revision, &old.spec.config, &old.providers)
                == (wired.spec.revision, &wired.spec.config, &wired.providers)
        };
        if !old.is_some_and(same) {
            (fiber.hold, fiber.crashes) = (None, 0);
        }
        if let Some(life) = &fiber.life {
            life.scope.set_position(position);
        }
        (fiber.position, fiber.wanted) = (position, Some(wired));
        self.dirty.push(id);
    }

    /// Records that `scope` has started successfully, so that its dependents can start.
    pub fn started(&mut self, scope: &Scope) {
        let Some(fiber) = self.fibers.get_mut(scope.id()) else { return };
        let Some(life) = fiber.life.as_mut().filter(|life| life.state == State::Loading) else {
            return;
        };
        life.state = State::Active;
        self.dirty.push(scope.id().clone());
        self.moving.remove(scope.id());
        for id in fiber.dependents.clone() {
            // Let a failed dependent try again, because the newly started provider may have fixed
            // the cause of its failure.
            if let Some(dependent) = self.fibers.get_mut(&id) {
                dependent.hold.take_if(|hold| matches!(hold, Hold::Failed(_)));
            }
            self.dirty.push(id);
        }
    }

    /// Records that `scope` failed to start or has crashed, and unloads it. After a crash, this
    /// schedules a restart unless the plugin has crashed too often.
    pub fn failed(&mut self, kernel: &Kernel, scope: &Scope, error: Error, blame: Blame) {
        let id = scope.id();
        self.blame(id, error.to_string());
        let Some(fiber) = self.fibers.get_mut(id) else { return };
        let Some(life) = fiber.life.as_ref().filter(|life| life.scope == *scope) else { return };
        if life.since.elapsed() > HEALTHY {
            fiber.crashes = 0;
        }
        let pause = if blame == Blame::Caller { Some(&0) } else { BACKOFF.get(fiber.crashes) };
        match (life.state, pause) {
            (State::Loading, _) => {
                tracing::error!(plugin = %id, "failed to start: {error}");
                fiber.hold = Some(Hold::Failed(error));
            }
            (State::Active, Some(&pause)) => {
                tracing::error!(plugin = %id, "crashed and will restart: {error}");
                fiber.hold = Some(Hold::Backoff);
                fiber.crashes += usize::from(blame == Blame::Plugin);
                life::restart_after(kernel.clone(), id.clone(), Duration::from_millis(pause));
            }
            (State::Active, None) => {
                tracing::error!(plugin = %id, "keeps crashing and stays down until it changes: {error}");
                fiber.hold = Some(Hold::Failed(error));
            }
            _ => return tracing::warn!(plugin = %id, "crashed while it was stopping: {error}"),
        }
        self.unload(id);
    }

    /// Records that the delay after a crash is over, so that the fiber can restart.
    pub fn rested(&mut self, id: Id) {
        if let Some(fiber) = self.fibers.get_mut(&id) {
            fiber.hold.take_if(|hold| matches!(hold, Hold::Backoff));
            self.dirty.push(id);
        }
    }

    /// Records that the life `scope` has ended and all of its effects have been undone.
    pub fn ended(&mut self, scope: &Scope) {
        let id = scope.id();

        if let Some(fiber) = self.fibers.get_mut(id) {
            fiber.life = None;
        }
        self.dirty.push(id.clone());
        for provider in scope.providers().iter().flatten() {
            if let Some(life) = self.life_mut(provider.id()) {
                life.users.remove(id);
            }
            self.dirty.push(provider.id().clone());
        }
    }

    /// Makes every transition that is now due. Stops come first, so that nothing starts on a
    /// provider that is about to go.
    pub fn advance(&mut self, kernel: &Kernel) {
        let (mut touched, mut seen) = (Vec::new(), HashSet::new());
        while let Some(id) = self.dirty.pop() {
            self.stop_if_due(&id);
            touched.extend(seen.insert(id.clone()).then_some(id));
        }
        touched.sort_by_cached_key(|id| self.fibers.get(id).map(|fiber| fiber.position));
        for id in &touched {
            self.start(kernel, id, false);
        }
        if !self.awaiting_optional.is_empty() && !self.may_gain_provider() {
            for id in std::mem::take(&mut self.awaiting_optional) {
                self.start(kernel, &id, true);
                touched.push(id);
            }
        }
        for id in touched {
            self.publish(kernel, &id);
        }
    }

    fn stop_if_due(&mut self, id: &Id) {
        let Some(Fiber { life: Some(life), wanted, .. }) = self.fibers.get(id) else { return };
        // The plugin must restart if a provider that it is bound to has stopped, or if an optional
        // provider that it started without is now running.
        let mut bindings = life.scope.wiring().iter().zip(life.scope.providers());
        let rebound = bindings
            .any(|(id, bound)| id.as_ref().and_then(|id| self.active(id)) != bound.as_ref());
        if life.state == State::Unloading {
            if life.users.is_empty() {
                life.scope.tear_down();
            }
        } else if rebound || !runs(&life.scope, wanted.as_ref()) {
            self.unload(id);
        }
    }

    /// Announces the fiber's state if that is new, and forgets a fiber that is disposed.
    fn publish(&mut self, kernel: &Kernel, id: &Id) {
        let Some(status) = self.fibers.get(id).map(|fiber| self.describe(id, fiber)) else {
            return;
        };
        if let Some(fiber) = self.fibers.get_mut(id) {
            fiber.watchers.clear();
        }
        let before = match status.state {
            State::Disposed => self.fibers.remove(id).and_then(|fiber| fiber.announced),
            state => self.fibers.get_mut(id).and_then(|fiber| fiber.announced.replace(state)),
        };
        if before != Some(status.state) {
            kernel.announce(status);
        }
    }

    fn unload(&mut self, id: &Id) {
        let Some(life) = self.life_mut(id) else { return };
        life.state = State::Unloading;
        life.scope.begin_unload();
        let users = life.users.clone();
        self.dirty.extend(users);
        self.dirty.push(id.clone());
        self.moving.insert(id.clone());
    }

    /// Starts the fiber `id` if it is ready. If `anyway` is true, the fiber starts without waiting
    /// for optional providers that are not running.
    fn start(&mut self, kernel: &Kernel, id: &Id, anyway: bool) {
        let Some(fiber) = self.fibers.get(id).filter(|fiber| fiber.life.is_none()) else { return };
        self.moving.remove(id);
        let Some(wanted) = &fiber.wanted else { return };
        let scope = match (&fiber.hold, self.bind(wanted, anyway)) {
            (None, Ok(providers)) => {
                Scope::new(kernel.clone(), wanted.spec.clone(), wanted.providers.clone(), providers)
            }
            (None, Err(_)) if self.bind(wanted, true).is_ok() => {
                self.awaiting_optional.insert(id.clone());
                return;
            }
            (Some(Hold::Backoff), _) => {
                self.moving.insert(id.clone());
                return;
            }
            _ => return,
        };
        scope.set_position(fiber.position);
        for provider in scope.providers().iter().flatten() {
            if let Some(life) = self.life_mut(provider.id()) {
                life.users.insert(id.clone());
            }
        }
        tokio::spawn(life::live(scope.clone()));
        let life =
            Life { scope, state: State::Loading, users: HashSet::new(), since: Instant::now() };
        self.fibers.entry(id.clone()).or_default().life = Some(life);
        self.moving.insert(id.clone());
    }

    /// Returns the scope that would serve each import, or a message that says which provider is
    /// missing.
    fn bind(&self, wanted: &Wired, anyway: bool) -> Result<Vec<Option<Scope>>, String> {
        let imports = wanted.spec.imports.iter().map(|import| &import.name);
        let bind = |(name, provider): (&String, &Option<Id>)| match provider {
            None if wanted.spec.optional.contains(name) => Ok(None),
            None => Err(format!("no entry provides `{name}`")),
            Some(id) => match self.active(id) {
                Some(scope) => Ok(Some(scope.clone())),
                None if anyway && wanted.spec.optional.contains(name) => Ok(None),
                None => Err(format!("`{id}`, which provides `{name}`, is not running")),
            },
        };
        imports.zip(&wanted.providers).map(bind).collect()
    }

    fn life_mut(&mut self, id: &Id) -> Option<&mut Life> {
        self.fibers.get_mut(id)?.life.as_mut()
    }
}

/// Whether `scope` already runs with the revision, wiring and config in `wanted`, and so needs no
/// restart.
fn runs(scope: &Scope, wanted: Option<&Wired>) -> bool {
    wanted.is_some_and(|wanted| {
        differs_in_config_at_most(scope, wanted) && wanted.spec.config == scope.config()
    })
}

pub(super) fn differs_in_config_at_most(scope: &Scope, wanted: &Wired) -> bool {
    wanted.spec.revision == scope.spec().revision && wanted.providers == scope.wiring()
}

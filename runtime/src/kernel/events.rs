//! The event bus and its four ways to dispatch.

use std::{
    cmp::Reverse,
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::{
    Call, Callback, Effect, Error, Json, ListenOptions, PATIENCE, Result, Scope, Spec, State,
    authority::covers, listener::Listener, tree::Tree,
};

/// The longest name of an event or a realm, in bytes.
const MAX_NAME: usize = 256;

#[derive(Default)]
pub(super) struct Bus(Mutex<HashMap<String, Vec<Registration>>>);

struct Registration {
    listener: Arc<Listener>,
    effect: Effect,
}

impl Bus {
    /// Waits until the listeners of `scope`, or all listeners, have handled their queues.
    pub async fn flush(&self, scope: Option<&Scope>) {
        let listeners: Vec<Arc<Listener>> = match scope {
            Some(scope) => scope.0.listeners.lock().iter().filter_map(Weak::upgrade).collect(),
            None => self.0.lock().values().flatten().map(|r| r.listener.clone()).collect(),
        };
        join_all(listeners.iter().map(|listener| listener.flush())).await;
    }

    fn remove(&self, listener: &Listener) -> Option<Effect> {
        let mut events = self.0.lock();
        let registered = events.get_mut(&listener.event)?;
        let at = registered.binary_search_by_key(&listener.id, |r| r.listener.id).ok()?;
        let effect = registered.remove(at).effect;
        if registered.is_empty() {
            events.remove(&listener.event);
        }
        Some(effect)
    }

    /// The listeners that a dispatch made now would reach, in their order.
    fn snapshot(&self, call: &Call, event: &str, guarding: bool) -> Vec<Arc<Listener>> {
        let hears = |listener: &Arc<Listener>| {
            let Spec { authority, skippable, .. } = listener.scope.spec();
            let realm = listener.options.realm.as_deref();
            covers(if guarding { &authority.guards } else { &authority.listens }, event)
                && realm.is_none_or(|realm| call.realm() == Some(realm))
                // A guard that has just crashed stays in, so that the dispatch fails.
                && (!listener.scope.is_dead() || (guarding && !skippable))
        };
        let events = self.0.lock();
        let registered = events.get(event).into_iter().flatten();
        let mut listeners: Vec<_> = registered.map(|r| r.listener.clone()).filter(hears).collect();
        drop(events);
        listeners.sort_by_cached_key(|l| (Reverse(l.options.priority), l.scope.position()));
        listeners
    }

    /// Whether `listener` may be called now, which is true only once for a `once` listener.
    fn claim(&self, listener: &Listener) -> bool {
        if !listener.options.once {
            return true;
        }
        self.remove(listener).as_ref().map(Effect::forget);
        !listener.fired.swap(true, SeqCst)
    }
}

impl Scope {
    /// Adds a listener, which must be a function of this plugin.
    pub fn on(&self, event: &str, callback: &Callback, options: ListenOptions) -> Result<Effect> {
        if event.len().max(options.realm.as_ref().map_or(0, String::len)) > MAX_NAME {
            return Err(Error::Limit(format!("an event or realm name is over {MAX_NAME} bytes")));
        }
        self.spec().authority.may_hear(self.id(), event)?;
        let handler = callback.handler_of(self).ok_or_else(|| {
            Error::Failed(format!("`{}` can only listen with a callback of its own", self.id()))
        })?;
        let kernel = self.kernel().clone();
        // Locked first, so that listeners are stored by id and cannot be undone before they are in.
        let mut events = self.kernel().0.bus.0.lock();
        let listener = Arc::new(Listener::new(self.clone(), event, handler, options));
        let undone = listener.clone();
        let effect =
            self.effect(&format!("on {event}"), move || drop(kernel.0.bus.remove(&undone)))?;
        let mut own = self.0.listeners.lock();
        own.retain(|listener| listener.strong_count() > 0);
        own.push(Arc::downgrade(&listener));
        let registration = Registration { listener, effect: effect.clone() };
        events.entry(event.to_owned()).or_default().push(registration);
        Ok(effect)
    }
}

impl Call {
    /// Queues `payload` for each listener, without waiting for them.
    pub async fn emit(&self, event: &str, payload: Json) -> Result<()> {
        let mut outcome = Ok(());
        for listener in self.audience(event)? {
            outcome = outcome.and(listener.post(self, payload.clone()).await);
        }
        outcome
    }

    /// Runs all listeners at once, and reports every failure.
    pub async fn parallel(&self, event: &str, payload: Json) -> Result<(), Vec<Error>> {
        let listeners = self.audience(event).map_err(|error| vec![error])?;
        let calls = listeners.iter().map(|listener| listener.call(self, payload.clone(), None));
        let errors: Vec<Error> =
            join_all(calls).await.into_iter().filter_map(Result::err).collect();
        if errors.is_empty() { Ok(()) } else { Err(errors) }
    }

    /// Runs listeners one by one until one returns something other than `null`.
    pub async fn serial(&self, event: &str, payload: Json) -> Result<Option<Json>> {
        for listener in self.guards(event).await? {
            if self.bus().claim(&listener) {
                let answer = listener.call(self, payload.clone(), None).await?;
                if answer.trim() != "null" {
                    return Ok(Some(answer));
                }
            }
        }
        Ok(None)
    }

    /// Runs listeners as middleware around `last`. With `frozen`, none can change the payload.
    pub async fn waterfall(
        &self,
        event: &str,
        payload: Json,
        last: Option<Callback>,
        frozen: bool,
    ) -> Result<Json> {
        let listeners = self.guards(event).await?;
        let chain = Chain { listeners, last, frozen: frozen.then(|| payload.clone()) };
        Arc::new(chain).run(0, self, payload).await
    }

    /// Waits, for a while, until this plugin's listeners have handled their queues.
    pub async fn flush(&self) {
        let _excuse = self.excuse();
        let _ = timeout(PATIENCE, self.bus().flush(Some(self.scope()))).await;
    }

    fn bus(&self) -> &Bus {
        &self.scope().kernel().0.bus
    }

    fn audience(&self, event: &str) -> Result<Vec<Arc<Listener>>> {
        self.scope().spec().authority.may_dispatch(self.scope().id(), event)?;
        let mut listeners = self.bus().snapshot(self, event, false);
        listeners.retain(|listener| self.bus().claim(listener));
        Ok(listeners)
    }

    /// The listeners on a guarded event, once every entry that guards it is up.
    async fn guards(&self, event: &str) -> Result<Vec<Arc<Listener>>> {
        let scope = self.scope();
        scope.spec().authority.may_dispatch(scope.id(), event)?;
        // The snapshot is taken under the tree's lock, so no guard can unload before it.
        let attempt = |tree: &Tree, patient| {
            let verdict = self.verdict(tree, event, patient)?;
            Some(verdict.map(|()| self.bus().snapshot(self, event, true)))
        };
        let _excuse = self.excuse();
        match timeout(PATIENCE, scope.kernel().until(|tree| attempt(tree, true))).await {
            Ok(listeners) => listeners,
            Err(_) => scope.kernel().until(|tree| attempt(tree, false)).await,
        }
    }

    /// Whether a dispatch of `event` may go ahead. None means wait, which needs `patient`.
    fn verdict(&self, tree: &Tree, event: &str, patient: bool) -> Option<Result<()>> {
        let down = tree.guards.iter().filter(|spec| {
            spec.authority.is_guarding(event) && tree.active(&spec.id).is_none_or(Scope::is_dead)
        });
        for spec in down {
            let status = tree.status(&spec.id)?;
            let in_transition = matches!(status.state, State::Loading | State::Unloading);
            if in_transition && self.was_caused_by(&spec.id) {
                continue;
            }
            let coming = match status.state {
                State::Failed => false,
                State::Pending => !tree.is_settled(),
                _ => true,
            };
            if patient && coming && !self.is_cancelled() {
                return None;
            }
            if !spec.skippable {
                let (id, reason) =
                    (&spec.id, status.reason.as_deref().unwrap_or("it is still loading"));
                let message = format!("`{id}` guards `{event}` and is not running: {reason}");
                return Some(Err(Error::Unavailable(message)));
            }
        }
        Some(Ok(()))
    }
}

/// One waterfall in progress.
struct Chain {
    listeners: Vec<Arc<Listener>>,
    last: Option<Callback>,
    frozen: Option<Json>,
}

/// The rest of a waterfall, as handed to one listener.
pub(super) struct Next {
    chain: Arc<Chain>,
    from: usize,
    spent: AtomicBool,
}

impl Chain {
    async fn run(self: &Arc<Self>, from: usize, caller: &Call, payload: Json) -> Result<Json> {
        let payload = self.frozen.clone().unwrap_or(payload);
        let mut rest = self.listeners.iter().enumerate().skip(from);
        let Some((at, listener)) = rest.find(|(_, listener)| caller.bus().claim(listener)) else {
            return match &self.last {
                Some(last) => last.call(caller, payload, None).await,
                None => Ok(payload),
            };
        };
        let next =
            Arc::new(Next { chain: self.clone(), from: at + 1, spent: AtomicBool::new(false) });
        let result = listener.call(caller, payload, Some(Callback::next(next.clone()))).await;
        // A listener that has cut the chain short cannot take that back.
        next.spent.store(true, SeqCst);
        result
    }
}

impl Next {
    pub async fn resume(&self, caller: &Call, payload: Json) -> Result<Json> {
        if self.spent.swap(true, SeqCst) {
            return Err(Error::Failed(
                "`next` can be called once, before the listener returns".into(),
            ));
        }
        self.chain.run(self.from, caller, payload).await
    }
}

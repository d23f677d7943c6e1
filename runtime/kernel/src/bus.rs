//! The event bus: the registry of which listeners are registered for which event.

use std::{
    cmp::Reverse,
    collections::HashMap,
    sync::{Arc, Weak, atomic::Ordering::SeqCst},
};

use futures::future::join_all;
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Call, Callback, Effect, Entered, Error, Id, ListenOptions, Result, Scope, Spec,
    authority::covers, listener::Listener,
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

    pub fn is_heard(&self, event: &str) -> bool {
        self.0.lock().contains_key(event)
    }

    pub fn events_by_entry(&self) -> HashMap<Id, Vec<String>> {
        let mut listeners: Vec<_> =
            self.0.lock().values().flatten().map(|r| r.listener.clone()).collect();
        listeners.sort_by_key(|listener| listener.id);
        let mut events: HashMap<Id, Vec<String>> = HashMap::new();
        for listener in listeners {
            events.entry(listener.scope.id().clone()).or_default().push(listener.event.clone());
        }
        events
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
    pub fn snapshot(&self, call: &Call, event: &str, guarding: bool) -> Vec<Arc<Listener>> {
        let hears = |listener: &Arc<Listener>| {
            let Spec { authority, skippable, .. } = listener.scope.spec();
            let realm = listener.options.realm.as_deref();
            covers(if guarding { &authority.guards } else { &authority.listens }, event)
                && call.concerns(listener.scope.spec()) && realm.is_none_or(|realm| call.is_in(realm))
                // Keep a crashed guard in the list unless it is skippable, so that the dispatch
                // fails instead of bypassing the guard.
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
    pub fn claim(&self, listener: &Listener) -> bool {
        if !listener.options.once {
            return true;
        }
        self.remove(listener).as_ref().map(Effect::forget);
        !listener.fired.swap(true, SeqCst)
    }
}

impl Scope {
    /// [`Scope::on`] with a [typed](Callback::typed) function.
    pub fn hear<I, O, W>(
        &self,
        event: &str,
        priority: i32,
        listener: impl Fn(Entered, I) -> W + Send + Sync + 'static,
    ) -> Result<Effect>
    where
        I: DeserializeOwned,
        O: Serialize,
        W: Future<Output = Result<O>> + Send + 'static,
    {
        let options = ListenOptions { priority, ..ListenOptions::default() };
        self.on(event, &Callback::typed(self, listener), options)
    }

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
        // Lock the bus before creating the listener. This keeps the listeners sorted by id, and
        // keeps the effect from being undone before the listener has been inserted.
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

//! The four ways to dispatch an event: `emit`, `parallel`, `serial` and `waterfall`.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use futures::future::join_all;
use serde_json::Value;
use tokio::time::timeout;

use super::{
    Call, Callback, Entered, Error, Id, Json, PATIENCE, Result, Scope, State,
    bus::Bus,
    listener::Listener,
    trace::{self, Turn},
    tree::Tree,
};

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
        let calls = listeners.iter().map(async |listener| {
            let turn = Turn::begin("parallel", self, listener);
            turn.end(listener.call(self, payload.clone(), None).await, |_| "handled it".into())
        });
        let errors: Vec<Error> =
            join_all(calls).await.into_iter().filter_map(Result::err).collect();
        if errors.is_empty() { Ok(()) } else { Err(errors) }
    }

    /// Runs listeners one by one until one returns something other than `null`.
    pub async fn serial(&self, event: &str, payload: Json) -> Result<Option<Json>> {
        let (listeners, _holds) = self.guards(event).await?;
        for listener in listeners {
            if self.bus().claim(&listener) {
                let turn = Turn::begin("serial", self, &listener);
                let answer =
                    turn.end(listener.call(self, payload.clone(), None).await, trace::answer)?;
                if answer.trim() != "null" {
                    return Ok(Some(answer));
                }
            }
        }
        Ok(None)
    }

    /// Runs the listeners as a chain of middleware that ends in `last`. If `frozen` is true, every
    /// listener and `last` get the original payload, whatever the previous listener passed on.
    pub async fn waterfall(
        &self,
        event: &str,
        payload: Json,
        last: Option<Callback>,
        frozen: bool,
    ) -> Result<Json> {
        let (listeners, _holds) = self.guards(event).await?;
        let chain =
            Chain { listeners, last, frozen: frozen.then(|| payload.clone()), decider: None };
        Arc::new(chain).run(0, self, payload).await
    }

    /// A frozen [waterfall](Call::waterfall) that also names the entry which decided the result.
    /// That is the last listener in the chain that failed, did not call `next`, or returned
    /// something other than what `next` gave it. There is none if all passed on the result of `last`.
    pub async fn decide(
        &self,
        event: &str,
        payload: Json,
        last: Callback,
    ) -> (Result<Json>, Option<Id>) {
        let (listeners, _holds) = match self.guards(event).await {
            Ok(guards) => guards,
            Err(error) => return (Err(error), None),
        };
        let (last, frozen, decider) = (Some(last), Some(payload.clone()), Some(OnceLock::new()));
        let chain = Arc::new(Chain { listeners, last, frozen, decider });
        let result = chain.run(0, self, payload).await;
        (result, chain.decider.as_ref().and_then(OnceLock::get).cloned())
    }

    /// Waits up to 10 seconds for this plugin's listeners to handle the events in their queues.
    pub async fn flush(&self) {
        let _pause = self.pause_timeout();
        let _ = timeout(PATIENCE, self.bus().flush(Some(self.scope()))).await;
    }

    fn bus(&self) -> &Bus {
        &self.scope().kernel().0.bus
    }

    fn audience(&self, event: &str) -> Result<Vec<Arc<Listener>>> {
        self.scope().spec().authority.may_dispatch(self.scope().id(), event)?;
        let mut listeners = self.bus().snapshot(self, event, false);
        listeners.retain(|listener| self.bus().claim(listener));
        trace::dispatch(self, event, Ok(listeners.len()));
        Ok(listeners)
    }

    /// Waits for the entries that guard `event` to be running, and returns the event's listeners.
    /// It also returns an open call in each listener's plugin. While those calls are held, a reload
    /// waits, so the dispatch can reach every listener.
    async fn guards(&self, event: &str) -> Result<(Vec<Arc<Listener>>, Vec<Entered>)> {
        let scope = self.scope();
        scope.spec().authority.may_dispatch(scope.id(), event)?;
        // The listeners are collected under the tree's lock, so no guard can unload between the
        // check that it is running and the snapshot.
        let attempt = |tree: &Tree, patient| {
            let verdict = self.verdict(tree, event, patient)?;
            Some(verdict.map(|()| {
                let listeners = self.bus().snapshot(self, event, true);
                let holds =
                    listeners.iter().filter_map(|listener| listener.scope.begin().ok()).collect();
                (listeners, holds)
            }))
        };
        let _pause = self.pause_timeout();
        let guards = match timeout(PATIENCE, scope.kernel().until(|tree| attempt(tree, true))).await
        {
            Ok(listeners) => listeners,
            Err(_) => scope.kernel().until(|tree| attempt(tree, false)).await,
        };
        trace::dispatch(self, event, guards.as_ref().map(|(listeners, _)| listeners.len()));
        guards
    }

    /// Decides whether a dispatch of `event` may go ahead, given the state of its guards. Returns
    /// `None` if the dispatch should wait for a guard that may yet start, which happens only if
    /// `patient` is true.
    fn verdict(&self, tree: &Tree, event: &str, patient: bool) -> Option<Result<()>> {
        let down = tree.guards.iter().filter(|spec| {
            spec.authority.is_guarding(event)
                && self.concerns(spec)
                && tree.active(&spec.id).is_none_or(Scope::is_dead)
        });
        for spec in down {
            let status = tree.status(&spec.id)?;
            let in_transition = matches!(status.state, State::Loading | State::Unloading);
            if in_transition && self.was_caused_by(&spec.id) {
                continue;
            }
            let coming = match status.state {
                State::Failed => false,
                State::Pending => tree.may_gain_provider(),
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
    /// The entry that decided the result. `None` if the dispatcher did not ask.
    decider: Option<OnceLock<Id>>,
}

/// The rest of a waterfall, as handed to one listener.
pub(super) struct Next {
    chain: Arc<Chain>,
    from: usize,
    spent: AtomicBool,
    /// What the listener passed on and what it got back, kept only for a trace or a decider.
    seen: OnceLock<(Json, Option<Json>)>,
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
        let next = Arc::new(Next {
            chain: self.clone(),
            from: at + 1,
            spent: AtomicBool::new(false),
            seen: OnceLock::new(),
        });
        let turn = Turn::begin("waterfall", caller, listener);
        let result =
            listener.call(caller, payload.clone(), Some(Callback::next(next.clone()))).await;
        // Disable `next` now that the listener has returned. A listener that ended the chain by not
        // calling `next` must not be able to resume it later.
        next.spent.store(true, SeqCst);
        if let Some(decider) = &self.decider
            && !next.gave(&result)
        {
            decider.get_or_init(|| listener.scope.id().clone());
        }
        turn.end(result, |result| trace::middleware(&payload, next.seen.get(), result))
    }
}

impl Next {
    /// Whether `result` is what the rest of the chain returned to the listener.
    fn gave(&self, result: &Result<Json>) -> bool {
        // Guests may serialize the same value as different text.
        let parse = |json: &Json| json.parse::<Value>().ok();
        match (self.seen.get(), result) {
            (Some((_, Some(given))), Ok(result)) => {
                given == result || parse(given) == parse(result)
            }
            (Some((_, None)), Err(_)) => true,
            _ => false,
        }
    }

    pub async fn resume(&self, caller: &Call, payload: Json) -> Result<Json> {
        if self.spent.swap(true, SeqCst) {
            return Err(Error::Failed(
                "`next` can be called once, before the listener returns".into(),
            ));
        }
        let result = self.chain.run(self.from, caller, payload.clone()).await;
        if self.chain.decider.is_some() || trace::is_on(caller) {
            self.seen.get_or_init(|| {
                (self.chain.frozen.clone().unwrap_or(payload), result.clone().ok())
            });
        }
        result
    }
}

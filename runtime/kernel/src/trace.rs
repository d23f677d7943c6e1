//! Traces event dispatches: which listeners ran, how long each took and what it did. The trace is
//! written as `tracing` events, and passed to the plugins that [observe](Scope::observe) the bus.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::RwLock;
use serde_json::Value;
use tracing::Level;

use super::{Call, Effect, Error, Id, Json, Result, Scope, listener::Listener};

/// The `tracing` target of these events, which have the level `TRACE`.
pub const TRACE: &str = "dispatch";
/// `PREVIEW` is how many characters of a value are shown, and `MAX_CHANGES` is how many changes are
/// listed for one listener.
const PREVIEW: usize = 300;
const MAX_CHANGES: usize = 8;

/// One listener's part in a dispatch.
pub struct Record<'a> {
    /// The call that dispatched the event.
    pub caller: &'a Call,
    /// The event's name.
    pub event: &'a str,
    /// The listener's entry.
    pub listener: &'a Id,
    /// How long the listener ran. In a waterfall, this includes the rest of the chain.
    pub took: Duration,
    /// A description of what the listener did.
    pub effect: &'a str,
}

type Observer = Arc<dyn Fn(&Record) + Send + Sync>;

#[derive(Default)]
pub(super) struct Observers(RwLock<Vec<Observer>>);

impl Scope {
    /// Calls `observer` after each listener has run in a `parallel`, `serial` or `waterfall`
    /// dispatch. Deliveries of `emit` are not observed. The observer must not block.
    pub fn observe(&self, observer: impl Fn(&Record) + Send + Sync + 'static) -> Result<Effect> {
        let observer: Observer = Arc::new(observer);
        let (kernel, own) = (self.kernel().clone(), observer.clone());
        let remove = move || kernel.0.observers.0.write().retain(|other| !Arc::ptr_eq(other, &own));
        let effect = self.effect("tracing", remove)?;
        self.kernel().0.observers.0.write().push(observer);
        Ok(effect)
    }
}

fn is_logged() -> bool {
    tracing::enabled!(target: TRACE, Level::TRACE)
}

fn observers(call: &Call) -> &RwLock<Vec<Observer>> {
    &call.scope().kernel().0.observers.0
}

pub(super) fn is_on(call: &Call) -> bool {
    is_logged() || !observers(call).read().is_empty()
}

/// Logs how many listeners a dispatch has found, or why the dispatch was refused.
pub(super) fn dispatch(caller: &Call, event: &str, listeners: Result<usize, &Error>) {
    let id = caller.scope().id();
    match listeners {
        Ok(count) => tracing::trace!(target: TRACE, plugin = %id, "{event}: dispatched to {count}"),
        Err(error) => tracing::trace!(target: TRACE, plugin = %id, "{event}: refused: {error}"),
    }
}

/// Times one listener's run, and produces a [`Record`] when the run ends.
pub(super) struct Turn<'a> {
    mode: &'static str,
    caller: &'a Call,
    listener: &'a Listener,
    /// None unless a trace is wanted.
    began: Option<Instant>,
}

impl<'a> Turn<'a> {
    pub fn begin(mode: &'static str, caller: &'a Call, listener: &'a Listener) -> Self {
        let is_wanted = if mode == "emit" { is_logged() } else { is_on(caller) };
        Self { mode, caller, listener, began: is_wanted.then(Instant::now) }
    }

    /// Passes `result` through. `effect` says what the listener did, if it did not fail.
    pub fn end(self, result: Result<Json>, effect: impl FnOnce(&Json) -> String) -> Result<Json> {
        if let Self { mode, caller, listener, began: Some(began) } = self {
            let (event, from, took) = (&listener.event, caller.scope().id(), began.elapsed());
            let failed = |error: &Error| format!("failed: {}", preview(&error.to_string()));
            let (listener, effect) =
                (listener.scope.id(), &result.as_ref().map_or_else(failed, effect));
            tracing::trace!(target: TRACE, plugin = %listener, "{event}: {effect} ({mode} from {from}, {took:.1?})");
            let record = Record { caller, event, listener, took, effect };
            observers(caller)
                .read()
                .iter()
                .filter(|_| mode != "emit")
                .for_each(|observer| observer(&record));
        }
        result
    }
}

pub(super) fn answer(answer: &Json) -> String {
    if answer.trim() == "null" {
        "had no answer".into()
    } else {
        format!("answered {}", preview(answer))
    }
}

/// Describes what a waterfall listener changed. `next` holds the payload that the listener passed
/// on and, unless the rest of the chain failed, the result that it got back. `next` is `None` if
/// the listener never called the rest of the chain.
pub(super) fn middleware(
    payload: &Json,
    next: Option<&(Json, Option<Json>)>,
    result: &Json,
) -> String {
    let Some((passed, returned)) = next else {
        return format!("cut the chain short with {}", preview(result));
    };
    let parts = [
        ("payload", &**payload, passed),
        ("result", returned.as_deref().unwrap_or("null"), result),
    ];
    let mut changes = Vec::new();
    for (part, old, new) in parts.into_iter().filter(|(_, old, new)| *old != &***new) {
        // Compare parsed values, because guests may serialize the same value as different text.
        let read = |json: &str| json.parse::<Value>().unwrap_or_else(|_| json.into());
        compare(part, &read(old), &read(new), &mut changes);
    }
    if changes.len() > MAX_CHANGES {
        changes.splice(MAX_CHANGES.., ["more".into()]);
    }
    if changes.is_empty() {
        "passed it on".into()
    } else {
        format!("changed {}", changes.join(", and "))
    }
}

/// Adds to `changes` a description of each place where `new` differs from `old`. The old value is
/// left out, because it may be a secret that the listener masked.
fn compare(path: &str, old: &Value, new: &Value, changes: &mut Vec<String>) {
    match (old, new) {
        _ if old == new || changes.len() > MAX_CHANGES => {}
        (Value::Object(was), Value::Object(is)) => {
            for key in is.keys().chain(was.keys().filter(|key| !is.contains_key(*key))) {
                compare(&format!("{path}.{}", preview(key)), &old[key], &new[key], changes);
            }
        }
        (Value::Array(was), Value::Array(is)) if was.len() <= is.len() => {
            (0..is.len())
                .for_each(|at| compare(&format!("{path}[{at}]"), &old[at], &new[at], changes));
        }
        (Value::Array(was), Value::Array(is)) => {
            changes.push(format!("{path} from {} items to {}", was.len(), is.len()));
        }
        (Value::String(was), Value::String(is)) => {
            // A long text is shown from just before where it differs.
            let same = was.bytes().zip(is.bytes()).take_while(|(a, b)| a == b).count();
            let from = is.floor_char_boundary(same.saturating_sub(PREVIEW / 4));
            let shown = preview(&is[from..]);
            changes.push(format!(
                "{path} to {}{}",
                if from > 0 { "…" } else { "" },
                Value::from(shown)
            ));
        }
        _ => changes.push(format!("{path} to {}", preview(&new.to_string()))),
    }
}

fn preview(text: &str) -> String {
    let shown: String = text.chars().take(PREVIEW).collect();
    if shown.len() < text.len() { shown + "…" } else { shown }
}

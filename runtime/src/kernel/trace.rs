//! Tells, for each dispatch, who ran, for how long and to what effect.

use std::time::Instant;

use serde_json::Value;
use tracing::Level;

use super::{Call, Error, Json, Result, listener::Listener};

/// The `tracing` target of these events, which have the level `TRACE`.
pub const TRACE: &str = "dispatch";
/// The characters of a payload that are shown.
const PREVIEW: usize = 300;

pub(super) fn is_on() -> bool {
    tracing::enabled!(target: TRACE, Level::TRACE)
}

/// A dispatch has found its listeners, or has been refused.
pub(super) fn dispatch(caller: &Call, event: &str, listeners: Result<usize, &Error>) {
    let id = caller.scope().id();
    match listeners {
        Ok(count) => tracing::trace!(target: TRACE, plugin = %id, "{event}: dispatched to {count}"),
        Err(error) => tracing::trace!(target: TRACE, plugin = %id, "{event}: refused: {error}"),
    }
}

/// One listener's part in a dispatch.
pub(super) struct Turn<'a> {
    mode: &'static str,
    caller: &'a Call,
    listener: &'a Listener,
    /// None unless a trace is wanted.
    began: Option<Instant>,
}

impl<'a> Turn<'a> {
    pub fn begin(mode: &'static str, caller: &'a Call, listener: &'a Listener) -> Self {
        Self { mode, caller, listener, began: is_on().then(Instant::now) }
    }

    /// Passes `result` through. `effect` says what the listener did, if it did not fail.
    pub fn end(self, result: Result<Json>, effect: impl FnOnce(&Json) -> String) -> Result<Json> {
        if let Self { mode, caller, listener, began: Some(began) } = self {
            let (event, from, took) = (&listener.event, caller.scope().id(), began.elapsed());
            let effect = result.as_ref().map_or_else(|error| format!("failed: {error}"), effect);
            tracing::trace!(target: TRACE, plugin = %listener.scope.id(), "{event}: {effect} ({mode} from {from}, {took:.1?})");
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

/// `next` is what the listener passed on, and what it got back unless that was an error.
pub(super) fn middleware(
    payload: &Json,
    next: Option<&(Json, Option<Json>)>,
    result: &Json,
) -> String {
    let Some((passed, returned)) = next else {
        return format!("cut the chain short with {}", preview(result));
    };
    // Guests write the same value in different ways.
    let same = |a: &str, b: &str| {
        a == b || a.parse::<Value>().is_ok_and(|a| b.parse::<Value>().is_ok_and(|b| a == b))
    };
    let changes = [
        (!same(payload, passed)).then(|| format!("changed the payload to {}", preview(passed))),
        returned
            .as_ref()
            .is_none_or(|returned| !same(returned, result))
            .then(|| format!("changed the result to {}", preview(result))),
    ];
    changes
        .into_iter()
        .flatten()
        .reduce(|a, b| format!("{a}, and {b}"))
        .unwrap_or_else(|| "passed it on".into())
}

fn preview(json: &str) -> String {
    let shown: String = json.chars().take(PREVIEW).collect();
    if shown.len() < json.len() { shown + "…" } else { shown }
}

//! Wraps the script's handlers as callbacks, and tracks the effect that registered each one.

use std::{cell::RefCell, collections::BTreeMap};

use cordis_sdk::{Callback, Effect, callback};
use serde_json::value::RawValue;

use crate::{engine, task};

thread_local! {
    static EFFECTS: RefCell<BTreeMap<i32, Effect>> = RefCell::default();
    static RELEASED: RefCell<Vec<i32>> = RefCell::default();
}

/// Dropped when nobody holds the handler's callback any more.
struct Handler(i32);

impl Drop for Handler {
    fn drop(&mut self) {
        take(self.0);
        RELEASED.with_borrow_mut(|released| released.push(self.0));
    }
}

pub fn to(handler: i32) -> Callback {
    let handler = Handler(handler);
    callback(async move |input: Box<RawValue>, next: Option<Callback>| {
        let (Handler(number), has_next) = (&handler, next.is_some());
        let result =
            task::run(next, |task| engine::handle(task, *number, input.get().into(), has_next));
        Ok(RawValue::from_string(result.await?)?)
    })
}

pub fn keep(handler: i32, effect: Effect) {
    EFFECTS.with_borrow_mut(|effects| effects.insert(handler, effect));
}

pub fn take(handler: i32) -> Option<Effect> {
    EFFECTS.with_borrow_mut(|effects| effects.remove(&handler))
}

pub fn released() -> Vec<i32> {
    RELEASED.take()
}

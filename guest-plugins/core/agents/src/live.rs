//! The conversations that are open or in use.

use std::{cell::RefCell, collections::BTreeMap, ops::Deref, rc::Rc};

use crate::agent::Agent;

thread_local! {
    static LIVE: RefCell<BTreeMap<String, Rc<Agent>>> = RefCell::default();
}

/// Keeps an agent in the registry. A closed agent is removed only when its last handle is dropped,
/// so that all calls for one conversation share one queue and one inbox.
pub struct Handle(Rc<Agent>);

pub fn find(session: &str) -> Option<Handle> {
    LIVE.with_borrow(|live| live.get(session).cloned().map(Handle))
}

pub fn find_or_add(session: &str) -> Handle {
    let new = || Rc::new(Agent::new(session));
    Handle(LIVE.with_borrow_mut(|live| live.entry(session.into()).or_insert_with(new).clone()))
}

pub fn all() -> Vec<Handle> {
    LIVE.with_borrow(|live| live.values().cloned().map(Handle).collect())
}

impl Deref for Handle {
    type Target = Agent;

    fn deref(&self) -> &Agent {
        &self.0
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // The registry holds one reference, and this handle the other.
        if !self.is_open() && Rc::strong_count(&self.0) == 2 {
            LIVE.with_borrow_mut(|live| live.remove(&self.session));
        }
    }
}

//! The host's end of a guest's callbacks.

use std::{collections::BTreeSet, mem, sync::Arc};

use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::instance::{Mailbox, Request};
use cordis_kernel::{Callback, Entered, Handler, Json, Result};

/// The most released handler numbers that are remembered. This bounds the set for a guest that
/// never asks for them.
const MAX_RELEASED: usize = 1 << 16;

/// The handler numbers whose callback nobody holds any more.
#[derive(Clone, Default)]
pub(super) struct Released(Arc<Mutex<BTreeSet<u32>>>);

impl Released {
    pub fn take(&self) -> Vec<u32> {
        mem::take(&mut *self.0.lock()).into_iter().collect()
    }
}

/// A callback into a guest.
pub(super) struct GuestHandler {
    pub mailbox: Mailbox,
    pub number: u32,
    pub released: Released,
}

impl Handler for GuestHandler {
    fn handle(
        &self,
        call: Entered,
        input: Json,
        next: Option<Callback>,
    ) -> BoxFuture<'_, Result<Json>> {
        Box::pin(
            self.mailbox.send(call, |answer| Request::Handle(self.number, input, next, answer)),
        )
    }
}

impl Drop for GuestHandler {
    fn drop(&mut self) {
        let mut released = self.released.0.lock();
        if released.len() < MAX_RELEASED {
            released.insert(self.number);
        }
    }
}

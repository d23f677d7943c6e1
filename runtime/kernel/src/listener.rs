//! One registration on the event bus, and its queue of `emit`s.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
    time::timeout,
};

use super::{Call, Callback, Error, Handler, Json, PATIENCE, Result, Scope, trace::Turn};

/// The capacity of a listener's queue, in units. A small event takes one unit, and a large one
/// takes several.
const QUEUE_UNITS: u32 = 1024;
/// The bytes of payload that one unit of a queue stands for.
const UNIT: usize = 16 << 10;
/// If a listener's queue has no room for this long, the kernel crashes the listener's plugin.
const STALL: Duration = Duration::from_secs(5);

static LISTENERS: AtomicU64 = AtomicU64::new(0);

/// Mirrors `options` in `wit/kernel`.
#[derive(Clone, Debug, Default)]
pub struct ListenOptions {
    /// Listeners with a higher priority run earlier.
    pub priority: i32,
    /// Hear one dispatch only.
    pub once: bool,
    /// Hear only dispatches made in this realm.
    pub realm: Option<String>,
}

pub(super) struct Listener {
    pub id: u64,
    pub event: String,
    pub scope: Scope,
    pub options: ListenOptions,
    pub fired: AtomicBool,
    handler: Arc<dyn Handler>,
    /// The events that are waiting to be handled. `None` while the listener is idle, in which case
    /// no task is serving the queue.
    queue: Mutex<Option<VecDeque<Item>>>,
    room: Arc<Semaphore>,
}

enum Item {
    Event {
        cause: Call,
        payload: Json,
        _room: OwnedSemaphorePermit,
    },
    /// Used by `flush`. The marker is dropped once every item ahead of it has been handled.
    Marker {
        _reached: oneshot::Sender<()>,
    },
}

impl Listener {
    pub fn new(
        scope: Scope,
        event: &str,
        handler: Arc<dyn Handler>,
        options: ListenOptions,
    ) -> Self {
        Self {
            id: LISTENERS.fetch_add(1, Relaxed),
            event: event.to_owned(),
            scope,
            options,
            fired: AtomicBool::new(false),
            handler,
            queue: Mutex::new(None),
            room: Arc::new(Semaphore::new(QUEUE_UNITS as usize)),
        }
    }

    /// Queues an `emit`, waiting for room if need be.
    pub async fn post(self: &Arc<Self>, cause: &Call, payload: Json) -> Result<()> {
        let units =
            u32::try_from(payload.len() / UNIT + 1).map_or(QUEUE_UNITS, |n| n.min(QUEUE_UNITS));
        let room = match self.room.clone().try_acquire_many_owned(units) {
            Ok(room) => room,
            // This listener caused the event, so waiting for room in its queue would deadlock.
            Err(_) if cause.was_caused_by_listener(self.id) => return Err(self.behind()),
            Err(_) => {
                cause.refuse_deadlock(&self.scope)?;
                let _pause = cause.pause_timeout();
                let Ok(Ok(room)) =
                    timeout(STALL, self.room.clone().acquire_many_owned(units)).await
                else {
                    self.scope.crash(self.behind());
                    return Ok(());
                };
                room
            }
        };
        let mut queue = self.queue.lock();
        let idle = queue.is_none();
        queue.get_or_insert_default().push_back(Item::Event {
            cause: cause.clone(),
            payload,
            _room: room,
        });
        drop(queue);
        if idle {
            // Do not spawn this in the scope: the task must outlive a crash, so that it can empty
            // the queue.
            tokio::spawn(self.clone().serve());
        }
        Ok(())
    }

    /// Calls the listener and waits for its result. Events that are already in its queue are
    /// handled first, unless the listener itself caused this call.
    pub async fn call(&self, caller: &Call, payload: Json, next: Option<Callback>) -> Result<Json> {
        if self.queue.lock().is_some() && !caller.was_caused_by_listener(self.id) {
            caller.refuse_deadlock(&self.scope)?;
            let _pause = caller.pause_timeout();
            timeout(PATIENCE, self.flush()).await.map_err(|_| self.behind())?;
        }
        let call = caller.enter_listener(&self.scope, Some(self.id), true)?;
        self.handler.handle(call, payload, next).await
    }

    /// Waits until all that is in the queue now has been handled.
    pub async fn flush(&self) {
        let (sender, reached) = oneshot::channel();
        match &mut *self.queue.lock() {
            Some(queue) => queue.push_back(Item::Marker { _reached: sender }),
            None => return,
        }
        let _ = reached.await;
    }

    async fn serve(self: Arc<Self>) {
        while let Some(item) = pop(&self.queue) {
            let Item::Event { cause, payload, .. } = &item else { continue };
            let handled = async {
                let call = cause.enter_listener(&self.scope, Some(self.id), false)?;
                self.handler.handle(call, payload.clone(), None).await
            };
            let turn = Turn::begin("emit", cause, &self);
            if let Err(error) = turn.end(handled.await, |_| "handled it".into()) {
                self.scope.report(&format!("the listener on `{}`", self.event), &error);
            }
        }
    }

    fn behind(&self) -> Error {
        let (id, event) = (self.scope.id(), &self.event);
        Error::Limit(format!("`{id}` is not keeping up with its queue of `{event}` events"))
    }
}

/// Pops the next item from a queue that is `None` while no task serves it. If the queue is empty,
/// this sets it to `None` and returns `None`. The serving task must then stop, because the next
/// push starts a new one.
pub(super) fn pop<T>(queue: &Mutex<Option<VecDeque<T>>>) -> Option<T> {
    let mut queue = queue.lock();
    let item = queue.as_mut()?.pop_front();
    if item.is_none() {
        *queue = None;
    }
    item
}

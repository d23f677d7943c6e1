//! One store and the task that drives it. Other plugins reach the store only by sending requests to
//! its mailbox. So no store ever borrows another, and a plugin can be called again while it is
//! waiting for a call of its own.

use std::{future::poll_fn, sync::Arc};

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use wasmtime::Store;

use super::{
    Code, Guest, Limits, StoreData, export::Target, limits::bytes, running::Running,
    transfer::Transfer,
};
use cordis_kernel::{Call, Callback, Entered, Error, Json, Result, Scope};

pub(super) type Answer<T> = oneshot::Sender<Result<T>>;

pub(super) enum Request {
    Manifest(Answer<String>),
    Apply(Json, Answer<()>),
    Handle(u32, Json, Option<Callback>, Answer<Json>),
    Service(Target, Transfer, Answer<Transfer>),
}

impl Request {
    fn refuse(self, error: Error) {
        match self {
            Self::Manifest(answer) => drop(answer.send(Err(error))),
            Self::Apply(_, answer) => drop(answer.send(Err(error))),
            Self::Handle(.., answer) => drop(answer.send(Err(error))),
            Self::Service(.., answer) => drop(answer.send(Err(error))),
        }
    }
}

/// The channel that carries requests to a store. The channel itself is unbounded, but each call is
/// admitted before it is sent, so `limits.calls` bounds the queue.
#[derive(Clone)]
pub(super) struct Mailbox(mpsc::UnboundedSender<Job>);

/// A job is boxed to keep mailboxes small, because tokio's channel allocates room for 32 jobs from
/// the start.
type Job = Box<(Entered, Request)>;

impl Mailbox {
    /// Instantiates `code` in a task of `scope`, which drops the store when the scope dies.
    pub fn open<T: StoreData>(
        code: &Arc<Code<T>>,
        scope: &Scope,
        grants: &T::Grants,
        limits: Limits,
        place: Option<OwnedSemaphorePermit>,
    ) -> Result<(Self, oneshot::Receiver<()>)> {
        let (sender, jobs) = mpsc::unbounded_channel();
        let (mailbox, (ready, instantiated)) = (Self(sender), oneshot::channel());
        let guest = Guest::new(
            scope.clone(),
            limits,
            mailbox.clone(),
            code.engine.ticker.clone(),
            code.facts.blocking,
        );
        let probe = guest.meter.probe();
        let mut store = Store::new(code.pre.engine(), T::new(guest, grants, code.wasi)?);
        store.limiter(|data| &mut data.guest().memory);
        store.set_hostcall_fuel(bytes(limits.message));
        store.set_max_component_handles(limits.handles);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|mut store| {
            let guest = store.data_mut().guest();
            Ok(guest.meter.deadline(guest.scope.id())?)
        });
        let code = code.clone();
        scope.spawn(async move {
            // Locals are dropped in reverse order, so the pool's permit is released only after the
            // store has been dropped.
            let (_place, mut store) = (place, store);
            if let Err(trap) = probe.measure(drive(&mut store, &code, jobs, ready)).await {
                let guest = store.data_mut().guest();
                guest.scope.crash_while_serving(guest.explain(&trap), guest.tasks.values());
                guest.log.backtrace(&trap);
            }
        });
        Ok((mailbox, instantiated))
    }

    /// Sends a request and waits for its answer. Dropping the future cancels the call.
    pub async fn send<R>(
        &self,
        call: Entered,
        request: impl FnOnce(Answer<R>) -> Request,
    ) -> Result<R> {
        let (call, (answer, answered)) = (call.admitted().await?, oneshot::channel());
        let mut waiting = Waiting { call: call.clone(), answered: false };
        let _ = self.0.send(Box::new((call, request(answer))));
        let Ok(result) = answered.await else { return Err(waiting.call.scope().died().await) };
        waiting.answered = true;
        result
    }
}

struct Waiting {
    call: Call,
    answered: bool,
}

impl Drop for Waiting {
    fn drop(&mut self) {
        if !self.answered {
            self.call.cancel();
        }
    }
}

/// Serves the mailbox until the guest traps.
async fn drive<T: StoreData>(
    store: &mut Store<T>,
    code: &Code<T>,
    mut jobs: mpsc::UnboundedReceiver<Job>,
    ready: oneshot::Sender<()>,
) -> wasmtime::Result<()> {
    let instance = Box::pin(code.pre.instantiate_async(&mut *store)).await?;
    let _ = ready.send(());
    store
        .run_concurrent(async |accessor| {
            let running = Running::new(accessor, instance, code);
            let (mut calls, mut resting) = (FuturesUnordered::new(), false);
            loop {
                tokio::select! {
                    biased;
                    Some(served) = calls.next() => served?,
                    Some(job) = jobs.recv() => {
                        let (call, request) = *job;
                        if code.wasi && let Err(error) = accessor.with(|mut access| access.data_mut().admit(&call)) {
                            request.refuse(error);
                            continue;
                        }
                        resting = false;
                        calls.push(running.serve(call, request));
                    }
                    () = poll_fn(|cx| accessor.poll_no_interesting_tasks(cx)), if code.wasi && !resting && calls.is_empty() => {
                        resting = true;
                        accessor.with(|mut access| access.data_mut().rest());
                    }
                    else => return Ok(()),
                }
            }
        })
        .await?
}

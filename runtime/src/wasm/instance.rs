//! One store and the task that drives it. Other plugins reach it only through its mailbox, so no
//! store is ever borrowed from another, and a call can come back in while its caller waits.

use std::{
    collections::BTreeSet,
    future::poll_fn,
    mem,
    sync::{Arc, OnceLock},
};

use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use wasmtime::{
    AsContextMut, Store,
    component::{
        Accessor, ComponentExportIndex, ComponentNamedList, GuestTaskId, Instance, Lift, Lower,
        Resource, TypedFunc, Val,
    },
    error::Context as _,
};

use super::{
    Code, Guest, Limits, StoreData, bindings,
    export::Target,
    flat::{Typed, Values},
    limits::bytes,
    parcel::Parcel,
};
use crate::kernel::{Call, Callback, Entered, Error, Handler, Json, Result, Scope};

/// A guest that never asks which of its callbacks were released is told of this many at most.
const MAX_RELEASED: usize = 1 << 16;

type Answer<T> = oneshot::Sender<Result<T>>;

pub(super) enum Request {
    Manifest(Answer<String>),
    Apply(Json, Answer<()>),
    Handle(u32, Json, Option<Callback>, Answer<Json>),
    Service(Target, Parcel, Answer<Parcel>),
}

/// The way into a store. Each job holds a place among its sender's `limits.calls`, which is what
/// bounds the queue.
#[derive(Clone)]
pub(super) struct Mailbox(mpsc::UnboundedSender<Job>);

/// Boxed, since each mailbox has room for 32 from the start.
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
            // The place in the pool is free only once the store is gone.
            let (_place, mut store) = (place, store);
            if let Err(trap) = probe.measure(drive(&mut store, &code, jobs, ready)).await {
                let guest = store.data_mut().guest();
                guest.scope.crash(guest.explain(&trap));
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
        let (answer, answered) = oneshot::channel();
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
            let running = Running { accessor, instance, code, handle: OnceLock::new() };
            let (mut calls, mut resting) = (FuturesUnordered::new(), false);
            loop {
                tokio::select! {
                    biased;
                    Some(served) = calls.next() => served?,
                    Some(job) = jobs.recv() => {
                        let (call, request) = *job;
                        resting = false;
                        calls.push(running.serve(call, request));
                    }
                    () = poll_fn(|cx| accessor.poll_no_interesting_tasks(cx)), if !resting && calls.is_empty() => {
                        resting = true;
                        accessor.with(|mut access| access.data_mut().rest());
                    }
                    else => return Ok(()),
                }
            }
        })
        .await?
}

struct Running<'a, T: StoreData> {
    accessor: &'a Accessor<T>,
    instance: Instance,
    code: &'a Code<T>,
    handle: OnceLock<Handle>,
}

type Returns<T> = (Result<T, bindings::Error>,);
type Handle = TypedFunc<(u32, Json, Option<Resource<Callback>>), Returns<String>>;

impl<T: StoreData> Running<'_, T> {
    fn serve(&self, call: Entered, request: Request) -> BoxFuture<'_, wasmtime::Result<()>> {
        let plugin =
            || self.code.plugin.as_ref().context("it made a callback but exports no `plugin`");
        match request {
            Request::Manifest(answer) => Box::pin(async move {
                let (manifest,) = self.typed(call, self.find(&plugin()?.manifest)?, ()).await?;
                Ok(_ = answer.send(Ok(manifest)))
            }),
            Request::Apply(config, answer) => Box::pin(async move {
                let (result,): Returns<()> =
                    self.typed(call, self.find(&plugin()?.apply)?, (config,)).await?;
                Ok(_ = answer.send(result.map_err(Error::from)))
            }),
            Request::Handle(handler, input, next, answer) => Box::pin(async move {
                let next =
                    next.map(|next| self.guest(|guest| guest.table.push(next))).transpose()?;
                let handle = match self.handle.get() {
                    Some(handle) => handle,
                    None => self
                        .find(&plugin()?.handle)
                        .map(|handle| self.handle.get_or_init(|| handle))?,
                };
                let (result,) = self.typed(call, *handle, (handler, input, next)).await?;
                Ok(_ = answer.send(result.map(Json::from).map_err(Error::from)))
            }),
            Request::Service(target, arguments, answer) => {
                let service = ServiceCall { running: self, call, target, arguments, answer };
                match target.shape {
                    Some(shape) => shape.apply(service),
                    None => Box::pin(service.dynamic()),
                }
            }
        }
    }

    fn find<P, R>(&self, export: &ComponentExportIndex) -> wasmtime::Result<TypedFunc<P, R>>
    where
        P: ComponentNamedList + Lower,
        R: ComponentNamedList + Lift,
    {
        self.accessor.with(|access| self.instance.get_typed_func(access, export))
    }

    async fn typed<P, R>(
        &self,
        call: Entered,
        func: TypedFunc<P, R>,
        params: P,
    ) -> wasmtime::Result<R>
    where
        P: ComponentNamedList + Lower + 'static,
        R: ComponentNamedList + Lift + 'static,
    {
        let started = self.accessor.with(|access| func.start_call_concurrent(access, params))?;
        self.as_call(started.task(), call, func.finish_call_concurrent(self.accessor, started))
            .await
    }

    /// Ties what the guest asks for in `task` to `call`, until `returned`.
    async fn as_call<R>(
        &self,
        task: GuestTaskId,
        call: Entered,
        returned: impl Future<Output = R>,
    ) -> R {
        self.guest(|guest| guest.tasks.insert(task, call.clone()));
        let result = returned.await;
        self.guest(|guest| {
            guest.meter.call_finished();
            // wasmtime may have given the task's id to a newer call by now.
            if guest.tasks.get(&task) == Some(&call) {
                guest.tasks.remove(&task);
            }
        });
        result
    }

    fn guest<R>(&self, with: impl FnOnce(&mut Guest) -> R) -> R {
        self.accessor.with(|mut access| with(access.data_mut().guest()))
    }
}

struct ServiceCall<'a, T: StoreData> {
    running: &'a Running<'a, T>,
    call: Entered,
    target: Target,
    arguments: Parcel,
    answer: Answer<Parcel>,
}

impl<T: StoreData> ServiceCall<'_, T> {
    async fn dynamic(self) -> wasmtime::Result<()> {
        let Self {
            running: running @ Running { accessor, instance, .. },
            call,
            target,
            arguments,
            answer,
        } = self;
        let mut results = vec![Val::Bool(false); target.results];
        let (func, (params, lent)) = accessor.with(|mut access| {
            let func = instance.get_func(&mut access, target.index).context("no such export")?;
            Ok::<_, wasmtime::Error>((func, arguments.unpack(access.as_context_mut())?))
        })?;
        let slots = &mut results[..];
        let started = accessor.with(|access| func.start_call_concurrent(access, &params, slots))?;

        running
            .as_call(started.task(), call, func.finish_call_concurrent(accessor, started))
            .await?;
        let results = accessor.with(|mut access| {
            lent.take_back(access.as_context_mut())?;
            Parcel::pack(access.as_context_mut(), results)
        })?;
        Ok(_ = answer.send(Ok(results)))
    }
}

impl<'a, T: StoreData> Typed for ServiceCall<'a, T> {
    type Output = BoxFuture<'a, wasmtime::Result<()>>;

    fn with<P: Values, R: Values>(self) -> Self::Output {
        let Self { running, call, target, arguments, answer } = self;
        Box::pin(async move {
            let arguments = P::unpack(arguments).context("it was passed other types")?;
            let results: R = running.typed(call, running.find(&target.index)?, arguments).await?;
            Ok(_ = answer.send(Ok(results.pack())))
        })
    }
}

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

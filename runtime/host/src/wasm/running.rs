//! Serves each request from a store's mailbox by calling the matching export of the guest.

use std::any::Any;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use wasmtime::{
    AsContextMut,
    component::{
        Accessor, ComponentExportIndex, ComponentNamedList, GuestTaskId, Instance, Lift, Lower,
        TypedFunc, Val,
    },
    error::Context as _,
};

use super::{
    Code, Guest, StoreData, bindings,
    export::Target,
    instance::{Answer, Request},
    transfer::Transfer,
    typed_call::{Typed, Values},
};
use cordis_kernel::{Entered, Error, Json};

pub(super) struct Running<'a, T: StoreData> {
    accessor: &'a Accessor<T>,
    instance: Instance,
    code: &'a Code<T>,
    /// A cache of the typed exports that have been called. Looking an export up checks its type,
    /// which need not be repeated on each call.
    found: Mutex<Vec<(ComponentExportIndex, Box<dyn Any + Send>)>>,
}

type Returns<T> = (Result<T, bindings::Error>,);

impl<'a, T: StoreData> Running<'a, T> {
    pub fn new(accessor: &'a Accessor<T>, instance: Instance, code: &'a Code<T>) -> Self {
        Self { accessor, instance, code, found: Mutex::default() }
    }

    pub fn serve(&self, call: Entered, request: Request) -> BoxFuture<'_, wasmtime::Result<()>> {
        let plugin =
            || self.code.plugin.as_ref().context("it made a callback but exports no `plugin`");
        match request {
            Request::Manifest(answer) => Box::pin(async move {
                let (manifest,) = self.typed(call, &plugin()?.manifest, ()).await?;
                Ok(_ = answer.send(Ok(manifest)))
            }),
            Request::Apply(config, answer) => Box::pin(async move {
                let (result,): Returns<()> = self.typed(call, &plugin()?.apply, (config,)).await?;
                Ok(_ = answer.send(result.map_err(Error::from)))
            }),
            Request::Handle(handler, input, next, answer) => Box::pin(async move {
                let next =
                    next.map(|next| self.guest(|guest| guest.table.push(next))).transpose()?;
                let (result,): Returns<String> =
                    self.typed(call, &plugin()?.handle, (handler, input, next)).await?;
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
        P: ComponentNamedList + Lower + Send + 'static,
        R: ComponentNamedList + Lift + Send + 'static,
    {
        let mut found = self.found.lock();
        if let Some(func) = found
            .iter()
            .find(|(index, _)| index == export)
            .and_then(|(_, func)| func.downcast_ref())
        {
            return Ok(*func);
        }
        let func = self.accessor.with(|access| self.instance.get_typed_func(access, export))?;
        found.push((*export, Box::new(func)));
        Ok(func)
    }

    async fn typed<P, R>(
        &self,
        call: Entered,
        export: &ComponentExportIndex,
        params: P,
    ) -> wasmtime::Result<R>
    where
        P: ComponentNamedList + Lower + Send + 'static,
        R: ComponentNamedList + Lift + Send + 'static,
    {
        let func = self.find(export)?;
        let started = self.accessor.with(|access| func.start_call_concurrent(access, params))?;
        self.as_call(started.task(), call, func.finish_call_concurrent(self.accessor, started))
            .await
    }

    /// Awaits `returned`, and meanwhile records that the guest's `task` is serving `call`, so that
    /// the task's requests become part of that call. If the guest traps, the record is kept,
    /// because the call may have caused the crash.
    async fn as_call<R>(
        &self,
        task: GuestTaskId,
        call: Entered,
        returned: impl Future<Output = wasmtime::Result<R>>,
    ) -> wasmtime::Result<R> {
        self.guest(|guest| guest.tasks.insert(task, call.clone()));
        let result = returned.await?;
        self.guest(|guest| {
            guest.meter.call_finished();
            // wasmtime may have given the task's id to a newer call by now.
            if guest.tasks.get(&task) == Some(&call) {
                guest.tasks.remove(&task);
            }
        });
        Ok(result)
    }

    fn guest<R>(&self, with: impl FnOnce(&mut Guest) -> R) -> R {
        self.accessor.with(|mut access| with(access.data_mut().guest()))
    }
}

struct ServiceCall<'a, T: StoreData> {
    running: &'a Running<'a, T>,
    call: Entered,
    target: Target,
    arguments: Transfer,
    answer: Answer<Transfer>,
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
            Transfer::pack(access.as_context_mut(), results)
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
            let results: R = running.typed(call, &target.index, arguments).await?;
            Ok(_ = answer.send(Ok(results.pack())))
        })
    }
}

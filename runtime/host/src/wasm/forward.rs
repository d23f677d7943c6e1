//! Service imports: host functions that carry a call from one store to another, for any interface.

use std::sync::Arc;

use wasmtime::{
    AsContextMut, StoreContextMut,
    component::{Linker, LinkerInstance, Val},
    error::Context as _,
};

use super::{
    StoreData, ask,
    guest::ask_in,
    provider::{self, function_key},
    signature::{self, Function, Service},
    transfer::{Transfer, error_value},
    typed_call::{Shape, Typed, Values},
};
use cordis_kernel::{Entered, Error, Result, Wait};

/// One imported function.
struct Route {
    /// The name and version of its interface.
    service: String,
    version: Option<semver::Version>,
    key: String,
    /// Whether the function returns `result<_, error>`, so that a kernel error can be returned to
    /// the guest.
    fallible: bool,
}

/// Defines a host function for each function of `imports`. When it is called, the host function
/// forwards the call to the provider that the calling plugin is bound to.
pub(super) fn link<T: StoreData>(
    linker: &mut Linker<T>,
    imports: &[Service],
) -> wasmtime::Result<()> {
    for service in imports {
        let mut instance = linker.instance(&service.name)?;
        for function in &service.functions {
            let key = function_key(&service.interface, &function.name);
            let route = Arc::new(Route {
                service: service.interface.name.clone(),
                version: service.interface.version.clone(),
                key,
                fallible: signature::is_fallible(&function.ty),
            });
            if let Some(shape) = Shape::of(&function.ty) {
                shape.apply(Link { instance: &mut instance, function, route })?;
            } else if function.ty.async_() {
                instance.func_new_concurrent(
                    &function.name,
                    move |accessor, _, params, results| {
                        let route = route.clone();
                        Box::pin(async move {
                            let (call, arguments) = accessor
                                .with(|mut a| depart(a.as_context_mut(), params, Wait::Working))?;
                            let outcome = route.travel(call, arguments).await?;
                            accessor.with(|mut a| arrive(a.as_context_mut(), outcome, results))
                        })
                    },
                )?;
            } else {
                instance.func_new_async(&function.name, move |mut store, _, params, results| {
                    let route = route.clone();
                    Box::new(async move {
                        let (call, arguments) =
                            depart(store.as_context_mut(), params, Wait::Frozen)?;
                        let outcome = route.travel(call, arguments).await?;
                        arrive(store, outcome, results)
                    })
                })?;
            }
        }
    }
    Ok(())
}

/// Links one function as a typed call, which is possible when its signature has a [`Shape`].
struct Link<'a, 'b, T: 'static> {
    instance: &'a mut LinkerInstance<'b, T>,
    function: &'a Function,
    route: Arc<Route>,
}

impl<T: StoreData> Typed for Link<'_, '_, T> {
    type Output = wasmtime::Result<()>;

    fn with<P: Values, R: Values>(self) -> Self::Output {
        let Self { instance, function, route } = self;
        let typed = |results| R::unpack(results).context("the provider returned another type");
        if function.ty.async_() {
            instance.func_wrap_concurrent(&function.name, move |accessor, params: P| {
                let route = route.clone();
                Box::pin(async move {
                    typed(route.travel(ask(accessor, Wait::Working), params.pack()).await?)
                })
            })
        } else {
            instance.func_wrap_async(&function.name, move |store, params: P| {
                let (route, call) = (route.clone(), ask_in(store, None, Wait::Frozen));
                Box::new(async move { typed(route.travel(call, params.pack()).await?) })
            })
        }
    }
}

fn depart<T: StoreData>(
    mut store: StoreContextMut<'_, T>,
    params: &[Val],
    wait: Wait,
) -> wasmtime::Result<(Result<Entered>, Transfer)> {
    let arguments = Transfer::pack(store.as_context_mut(), params.to_vec())?;
    Ok((ask_in(store, None, wait), arguments))
}

impl Route {
    /// Calls the provider and returns its results. If the function returns `result<_, error>`, a
    /// kernel error becomes its `err` value. Otherwise the error is returned as `Err`, which traps
    /// the calling guest.
    async fn travel(&self, call: Result<Entered>, arguments: Transfer) -> Result<Transfer> {
        let results = async {
            let call = call?;
            let scope = call
                .scope()
                .provider(|import| import.name == self.service && import.version == self.version);
            let scope = scope
                .or_else(|| call.scope().extension_provider(&self.service))
                .ok_or_else(|| {
                    Error::Unavailable(format!("nothing that is running provides `{}`", self.key))
                })?;
            provider::invoke(call.enter(scope)?, &self.key, arguments).await
        };
        match results.await {
            Err(error) if self.fallible => Ok(Transfer::plain(vec![error_value(error)])),
            other => other,
        }
    }
}

fn arrive<T: StoreData>(
    store: StoreContextMut<'_, T>,
    transfer: Transfer,
    results: &mut [Val],
) -> wasmtime::Result<()> {
    results.iter_mut().zip(transfer.unpack(store)?.0).for_each(|(slot, value)| *slot = value);
    Ok(())
}

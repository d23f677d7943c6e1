//! Service imports: host functions that carry a call from one store to another, for any interface.

use std::sync::Arc;

use wasmtime::{
    AsContextMut, StoreContextMut,
    component::{Linker, Val},
};

use super::{
    StoreData,
    guest::ask_in,
    parcel::Parcel,
    provider::{self, function_key},
    signature::Service,
};
use crate::kernel::{Entered, Error, Result, Wait};

/// One imported function.
struct Route {
    /// The name and version of its interface.
    service: String,
    version: Option<semver::Version>,
    key: String,
    /// Whether its result has room for a kernel error.
    fallible: bool,
}

/// Links each function of `imports` to whoever provides it in the calling store's life.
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
                fallible: function.fallible,
            });
            if function.ty.async_() {
                instance.func_new_concurrent(
                    &function.name,
                    move |accessor, _, params, results| {
                        let route = route.clone();
                        Box::pin(async move {
                            let (call, arguments) = accessor
                                .with(|mut a| depart(a.as_context_mut(), params, Wait::Working))?;
                            let outcome = route.travel(call, arguments).await;
                            accessor
                                .with(|mut a| route.arrive(a.as_context_mut(), outcome, results))
                        })
                    },
                )?;
            } else {
                instance.func_new_async(&function.name, move |mut store, _, params, results| {
                    let route = route.clone();
                    Box::new(async move {
                        let (call, arguments) =
                            depart(store.as_context_mut(), params, Wait::Frozen)?;
                        let outcome = route.travel(call, arguments).await;
                        route.arrive(store, outcome, results)
                    })
                })?;
            }
        }
    }
    Ok(())
}

fn depart<T: StoreData>(
    mut store: StoreContextMut<'_, T>,
    params: &[Val],
    wait: Wait,
) -> wasmtime::Result<(Result<Entered>, Parcel)> {
    let arguments = Parcel::pack(store.as_context_mut(), params.to_vec())?;
    Ok((ask_in(store, None, wait), arguments))
}

impl Route {
    async fn travel(&self, call: Result<Entered>, arguments: Parcel) -> Result<Parcel> {
        let call = call?;
        let scope = call
            .scope()
            .provider(|import| import.name == self.service && import.version == self.version)
            .ok_or_else(|| {
                Error::Unavailable(format!("nothing that is running provides `{}`", self.key))
            })?;
        provider::invoke(call.enter(scope)?, &self.key, arguments).await
    }

    fn arrive<T: StoreData>(
        &self,
        store: StoreContextMut<'_, T>,
        outcome: Result<Parcel>,
        results: &mut [Val],
    ) -> wasmtime::Result<()> {
        let values = match outcome {
            Ok(parcel) => parcel.unpack(store)?.0,
            Err(error) if self.fallible => {
                vec![Val::Result(Err(Some(Box::new(error_value(error)))))]
            }
            Err(error) => return Err(error.into()),
        };
        results.iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
        Ok(())
    }
}

fn error_value(error: Error) -> Val {
    let (case, text) = match error {
        Error::Failed(text) => ("failed", Some(text)),
        Error::Unavailable(text) => ("unavailable", Some(text)),
        Error::Denied(text) => ("denied", Some(text)),
        Error::Limit(text) => ("limit", Some(text)),
        Error::Cancelled => ("cancelled", None),
    };
    Val::Variant(case.into(), text.map(|text| Box::new(Val::String(text))))
}

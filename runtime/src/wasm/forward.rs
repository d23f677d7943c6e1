//! Service imports: host functions that carry a call from one store to another, for any interface.

use std::{collections::HashMap, mem, sync::Arc};

use wasmtime::{
    AsContextMut, StoreContextMut, bail,
    component::{ComponentExportIndex, Linker, ResourceAny, ResourceType, Val},
    error::Context as _,
};

use super::{
    StoreData,
    guest::ask_in,
    instance::{Mailbox, Request},
    signature::Service,
};
use crate::kernel::{Callback, Effect, Entered, Error, Result, Scope, Wait};

/// What a running component exports to the kernel, for its consumers to find.
pub(super) struct Provider {
    pub mailbox: Mailbox,
    pub functions: Arc<HashMap<String, ComponentExportIndex>>,
}

/// The key of a function in [`Provider::functions`].
pub(super) fn function_key(service: &Service, function: &str) -> String {
    format!("{}#{function}", service.interface.key())
}

/// One imported function.
struct Route {
    /// Its interface's place among the spec's imports.
    import: usize,
    key: String,
    /// Whether its result has room for a kernel error.
    fallible: bool,
}

/// Links each function of `imports` to whoever provides it in the calling store's life.
pub(super) fn link<T: StoreData>(
    linker: &mut Linker<T>,
    imports: &[Service],
) -> wasmtime::Result<()> {
    for (import, service) in imports.iter().enumerate() {
        let mut instance = linker.instance(&service.name)?;
        for function in &service.functions {
            let key = function_key(service, &function.name);
            let route = Arc::new(Route { import, key, fallible: function.fallible });
            if function.is_async {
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
        let bound = call.scope().providers().get(self.import).and_then(Option::as_ref);
        let target = bound.and_then(|scope| {
            let provider = scope.exports()?.downcast_ref::<Provider>()?;
            Some((scope, &provider.mailbox, *provider.functions.get(&self.key)?))
        });
        let Some((scope, mailbox, export)) = target else {
            return Err(Error::Unavailable(format!("no entry provides `{}`", self.key)));
        };
        mailbox.send(call.enter(scope)?, |answer| Request::Service(export, arguments, answer)).await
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

/// Values on their way between stores. A handle means nothing outside its store, so the objects
/// behind the handles travel beside the values, in the order in which they occur.
pub(super) struct Parcel {
    values: Vec<Val>,
    objects: Vec<(Object, Passed)>,
}

enum Object {
    Callback(Callback),
    Effect(Effect),
    Scope(Scope),
}

#[derive(PartialEq)]
enum Passed {
    Owned,
    Borrowed,
}

/// The handles that stand for borrows during one call.
pub(super) struct Lent(Vec<ResourceAny>);

impl Parcel {
    pub fn pack<T: StoreData>(
        mut store: StoreContextMut<'_, T>,
        mut values: Vec<Val>,
    ) -> wasmtime::Result<Self> {
        let mut objects = Vec::new();
        visit(&mut values, &mut |handle| {
            let passed = if handle.owned() { Passed::Owned } else { Passed::Borrowed };
            objects.push((Object::take(store.as_context_mut(), *handle)?, passed));
            Ok(())
        })?;
        Ok(Self { values, objects })
    }

    pub fn unpack<T: StoreData>(
        mut self,
        mut store: StoreContextMut<'_, T>,
    ) -> wasmtime::Result<(Vec<Val>, Lent)> {
        let mut lent = Vec::new();
        if !self.objects.is_empty() {
            let mut objects = mem::take(&mut self.objects).into_iter();
            visit(&mut self.values, &mut |handle| {
                let (object, passed) = objects.next().context("a handle lost its object")?;
                *handle = object.put(store.as_context_mut())?;
                lent.extend((passed == Passed::Borrowed).then_some(*handle));
                Ok(())
            })?;
        }
        Ok((self.values, Lent(lent)))
    }
}

impl Lent {
    pub fn take_back<T: StoreData>(
        self,
        mut store: StoreContextMut<'_, T>,
    ) -> wasmtime::Result<()> {
        self.0
            .into_iter()
            .try_for_each(|handle| Object::take(store.as_context_mut(), handle).map(drop))
    }
}

impl Object {
    fn take<T: StoreData>(
        store: StoreContextMut<'_, T>,
        handle: ResourceAny,
    ) -> wasmtime::Result<Self> {
        fn take<T: StoreData, O: Clone + 'static>(
            mut store: StoreContextMut<'_, T>,
            handle: ResourceAny,
        ) -> wasmtime::Result<O> {
            let resource = handle.try_into_resource::<O>(&mut store)?;
            let table = &mut store.data_mut().guest().table;
            Ok(if handle.owned() { table.delete(resource)? } else { table.get(&resource)?.clone() })
        }
        Ok(match handle.ty() {
            ty if ty == ResourceType::host::<Callback>() => Self::Callback(take(store, handle)?),
            ty if ty == ResourceType::host::<Effect>() => Self::Effect(take(store, handle)?),
            ty if ty == ResourceType::host::<Scope>() => Self::Scope(take(store, handle)?),
            _ => bail!("only the kernel's resources can cross between plugins"),
        })
    }

    fn put<T: StoreData>(self, store: StoreContextMut<'_, T>) -> wasmtime::Result<ResourceAny> {
        fn put<T: StoreData, O: Send + 'static>(
            mut store: StoreContextMut<'_, T>,
            object: O,
        ) -> wasmtime::Result<ResourceAny> {
            store.data_mut().guest().table.push(object)?.try_into_resource_any(store)
        }
        match self {
            Self::Callback(callback) => put(store, callback),
            Self::Effect(effect) => put(store, effect),
            Self::Scope(scope) => put(store, scope),
        }
    }
}

/// Calls `each` on every handle in `values`, depth first.
fn visit<'a>(
    values: impl IntoIterator<Item = &'a mut Val>,
    each: &mut dyn FnMut(&mut ResourceAny) -> wasmtime::Result<()>,
) -> wasmtime::Result<()> {
    fn one(
        value: &mut Val,
        each: &mut dyn FnMut(&mut ResourceAny) -> wasmtime::Result<()>,
    ) -> wasmtime::Result<()> {
        match value {
            Val::Resource(handle) => each(handle),
            Val::List(items) | Val::Tuple(items) | Val::FixedLengthList(items) => {
                visit(items, each)
            }
            Val::Record(fields) => visit(fields.iter_mut().map(|(_, value)| value), each),
            Val::Map(pairs) => visit(pairs.iter_mut().map(|(_, value)| value), each),
            Val::Variant(_, Some(inner))
            | Val::Option(Some(inner))
            | Val::Result(Ok(Some(inner)) | Err(Some(inner))) => one(inner, each),
            _ => Ok(()),
        }
    }
    values.into_iter().try_for_each(|value| one(value, each))
}

//! Arguments and results on their way from one store to another.

use std::collections::VecDeque;

use wasmtime::{
    AsContextMut, StoreContextMut, bail,
    component::{ResourceAny, ResourceType, Val},
};

use super::{StoreData, json, native::WitValue};
use cordis_kernel::{Callback, Effect, Error, Scope};

/// Values on their way between stores, or between a store and native code.
pub(super) struct Transfer {
    values: Vec<Val>,
    handles: Handles,
    /// The content of a `list<u8>` from a typed call. An empty list stands in for it as the last of
    /// `values`, or inside that value's `ok`. The bytes are converted to `Val`s only if the
    /// receiver needs them in that form.
    bytes: Option<Vec<u8>>,
}

/// The resources in some values. A handle is meaningless outside its own store, so a placeholder
/// stands in the values, and the objects are kept here in the order of their placeholders.
#[derive(Default)]
pub struct Handles(VecDeque<(Object, Passed)>);

impl Handles {
    /// Adds `object`, and returns its placeholder.
    pub(super) fn push(&mut self, object: Object, passed: Passed) -> Val {
        self.0.push_back((object, passed));
        // No real value looks like this, because the name of a case cannot be empty.
        Val::Enum(String::new())
    }

    /// Removes the next object, if `value` is a placeholder.
    pub(super) fn take(&mut self, value: &Val) -> Option<(Object, Passed)> {
        self.0.pop_front_if(|_| matches!(value, Val::Enum(case) if case.is_empty()))
    }
}

pub(super) enum Object {
    Callback(Callback),
    Effect(Effect),
    Scope(Scope),
}

#[derive(PartialEq)]
pub(super) enum Passed {
    Owned,
    Borrowed,
}

/// The handles that were created in the callee's store for borrowed arguments. They are removed
/// when the call returns.
pub(super) struct Lent(Vec<ResourceAny>);

impl Transfer {
    /// Values that hold no handle.
    pub fn plain(values: Vec<Val>) -> Self {
        Self { values, handles: Handles::default(), bytes: None }
    }

    pub fn with_bytes(self, bytes: Option<Vec<u8>>) -> Self {
        Self { bytes, ..self }
    }

    pub fn into_narrow(self) -> (Vec<Val>, Option<Vec<u8>>) {
        (self.values, self.bytes)
    }

    fn widen(&mut self) {
        let (Some(bytes), Some(last)) = (self.bytes.take(), self.values.last_mut()) else { return };
        let list = Val::List(bytes.into_iter().map(Val::U8).collect());
        *last = if let Val::Result(_) = last { Val::Result(Ok(Some(list.into()))) } else { list };
    }

    /// The arguments of a call from native code, given as a tuple.
    pub fn of_arguments(arguments: impl WitValue) -> Self {
        let mut handles = Handles::default();
        let values = match arguments.lower(&mut handles) {
            Val::Tuple(values) => values,
            only => vec![only],
        };
        Self { values, handles, bytes: None }
    }

    pub fn into_arguments<A: WitValue>(mut self) -> Option<A> {
        self.widen();
        A::lift(Val::Tuple(self.values), &mut self.handles)
    }

    /// The result of a native function, which is `()` if the function has none.
    pub fn of_result(result: impl WitValue) -> Self {
        let mut handles = Handles::default();
        let values = result.lower_payload(&mut handles).into_iter().map(|value| *value).collect();
        Self { values, handles, bytes: None }
    }

    pub fn into_result<R: WitValue>(mut self) -> Option<R> {
        self.widen();
        R::lift_payload(self.values.pop().map(Box::new), &mut self.handles)
    }

    pub fn into_plain(mut self) -> Result<Vec<Val>, Error> {
        self.widen();
        let refusal = || {
            Error::Failed(
                "a callback, scope or effect cannot be passed to untyped native code".into(),
            )
        };
        self.handles.0.is_empty().then_some(self.values).ok_or_else(refusal)
    }

    pub fn pack<T: StoreData>(
        mut store: StoreContextMut<'_, T>,
        mut values: Vec<Val>,
    ) -> wasmtime::Result<Self> {
        let mut handles = Handles::default();
        visit(&mut values, &mut |value| {
            if let Val::Resource(handle) = *value {
                let passed = if handle.owned() { Passed::Owned } else { Passed::Borrowed };
                *value = handles.push(Object::take(store.as_context_mut(), handle)?, passed);
            }
            Ok(())
        })?;
        Ok(Self { values, handles, bytes: None })
    }

    pub fn unpack<T: StoreData>(
        mut self,
        mut store: StoreContextMut<'_, T>,
    ) -> wasmtime::Result<(Vec<Val>, Lent)> {
        self.widen();
        let mut lent = Vec::new();
        if !self.handles.0.is_empty() {
            visit(&mut self.values, &mut |value| {
                if let Some((object, passed)) = self.handles.take(value) {
                    let handle = object.put(store.as_context_mut())?;
                    lent.extend((passed == Passed::Borrowed).then_some(handle));
                    *value = Val::Resource(handle);
                }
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

/// Calls `each` on every handle and every placeholder in `values`, depth first.
fn visit<'a>(
    values: impl IntoIterator<Item = &'a mut Val>,
    each: &mut dyn FnMut(&mut Val) -> wasmtime::Result<()>,
) -> wasmtime::Result<()> {
    fn one(
        value: &mut Val,
        each: &mut dyn FnMut(&mut Val) -> wasmtime::Result<()>,
    ) -> wasmtime::Result<()> {
        match value {
            Val::Resource(_) | Val::Enum(_) => each(value),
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

/// Converts a kernel error into the `err` case of a `result<_, error>`.
pub(super) fn error_value(error: Error) -> Val {
    Val::Result(Err(Some(error_variant(error).into())))
}

/// Converts a kernel error into a value of the WIT type `error`.
pub(super) fn error_variant(error: Error) -> Val {
    let (case, text) = match error {
        Error::Failed(text) => ("failed", Some(text)),
        Error::Unavailable(text) => ("unavailable", Some(text)),
        Error::Denied(text) => ("denied", Some(text)),
        Error::Limit(text) => ("limit", Some(text)),
        Error::Cancelled => ("cancelled", None),
    };
    Val::Variant(case.into(), text.map(|text| Val::String(text).into()))
}

/// Converts a value of the WIT type `error` into a kernel error.
pub(super) fn error_from(error: Val) -> Error {
    let Val::Variant(case, payload) = error else {
        return Error::Failed(json::write(error).to_string());
    };
    let text =
        if let Some(Val::String(text)) = payload.map(|text| *text) { text } else { String::new() };
    match case.as_str() {
        "cancelled" => Error::Cancelled,
        "unavailable" => Error::Unavailable(text),
        "denied" => Error::Denied(text),
        "limit" => Error::Limit(text),
        _ => Error::Failed(text),
    }
}

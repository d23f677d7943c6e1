//! Arguments and results on their way from one store to another.

use std::mem;

use wasmtime::{
    AsContextMut, StoreContextMut, bail,
    component::{ResourceAny, ResourceType, Val},
    error::Context as _,
};

use super::{StoreData, json};
use cordis_kernel::{Callback, Effect, Error, Scope};

/// Values on their way between stores. A resource handle is meaningless outside its own store, so
/// the objects behind the handles are carried in `objects`, in the order in which their handles
/// occur in `values`.
pub(super) struct Transfer {
    values: Vec<Val>,
    objects: Vec<(Object, Passed)>,
    /// Objects passed by native code, which has no handles to put in `values`. Each item holds the
    /// index of the placeholder in `values` to replace, the object, and whether to wrap its handle
    /// in an `option`.
    unplaced: Vec<(usize, Object, bool)>,
    /// The content of a `list<u8>` from a typed call. An empty list stands in for it as the last of
    /// `values`, or inside that value's `ok`. The bytes are converted to `Val`s only if the
    /// receiver needs them in that form.
    bytes: Option<Vec<u8>>,
}

pub(super) enum Object {
    Callback(Callback),
    Effect(Effect),
    Scope(Scope),
}

#[derive(PartialEq)]
enum Passed {
    Owned,
    Borrowed,
}

/// The handles that were created in the callee's store for borrowed arguments. They are removed
/// when the call returns.
pub(super) struct Lent(Vec<ResourceAny>);

impl Transfer {
    /// Values that hold no handle.
    pub fn plain(values: Vec<Val>) -> Self {
        Self { values, objects: Vec::new(), unplaced: Vec::new(), bytes: None }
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

    pub fn push(&mut self, value: Val) {
        self.values.push(value);
    }

    /// Appends an object as an argument. A scope is passed as a borrow, and any other object as an
    /// owned handle.
    pub fn push_object(&mut self, object: Object, optional: bool) {
        self.unplaced.push((self.values.len(), object, optional));
        self.values.push(Val::Option(None));
    }

    /// The values, and the effect among them if there is one.
    pub fn into_effect(mut self) -> (Vec<Val>, Option<Effect>) {
        self.widen();
        let effect =
            |(object, _)| if let Object::Effect(effect) = object { Some(effect) } else { None };
        (self.values, self.objects.into_iter().find_map(effect))
    }

    pub fn into_plain(mut self) -> Result<Vec<Val>, Error> {
        self.widen();
        let refusal =
            || Error::Failed("a callback, scope or effect cannot be passed to native code".into());
        self.objects.is_empty().then_some(self.values).ok_or_else(refusal)
    }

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
        Ok(Self { objects, ..Self::plain(values) })
    }

    pub fn unpack<T: StoreData>(
        mut self,
        mut store: StoreContextMut<'_, T>,
    ) -> wasmtime::Result<(Vec<Val>, Lent)> {
        self.widen();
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
        for (at, object, optional) in self.unplaced {
            let is_lent = matches!(object, Object::Scope(_));
            let handle = object.put(store.as_context_mut())?;
            lent.extend(is_lent.then_some(handle));
            let value = Val::Resource(handle);
            self.values[at] = if optional { Val::Option(Some(value.into())) } else { value };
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

/// Converts a kernel error into the `err` case of a `result<_, error>`.
pub(super) fn error_value(error: Error) -> Val {
    let (case, text) = match error {
        Error::Failed(text) => ("failed", Some(text)),
        Error::Unavailable(text) => ("unavailable", Some(text)),
        Error::Denied(text) => ("denied", Some(text)),
        Error::Limit(text) => ("limit", Some(text)),
        Error::Cancelled => ("cancelled", None),
    };
    Val::Result(Err(Some(
        Val::Variant(case.into(), text.map(|text| Val::String(text).into())).into(),
    )))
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

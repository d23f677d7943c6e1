//! Typed calls: a fast path for functions that pass only text and bytes.
//!
//! A dynamic call passes wasmtime's `Val`s, in which each byte of a `list<u8>` takes 40 bytes and a
//! string is copied one extra time. A typed call avoids that, but needs its Rust types at compile
//! time. So typed calls exist only for a few common signatures, each described by a [`Shape`].

use wasmtime::component::{ComponentNamedList, Lift, Lower, Type, Val, types::ComponentFunc};

use super::{
    bindings, signature,
    transfer::{Transfer, error_from, error_value},
};

/// The parameters and the result of a function.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    /// Whether the function takes a `string`, and whether it takes a `list<u8>`. If it takes both,
    /// the string comes first.
    params: (bool, bool),
    result: Data,
    /// Whether the result is wrapped in a `result<_, error>`.
    is_fallible: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Data {
    Nothing,
    Text,
    Bytes,
}

/// An operation that is generic over a function's parameter and result types. [`Shape::apply`] runs
/// it with the Rust types that match the shape.
pub(super) trait Typed {
    type Output;

    fn with<P: Values, R: Values>(self) -> Self::Output;
}

impl Shape {
    pub fn of(ty: &ComponentFunc) -> Option<Self> {
        let data = |ty: Option<Type>| match ty {
            None => Some(Data::Nothing),
            Some(Type::String) => Some(Data::Text),
            Some(Type::List(list)) if list.ty() == Type::U8 => Some(Data::Bytes),
            _ => None,
        };
        let params = match ty.params().map(|(_, ty)| data(Some(ty))).collect::<Option<Vec<_>>>()?[..]
        {
            [] => (false, false),
            [only] => (only == Data::Text, only == Data::Bytes),
            [Data::Text, Data::Bytes] => (true, true),
            _ => return None,
        };
        let is_fallible = signature::is_fallible(ty);
        let result = match ty.results().next() {
            Some(Type::Result(result)) if is_fallible => data(result.ok())?,
            other => data(other)?,
        };
        Some(Self { params, result, is_fallible })
    }

    pub fn apply<W: Typed>(self, work: W) -> W::Output {
        match self.params {
            (false, false) => self.returning::<(), W>(work),
            (true, false) => self.returning::<(String,), W>(work),
            (false, true) => self.returning::<(Vec<u8>,), W>(work),
            (true, true) => self.returning::<(String, Vec<u8>), W>(work),
        }
    }

    fn returning<P: Values, W: Typed>(self, work: W) -> W::Output {
        type Fallible<T> = (Result<T, bindings::Error>,);
        match (self.result, self.is_fallible) {
            (Data::Nothing, false) => work.with::<P, ()>(),
            (Data::Text, false) => work.with::<P, (String,)>(),
            (Data::Bytes, false) => work.with::<P, (Vec<u8>,)>(),
            (Data::Nothing, true) => work.with::<P, Fallible<()>>(),
            (Data::Text, true) => work.with::<P, Fallible<String>>(),
            (Data::Bytes, true) => work.with::<P, Fallible<Vec<u8>>>(),
        }
    }
}

/// The arguments or the results of a typed call. They cross as a [`Transfer`], so the other side of
/// the call need not be typed.
pub(super) trait Values:
    ComponentNamedList + Lift + Lower + Send + Sync + Sized + 'static
{
    fn pack(self) -> Transfer;
    /// Returns `None` if the values have other types, which can happen when native code made them.
    fn unpack(transfer: Transfer) -> Option<Self>;
}

macro_rules! values {
    ($($name:ident: $ty:ident),*) => {
        #[allow(unused_mut, unused_variables, reason = "there may be no value")]
        impl<$($ty: Value + Lift + Lower + Send + Sync + 'static),*> Values for ($($ty,)*) {
            fn pack(self) -> Transfer {
                let (($($name,)*), mut bytes) = (self, None);
                Transfer::plain([$($name.pack(&mut bytes)),*].into_iter().flat_map(|value: Option<Val>| value).collect()).with_bytes(bytes)
            }

            fn unpack(transfer: Transfer) -> Option<Self> {
                let (values, mut bytes) = transfer.into_narrow();
                let mut values = values.into_iter();
                Some(($($ty::unpack(values.next(), &mut bytes)?,)*))
            }
        }
    };
}

values!();
values!(first: A);
values!(first: A, second: B);

/// One argument or result, or `()` for none. A byte list is stored in `bytes` instead of being
/// converted to `Val`s, and an empty list stands in for it.
trait Value: Sized {
    fn pack(self, bytes: &mut Option<Vec<u8>>) -> Option<Val>;
    fn unpack(value: Option<Val>, bytes: &mut Option<Vec<u8>>) -> Option<Self>;
}

impl Value for () {
    fn pack(self, _: &mut Option<Vec<u8>>) -> Option<Val> {
        None
    }

    fn unpack(value: Option<Val>, _: &mut Option<Vec<u8>>) -> Option<Self> {
        value.is_none().then_some(())
    }
}

impl Value for String {
    fn pack(self, _: &mut Option<Vec<u8>>) -> Option<Val> {
        Some(Val::String(self))
    }

    fn unpack(value: Option<Val>, _: &mut Option<Vec<u8>>) -> Option<Self> {
        if let Val::String(text) = value? { Some(text) } else { None }
    }
}

impl Value for Vec<u8> {
    fn pack(self, bytes: &mut Option<Vec<u8>>) -> Option<Val> {
        *bytes = Some(self);
        Some(Val::List(Vec::new()))
    }

    fn unpack(value: Option<Val>, bytes: &mut Option<Vec<u8>>) -> Option<Self> {
        let Val::List(items) = value? else { return None };
        let byte = |item| if let Val::U8(byte) = item { Some(byte) } else { None };
        bytes.take().or_else(|| items.into_iter().map(byte).collect())
    }
}

impl<T: Value> Value for Result<T, bindings::Error> {
    fn pack(self, bytes: &mut Option<Vec<u8>>) -> Option<Val> {
        Some(self.map_or_else(
            |error| error_value(error.into()),
            |value| Val::Result(Ok(value.pack(bytes).map(Box::new))),
        ))
    }

    fn unpack(value: Option<Val>, bytes: &mut Option<Vec<u8>>) -> Option<Self> {
        match value? {
            Val::Result(Ok(value)) => T::unpack(value.map(|value| *value), bytes).map(Ok),
            Val::Result(Err(error)) => Some(Err(error_from(*error?).into())),
            _ => None,
        }
    }
}

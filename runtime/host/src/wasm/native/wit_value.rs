//! Converts between Rust types and wasmtime's values.

use std::ops::Deref;

use cordis_kernel::{Callback, Effect, Error, Scope};
use wasmtime::component::Val;

use crate::wasm::transfer::{Handles, Object, Passed, error_from, error_variant};

/// A Rust type that stands for a WIT type.
pub trait WitValue: Sized + Send {
    /// Converts the value, and adds the resources in it to `handles`.
    fn lower(self, handles: &mut Handles) -> Val;
    /// The reverse of `lower`. Returns `None` if `value` has another type.
    fn lift(value: Val, handles: &mut Handles) -> Option<Self>;

    /// Like `lower`, for a place that may be empty, such as a side of a `result`.
    fn lower_payload(self, handles: &mut Handles) -> Option<Box<Val>> {
        Some(self.lower(handles).into())
    }

    /// The reverse of `lower_payload`.
    fn lift_payload(payload: Option<Box<Val>>, handles: &mut Handles) -> Option<Self> {
        Self::lift(*payload?, handles)
    }
}

/// Stands for no arguments, or for no payload.
impl WitValue for () {
    fn lower(self, _: &mut Handles) -> Val {
        Val::Tuple(Vec::new())
    }

    fn lift(value: Val, _: &mut Handles) -> Option<Self> {
        matches!(value, Val::Tuple(items) if items.is_empty()).then_some(())
    }

    fn lower_payload(self, _: &mut Handles) -> Option<Box<Val>> {
        None
    }

    fn lift_payload(payload: Option<Box<Val>>, _: &mut Handles) -> Option<Self> {
        payload.is_none().then_some(())
    }
}

macro_rules! primitives {
    ($($ty:ty: $case:ident),*) => {$(
        impl WitValue for $ty {
            fn lower(self, _: &mut Handles) -> Val {
                Val::$case(self)
            }

            fn lift(value: Val, _: &mut Handles) -> Option<Self> {
                if let Val::$case(value) = value { Some(value) } else { None }
            }
        }
    )*};
}

primitives!(u8: U8, u16: U16, u32: U32, u64: U64, i8: S8, i16: S16, i32: S32, i64: S64);
primitives!(bool: Bool, f32: Float32, f64: Float64, char: Char, String: String);

/// Implements the trait for a tuple of these types, and for each shorter one.
macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        #[allow(non_snake_case, reason = "each value is named after its type")]
        impl<$first: WitValue, $($rest: WitValue),*> WitValue for ($first, $($rest),*) {
            fn lower(self, handles: &mut Handles) -> Val {
                let ($first, $($rest),*) = self;
                Val::Tuple(vec![$first.lower(handles), $($rest.lower(handles)),*])
            }

            fn lift(value: Val, handles: &mut Handles) -> Option<Self> {
                let Val::Tuple(items) = value else { return None };
                let mut items = items.into_iter();
                let tuple = ($first::lift(items.next()?, handles)?, $($rest::lift(items.next()?, handles)?),*);
                items.next().is_none().then_some(tuple)
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);

impl<T: WitValue> WitValue for Vec<T> {
    fn lower(self, handles: &mut Handles) -> Val {
        Val::List(self.into_iter().map(|item| item.lower(handles)).collect())
    }

    fn lift(value: Val, handles: &mut Handles) -> Option<Self> {
        let Val::List(items) = value else { return None };
        items.into_iter().map(|item| T::lift(item, handles)).collect()
    }
}

impl<T: WitValue> WitValue for Option<T> {
    fn lower(self, handles: &mut Handles) -> Val {
        Val::Option(self.map(|inner| inner.lower(handles).into()))
    }

    fn lift(value: Val, handles: &mut Handles) -> Option<Self> {
        match value {
            Val::Option(None) => Some(None),
            Val::Option(Some(inner)) => T::lift(*inner, handles).map(Some),
            _ => None,
        }
    }
}

impl<T: WitValue, E: WitValue> WitValue for Result<T, E> {
    fn lower(self, handles: &mut Handles) -> Val {
        Val::Result(match self {
            Ok(value) => Ok(value.lower_payload(handles)),
            Err(error) => Err(error.lower_payload(handles)),
        })
    }

    fn lift(value: Val, handles: &mut Handles) -> Option<Self> {
        match value {
            Val::Result(Ok(value)) => T::lift_payload(value, handles).map(Ok),
            Val::Result(Err(error)) => E::lift_payload(error, handles).map(Err),
            _ => None,
        }
    }
}

impl WitValue for Error {
    fn lower(self, _: &mut Handles) -> Val {
        error_variant(self)
    }

    fn lift(value: Val, _: &mut Handles) -> Option<Self> {
        Some(error_from(value))
    }
}

/// A resource that is passed as a `borrow`, such as the scope that a caller lends to a service.
#[derive(Clone)]
pub struct Borrowed<T>(pub T);

impl<T> Deref for Borrowed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

macro_rules! resources {
    ($($name:ident),*) => {$(
        impl WitValue for $name {
            fn lower(self, handles: &mut Handles) -> Val {
                handles.push(Object::$name(self), Passed::Owned)
            }

            fn lift(value: Val, handles: &mut Handles) -> Option<Self> {
                if let (Object::$name(object), _) = handles.take(&value)? { Some(object) } else { None }
            }
        }

        impl WitValue for Borrowed<$name> {
            fn lower(self, handles: &mut Handles) -> Val {
                handles.push(Object::$name(self.0), Passed::Borrowed)
            }

            fn lift(value: Val, handles: &mut Handles) -> Option<Self> {
                $name::lift(value, handles).map(Self)
            }
        }
    )*};
}

resources!(Callback, Effect, Scope);

//! Lets native code call and provide services with the types of their WIT, as a component does.
//! [`bindgen!`](crate::bindgen) generates the code that uses this module.

mod invocation;
mod service;
mod wit_value;

#[doc(hidden)]
pub use cordis_bindgen::generate;
#[doc(no_inline)]
pub use cordis_kernel::{Call, Callback, Effect, Error, Result, Scope};
#[doc(no_inline)]
pub use wasmtime::component::Val;

pub(super) use self::service::NativeFunction;
pub use self::{
    invocation::Invocation,
    service::{Declaration, Function, Service},
    wit_value::{Borrowed, WitValue},
};
pub use super::transfer::Handles;

/// Generates a module for each interface in some WIT packages. The arguments are the paths of the
/// packages, relative to the crate's folder, with each package after those that it uses.
///
/// A module has a Rust type for each of the interface's types. For a service it also has:
///
/// - a function for each WIT function, which takes the caller's [`Call`] first and returns an
///   [`Invocation`] to await;
/// - the trait `Provider`, whose `into_service` gives a [`Service`];
/// - `NAME` for grants, and `INTERFACE` for [`Native::provides`](crate::loader::Native::provides).
///
/// The kernel's `callback`, `effect`, `scope` and `error` become the kernel's Rust types.
#[macro_export]
macro_rules! bindgen {
    ($($path:literal),+ $(,)?) => {
        $crate::wasm::native::generate!($crate $($path),+);
    };
}

//! Runs WebAssembly components as plugins: one store for each life, and calls between stores.
//!
//! An [`Engine`] turns a binary into [`Code`], and [`Code::plugin`] into something that the kernel
//! can start. What a guest can reach beyond the kernel is up to the [`StoreData`] type.

mod api;
pub(crate) mod bindings;
mod cache;
mod code;
mod cpu;
mod engine;
mod forward;
mod guest;
mod instance;
mod limits;
mod log;
mod memory;
mod parcel;
mod provider;
mod signature;
mod value;

pub use self::{
    code::Code,
    engine::{Binary, Engine},
    guest::{Guest, StoreData, ask},
    limits::{Limits, bytes},
    log::Log,
    provider::{Arguments, NativeFunction, call, native_exports},
};

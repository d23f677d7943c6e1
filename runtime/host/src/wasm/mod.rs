//! Runs WebAssembly components as plugins: one store for each life, and calls between stores.
//!
//! An [`Engine`] turns a binary into [`Code`], and [`Code::plugin`] into something that the kernel
//! can start. What a guest can reach beyond the kernel is up to the [`StoreData`] type.

mod address_space;
mod api;
pub(crate) mod bindings;
mod cache;
mod code;
mod compiler;
mod cpu;
mod docs;
mod engine;
mod export;
mod forward;
mod guest;
mod handler;
mod instance;
pub mod json;
mod limits;
mod log;
mod memory;
mod native;
mod pool;
mod provider;
mod running;
mod signature;
mod transfer;
mod typed_call;
mod value;
mod worker;

pub use self::{
    code::Code,
    compiler::componentize,
    engine::{Binary, Engine},
    export::Export,
    guest::{Guest, StoreData, ask},
    limits::{Limits, bytes},
    log::Log,
    native::{Argument, Service},
    provider::{Arguments, NativeFunction, call, native_exports},
};

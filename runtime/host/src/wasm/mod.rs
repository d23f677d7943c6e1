//! Runs WebAssembly components as plugins. Each life of a plugin has its own wasmtime store, and
//! this module carries calls between the stores.
//!
//! An [`Engine`] compiles a binary into [`Code`], and [`Code::plugin`] turns that into a plugin
//! that the kernel can start. The [`StoreData`] type decides which host functions a guest can call
//! besides the kernel's.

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
pub mod native;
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
    guest::{Guest, StoreData, ask, serving},
    limits::{Limits, bytes},
    log::Log,
    provider::{Arguments, call},
};

//! A plugin runtime in which every plugin is a sandboxed WebAssembly component.
//!
//! To embed it, start with [`Runtime`]. Each of the parts under it depends only on those before it:
//! [`kernel`], [`wasm`], [`capabilities`], [`loader`] and the bridges. `docs/architecture.md` has the picture.

#![warn(missing_docs)]

mod bridges;
pub mod capabilities;
#[doc(hidden)]
pub mod cli;
mod embed;
pub mod kernel;
pub mod loader;
pub mod wasm;

pub use wasmtime::component::Val;

pub use self::embed::{Loaded, Runtime, Service, Spawned};

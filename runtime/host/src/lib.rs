//! Runs sandboxed WebAssembly components as plugins. It has no agent, no terminal, no web server and
//! no built-in plugin, so it is all that a program needs to have plugins of its own.
//!
//! Start with [`Runtime`]. Each module under it depends only on those before it: [`kernel`], [`wasm`],
//! [`capabilities`] and [`loader`]. `docs/architecture.md` has the picture.

#![warn(missing_docs)]

pub mod capabilities;
mod embed;
pub mod loader;
pub mod wasm;

pub use cordis_kernel as kernel;
pub use wasmtime::component::Val;

pub use self::embed::{Loaded, Runtime, Service, Spawned};

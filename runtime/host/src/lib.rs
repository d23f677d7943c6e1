//! Runs sandboxed WebAssembly components as plugins. This crate is all that a program needs to host
//! plugins of its own. It contains no agent, terminal interface, web server or built-in components.
//!
//! Start with [`Runtime`]. The layers beneath it are, from lowest to highest, [`kernel`], [`wasm`],
//! [`capabilities`] and [`loader`]. Each layer depends only on lower ones. See
//! `docs/architecture.md` for a diagram.

#![warn(missing_docs)]

pub mod capabilities;
mod embed;
pub mod loader;
pub mod wasm;

pub use cordis_kernel as kernel;
pub use wasmtime::component::Val;

pub use self::{
    embed::{Loaded, Runtime, Spawned},
    wasm::native::Service,
};

//! A plugin runtime in which every plugin is a sandboxed WebAssembly component.
//!
//! Each part depends only on those before it: [`kernel`], [`wasm`], [`capabilities`], [`loader`]
//! and [`cli`]. `docs/architecture.md` has the picture.

#![warn(missing_docs)]

pub mod capabilities;
pub mod cli;
pub mod kernel;
pub mod loader;
pub mod wasm;

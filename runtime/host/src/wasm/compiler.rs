//! What decides the machine code. `build.rs` uses this too, to compile the built-in plugins ahead.

use std::borrow::Cow;

use anyhow::{Context as _, Result, ensure};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wasmparser::Parser;

pub fn settings() -> wasmtime::Config {
    let mut config = wasmtime::Config::new();
    config.wasm_component_model_async(true).epoch_interruption(true);
    // A backtrace has the names of its functions without these.
    config.native_unwind_info(false).generate_address_map(false).debug_symbols(false);
    // Mapping a memory's image is no quicker than copying a usual one, and takes two more of the
    // 65,530 mappings that Linux gives a process.
    config.memory_init_cow(false);
    // Room for an interpreter in a guest to find its own limit first. Only what is used is backed.
    config.max_wasm_stack(2 << 20).async_stack_size(4 << 20);
    config
}

/// Wraps a core module, so that a plugin in Rust or C needs no tool but its compiler.
pub fn componentize(bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
    if Parser::is_component(bytes) {
        return Ok(bytes.into());
    }
    ensure!(
        Parser::is_core_wasm(bytes),
        "it is not WebAssembly. Name the .wasm file that your build wrote"
    );
    let mut encoder = wit_component::ComponentEncoder::default();
    let wrapped = encoder.module(bytes).and_then(|encoder| {
        // Only as much of the adapter is kept as the module imports.
        encoder
            .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?
            .encode()
    });
    Ok(wrapped.context("it is neither a component nor a module built with wit-bindgen")?.into())
}

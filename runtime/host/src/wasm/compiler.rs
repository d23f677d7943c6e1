//! The settings and steps that determine a component's machine code. `build.rs` also uses this
//! module, to compile the built-in plugins ahead of time.

use std::borrow::Cow;

use anyhow::{Context as _, Result, ensure};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wasmparser::Parser;

pub fn settings() -> wasmtime::Config {
    let mut config = wasmtime::Config::new();
    config.wasm_component_model_async(true).epoch_interruption(true);
    // Backtraces show function names even with these three settings off.
    config.native_unwind_info(false).generate_address_map(false).debug_symbols(false);
    // For a memory of typical size, mapping its initial image copy-on-write is no faster than
    // copying it. It would also use two more of the 65,530 mappings that Linux allows a process.
    config.memory_init_cow(false);
    // The stack is large so that an interpreter inside a guest reaches its own recursion limit
    // before the stack overflows. Only the pages that are touched take physical memory.
    config.max_wasm_stack(2 << 20).async_stack_size(4 << 20);
    config
}

/// Wraps a core module in a component, so that a plugin in Rust or C needs no tool but its
/// compiler. A binary that is already a component is returned unchanged.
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

//! What a program ships beside the host: its built-in plugins and its default config.

use std::sync::Arc;

use cordis_kernel::Plugin;

use super::Native;
use crate::wasm::Export;

/// The plugins that an entry can name as `builtin:NAME`. `builtin:hmr` is always there.
#[derive(Clone, Copy, Default)]
pub struct Catalog {
    /// The components. One that is called `builtin:script` runs `.js` files.
    pub components: &'static [BuiltIn],
    /// The plugins that are native code.
    pub natives: &'static [Native],
    /// A `cordis.yml` with exactly this text needs no trust.
    pub default_config: &'static str,
    /// What `expose: tools` does. Without it, an entry that has that key is refused.
    pub exposer: Option<Exposer>,
}

/// A component that is embedded in the program. It gets the grants that its manifest asks for.
pub struct BuiltIn {
    pub(super) name: &'static str,
    pub(super) digest: &'static str,
    pub(super) wasm: &'static [u8],
    pub(super) machine_code: Option<&'static [u8]>,
}

impl BuiltIn {
    /// `name` starts with `builtin:`, and `digest` is the SHA-256 of `wasm` in hex.
    pub const fn new(name: &'static str, digest: &'static str, wasm: &'static [u8]) -> Self {
        Self { name, digest, wasm, machine_code: None }
    }

    /// Adds machine code, so that the first start need not compile the component.
    ///
    /// # Safety
    ///
    /// `machine_code` must be what wasmtime compiled from this component with the host's settings.
    /// It is run without any check.
    #[expect(unsafe_code, reason = "wasmtime cannot verify machine code")]
    pub const unsafe fn precompiled(self, machine_code: &'static [u8]) -> Self {
        Self { machine_code: Some(machine_code), ..self }
    }
}

/// Registers the functions of a component that knows nothing of this runtime with some service.
#[derive(Clone, Copy)]
pub struct Exposer {
    /// The service that the functions are registered with. The entry waits for it.
    pub service: &'static str,
    /// Returns a plugin that starts the given one, and then registers its functions.
    pub wrap: fn(Arc<dyn Plugin>, Vec<Export>) -> Arc<dyn Plugin>,
}

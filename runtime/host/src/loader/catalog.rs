//! The built-in plugins and the default config that a program supplies to the host.

use std::sync::Arc;

use cordis_kernel::Plugin;

use super::Native;
use crate::wasm::Export;

/// The plugins that an entry can name as `builtin:NAME`. `builtin:hmr` is available even if the
/// catalog does not list it.
#[derive(Clone, Copy, Default)]
pub struct Catalog {
    /// The built-in WebAssembly components. The one named `builtin:script`, if present, is the
    /// engine that runs `.js` files.
    pub components: &'static [BuiltIn],
    /// The plugins that are native code.
    pub natives: &'static [Native],
    /// The text of the default config. A `cordis.yml` with exactly this text is loaded without
    /// asking the user to trust it.
    pub default_config: &'static str,
    /// The SHA-256, in hex, of each earlier release's default config. These need no consent either.
    pub earlier_configs: &'static [&'static str],
    /// Implements the entry key `expose: tools`. If this is `None`, an entry with that key is
    /// refused.
    pub exposer: Option<Exposer>,
}

/// A component that is embedded in the program. By default it receives the grants that its manifest
/// asks for.
pub struct BuiltIn {
    pub(super) name: &'static str,
    pub(super) digest: &'static str,
    pub(super) wasm: &'static [u8],
    pub(super) machine_code: Option<&'static [u8]>,
}

impl BuiltIn {
    /// Describes a built-in component. `name` must start with `builtin:`, and `digest` must be the
    /// SHA-256 of `wasm` in hex.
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

/// Adapts a component that was not written for this runtime, by registering its exported functions
/// with a service such as the tool registry.
#[derive(Clone, Copy)]
pub struct Exposer {
    /// The service that the functions are registered with. The entry waits for this service before
    /// it starts.
    pub service: &'static str,
    /// Returns a plugin that starts the given one, and then registers its functions.
    pub wrap: Wrap,
}

type Wrap = fn(Arc<dyn Plugin>, Vec<Export>) -> Arc<dyn Plugin>;

//! Built-in plugins that are native code rather than WebAssembly. An entry names one as
//! `builtin:NAME`, like any other built-in.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::hmr::Watch;
use crate::{capabilities::Granted, wasm::native::Declaration};
use cordis_kernel::Plugin;

/// The definition of a native built-in plugin.
pub struct Native {
    /// The plugin's name, including the `builtin:` prefix.
    pub name: &'static str,
    /// Returns the plugin's manifest, in the same form as a component's `manifest` export.
    pub manifest: fn() -> Value,
    /// The services that the plugin provides. Its `start` must return their
    /// [exports](crate::Service::exports).
    pub provides: &'static [Declaration],
    /// Whether the plugin is a background service, such as a file watcher or a server. Such plugins
    /// are left out when [`Sources::one_job`](super::Sources::one_job) is set.
    pub lasting: bool,
    /// Builds the plugin for one entry, without starting it. This is the place for checks that the
    /// config schema cannot express.
    pub prepare: fn(Setting) -> Result<Arc<dyn Plugin>>,
}

/// The settings of one entry, as passed to [`Native::prepare`].
pub struct Setting<'a> {
    /// The capabilities that the entry was granted.
    pub granted: Arc<Granted>,
    /// The folder that relative paths in the entry's config are resolved against.
    pub folder: &'a Path,
    pub(super) config: &'a Value,
    pub(super) watch: &'a Arc<Watch>,
}

impl Setting<'_> {
    /// Deserializes the entry's config. Its defaults are already filled in, and it has been checked
    /// against the schema.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(T::deserialize(self.config)?)
    }
}

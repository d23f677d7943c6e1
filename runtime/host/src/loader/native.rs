//! The built-in plugins that are native code. An entry names one as it would any other.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::hmr::Watch;
use crate::capabilities::Granted;
use cordis_kernel::Plugin;

/// One such plugin.
pub struct Native {
    /// With its `builtin:`.
    pub name: &'static str,
    /// What a component's `manifest` would return.
    pub manifest: fn() -> Value,
    /// Whether it only waits for things to happen, and so is left out of a command that does one job.
    pub lasting: bool,
    /// Checks what the schema cannot, and starts nothing.
    pub prepare: fn(Setting) -> Result<Arc<dyn Plugin>>,
}

/// What one entry gives a [`Native`].
pub struct Setting<'a> {
    /// Its capabilities.
    pub granted: Arc<Granted>,
    /// What its paths are relative to.
    pub folder: &'a Path,
    pub(super) config: &'a Value,
    pub(super) watch: &'a Arc<Watch>,
}

impl Setting<'_> {
    /// Its config, which has its defaults and fits the schema.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(T::deserialize(self.config)?)
    }
}

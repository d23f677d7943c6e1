//! A plugin runtime in which every plugin is a sandboxed WebAssembly component, with an agent built on it.
//!
//! This crate puts `cordis-kernel`, `cordis-host` and `cordis-bridges` together, and embeds the
//! built-in plugins. To embed all of that, start with [`Runtime`]. A program that only wants plugins
//! of its own should depend on `cordis-host` alone.

#![warn(missing_docs)]

mod catalog;
#[doc(hidden)]
pub mod cli;

use std::{
    ops::Deref,
    path::{Path, PathBuf},
};

use anyhow::Result;
pub use cordis_bridges::harness;
use cordis_bridges::terminal::Console;
use cordis_host::capabilities::{Home, Machine};
pub use cordis_host::{Loaded, Service, Spawned, Val, bindgen, capabilities, kernel, loader, wasm};

pub use self::catalog::DEFAULT_CONFIG;

/// A [`cordis_host::Runtime`] that has the built-in plugins and the process's terminal.
pub struct Runtime(cordis_host::Runtime);

impl Runtime {
    /// Mounts the entries in the file `config`, or none. It works in the current folder, and keeps
    /// its state where the `runtime` command does.
    pub async fn start(config: Option<&Path>) -> Result<Self> {
        Self::start_in(std::env::current_dir()?, Home::from_env()?, config).await
    }

    /// Like [`Runtime::start`], with another `workspace`, which must be absolute, and `home`.
    pub async fn start_in(workspace: PathBuf, home: Home, config: Option<&Path>) -> Result<Self> {
        let terminal = Console::open(&home)?;
        let machine = Machine::new(workspace, home, terminal);
        cordis_host::Runtime::start_with(machine, catalog::CATALOG, config).await.map(Self)
    }

    /// Cancels all calls, and unloads every plugin.
    pub async fn shutdown(self) {
        self.0.shutdown().await;
    }
}

impl Deref for Runtime {
    type Target = cordis_host::Runtime;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

//! Write a plugin in Rust. Build it as a `cdylib` for `wasm32-unknown-unknown`, and name the
//! `.wasm` file in an entry. Its imports, and so the services that it waits for, are exactly the
//! functions that it calls.
//!
//! `examples/plugins/` has whole plugins, and `docs/plugins.md` walks through one.

#![warn(missing_docs)]

#[doc(hidden)]
pub mod bindings;
mod callback;
pub mod events;
pub mod harness;
pub mod paths;
#[doc(hidden)]
pub mod plugin;
pub mod provide;
mod registry;
mod response;
pub mod text;
mod tool;

pub use serde_json::{Value, json};
pub use wit_bindgen::spawn_local as spawn;

pub use self::{
    bindings::cordis::{
        host::{
            env, fs, graph, http,
            mount::{mount, propose},
            process, source, terminal, workspace,
        },
        kernel::{
            self, clock, context,
            effects::{Effect, Scope, current as scope},
            lifecycle, log, random,
            types::{Callback, Error},
        },
    },
    callback::{callback, defer, every, on_config, raw_callback, within, within_any},
    plugin::NoConfig,
    registry::Registry,
    tool::{Attachments, Offer, tool},
};

/// The standard library's allocator, in a version that uses the heap that the linker leaves. To
/// bring your own, turn off the default features.
#[cfg(all(target_family = "wasm", target_os = "unknown", feature = "dlmalloc"))]
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

/// A result whose error can cross to another plugin.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// The error of a plugin that says no.
    pub fn failed(message: impl Into<String>) -> Self {
        Self::Failed(message.into())
    }

    /// What to tell a person or a model.
    pub fn message(&self) -> &str {
        match self {
            Self::Failed(text)
            | Self::Unavailable(text)
            | Self::Denied(text)
            | Self::Limit(text) => text,
            Self::Cancelled => "cancelled",
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Failed(format!("unexpected JSON: {error}"))
    }
}

/// Returns [`Error::Failed`] with a formatted message.
#[macro_export]
macro_rules! fail {
    ($($format:tt)*) => {
        return Err($crate::Error::Failed(format!($($format)*)))
    };
}

/// Logs a formatted message at a [`log::Level`], as in `log!(Warn, "{name} is taken")`.
#[macro_export]
macro_rules! log {
    ($level:ident, $($format:tt)*) => {
        $crate::log::write($crate::log::Level::$level, &format!($($format)*))
    };
}

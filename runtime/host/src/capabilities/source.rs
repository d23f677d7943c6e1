//! Gives the script engine the source of the script that an entry names. Reading it needs no grant,
//! and also works while the engine is producing the script's manifest.

pub use super::bindings::source::File;
use super::{Sandbox, bindings::source};

impl source::Host for Sandbox {
    fn get(&mut self) -> wasmtime::Result<Option<File>> {
        Ok(self.granted.source.as_deref().cloned())
    }
}

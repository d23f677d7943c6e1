//! The script that an entry names. Its engine may read it with no grant, and so may its manifest.

pub use super::bindings::source::File;
use super::{Sandbox, bindings::source};

impl source::Host for Sandbox {
    fn get(&mut self) -> wasmtime::Result<Option<File>> {
        Ok(self.granted.source.as_deref().cloned())
    }
}

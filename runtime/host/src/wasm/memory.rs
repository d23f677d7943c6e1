//! Caps the sum of a store's memories and tables.

use std::sync::atomic::Ordering::Relaxed;

use bytesize::ByteSize;
use wasmtime::ResourceLimiter;

use super::limits::bytes;
use cordis_kernel::{Error, Scope};

/// The number of memories is capped because each reserves gigabytes of address space, however
/// little of it is used.
const MAX_MEMORIES: usize = 16;
const MAX_TABLES: usize = 128;
const MAX_INSTANCES: usize = 256;

pub(super) struct Memory {
    scope: Scope,
    limit: ByteSize,
}

impl Memory {
    pub fn new(scope: Scope, limit: ByteSize) -> Self {
        Self { scope, limit }
    }

    /// Counts `by` more bytes against the limit. Going over the limit traps with an error that
    /// names it. If the growth were merely refused, most guests would abort anyway, without saying
    /// why.
    fn grow(&mut self, by: usize) -> wasmtime::Result<bool> {
        let used = self.scope.memory().load(Relaxed).saturating_add(by);
        if used > bytes(self.limit) {
            let (id, limit) = (self.scope.id(), self.limit);
            return Err(
                Error::Limit(format!("`{id}` needs more than {limit} (limits.memory)")).into()
            );
        }
        self.scope.memory().store(used, Relaxed);
        Ok(true)
    }
}

impl ResourceLimiter for Memory {
    fn memory_growing(
        &mut self,
        now: usize,
        wanted: usize,
        max: Option<usize>,
    ) -> wasmtime::Result<bool> {
        Ok(max.is_none_or(|max| wanted <= max) && self.grow(wanted.saturating_sub(now))?)
    }

    fn table_growing(
        &mut self,
        now: usize,
        wanted: usize,
        max: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let by = wanted.saturating_sub(now).saturating_mul(size_of::<usize>());
        Ok(max.is_none_or(|max| wanted <= max) && self.grow(by)?)
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }

    fn tables(&self) -> usize {
        MAX_TABLES
    }

    fn instances(&self) -> usize {
        MAX_INSTANCES
    }
}

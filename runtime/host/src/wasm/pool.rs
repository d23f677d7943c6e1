//! wasmtime's pooling allocator, for code that is instantiated many times.
//!
//! Creating and dropping a pooled instance takes few system calls. But a pool takes milliseconds to
//! set up, is not available on every machine, has a fixed size, and holds only components with a
//! typical number of memories, tables and core instances. So the pool is created only once some
//! code has been started often, and any instance that it cannot hold is allocated on demand.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmtime::{Enabled, Engine, PoolingAllocationConfig};

use super::{address_space, compiler};

/// Once a component has been started this many times, its later starts use the pool.
pub(super) const WORTH_IT: usize = 32;
const INSTANCES: u32 = 2048;
/// The most core instances and tables that a pooled component may have. These numbers cover what
/// common toolchains produce.
const CORE_INSTANCES: u32 = 5;
const TABLES: u32 = 2;
/// When an instance ends, up to this many bytes of its memory are zeroed and kept resident for the
/// next instance.
const KEPT: usize = 256 << 10;

pub(super) struct Pool {
    pub engine: Engine,
    places: Arc<Semaphore>,
}

impl Pool {
    /// Creates the pool. Returns `None` if the address space for it cannot be reserved.
    pub fn new() -> Option<Self> {
        if address_space::is_limited() {
            return None;
        }
        let mut pool = PoolingAllocationConfig::new();
        pool.total_component_instances(INSTANCES)
            .total_memories(INSTANCES)
            .max_memories_per_component(1);
        pool.total_core_instances(INSTANCES * CORE_INSTANCES)
            .max_core_instances_per_component(CORE_INSTANCES);
        pool.total_tables(INSTANCES * TABLES)
            .max_tables_per_component(TABLES)
            .table_keep_resident(4 << 10);
        // A store runs on one stack, and has a second while a call in it blocks.
        pool.total_stacks(INSTANCES * 2);
        if PoolingAllocationConfig::is_pagemap_scan_available() {
            // Keep memory resident only if the pagemap scan is available. Without the scan,
            // wasmtime would also zero pages that were never touched.
            pool.pagemap_scan(Enabled::Auto).linear_memory_keep_resident(KEPT);
        }
        let engine = Engine::new(compiler::settings().allocation_strategy(pool));
        let engine =
            engine.inspect_err(|error| tracing::debug!("there is no pool: {error:#}")).ok()?;
        Some(Self { engine, places: Semaphore::new(INSTANCES as usize).into() })
    }

    /// Reserves room in the pool for one instance. Returns `None` while the pool is full.
    pub fn place(&self) -> Option<OwnedSemaphorePermit> {
        self.places.clone().try_acquire_owned().ok()
    }
}

//! wasmtime's pooling allocator, for code that is instantiated again and again.
//!
//! A pooled instance starts and ends with few system calls. But a pool takes milliseconds to set up,
//! cannot be had on every machine, has a fixed size, and holds only components of a usual shape. So it
//! is made when it is first worth it, and whatever it cannot take is allocated on demand.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmtime::{Enabled, Engine, PoolingAllocationConfig};

use super::{address_space, compiler};

/// How often some code must have been started, for the next start to use the pool.
pub(super) const WORTH_IT: usize = 32;
const INSTANCES: u32 = 2048;
/// What the usual tools put in a component.
const CORE_INSTANCES: u32 = 5;
const TABLES: u32 = 2;
/// Of a memory, so many bytes are cleared and kept for the next instance.
const KEPT: usize = 256 << 10;

pub(super) struct Pool {
    pub engine: Engine,
    places: Arc<Semaphore>,
}

impl Pool {
    /// None where the address space cannot be had.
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
            // Otherwise it would clear pages that were never touched.
            pool.pagemap_scan(Enabled::Auto).linear_memory_keep_resident(KEPT);
        }
        let engine = Engine::new(compiler::settings().allocation_strategy(pool));
        let engine =
            engine.inspect_err(|error| tracing::debug!("there is no pool: {error:#}")).ok()?;
        Some(Self { engine, places: Semaphore::new(INSTANCES as usize).into() })
    }

    /// None while the pool is full.
    pub fn place(&self) -> Option<OwnedSemaphorePermit> {
        self.places.clone().try_acquire_owned().ok()
    }
}

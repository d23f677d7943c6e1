//! Adapts the engine to a limit on address space, such as `ulimit -v` on a shared host.
//!
//! Normally each memory reserves 4 GiB, so that its code needs no bounds checks. Under a limit, a
//! memory reserves little more than it uses, and the code checks each access. That is different
//! machine code, so the built-in plugins are then compiled on first use like any other.

use rustix::process::{Resource, getrlimit};

use super::compiler;

/// A limit of at least this size is treated as no limit, because it has room for 16,000
/// reservations of 4 GiB.
const AMPLE: u64 = 64 << 40;
/// How far a memory can grow before it is moved.
const HEADROOM: u64 = 16 << 20;

pub(super) fn is_limited() -> bool {
    getrlimit(Resource::As).current.is_some_and(|limit| limit < AMPLE)
}

/// The compiler's settings for this process. A child process inherits the limit, and so gets the same.
pub(super) fn settings() -> wasmtime::Config {
    let mut settings = compiler::settings();
    if is_limited() {
        settings.memory_reservation(0).memory_reservation_for_growth(HEADROOM);
        settings.memory_guard_size(64 << 10);
    }
    settings
}

//! Times the product beside its peers, checks each result, and prints the rows of
//! `docs/performance.md`. The arguments name the groups to run, and with none all are.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::print_stdout,
    reason = "a benchmark reports, or stops"
)]

#[path = "../runtime/host/src/wasm/address_space.rs"]
#[allow(dead_code, reason = "the product uses the rest")]
mod address_space;
mod agent;
#[path = "../runtime/host/src/wasm/compiler.rs"]
mod compiler;
mod crowd;
mod floor;
mod model;
mod peers;
mod plugins;
#[path = "../runtime/host/src/wasm/pool.rs"]
#[allow(dead_code, reason = "the product uses the rest")]
mod pool;
mod report;
mod soak;
#[path = "../tests/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;
mod wide;

use std::{env, process::Command};

/// As in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const GROUPS: [(&str, fn()); 16] = [
    ("start", agent::start),
    ("steps", agent::steps),
    ("cycle", plugins::cycle),
    ("replace", plugins::replace),
    ("chain", plugins::chain),
    ("many", plugins::many),
    ("calls", plugins::calls),
    ("floor", floor::wasmtime),
    ("save", agent::save),
    ("grep", agent::grep),
    ("rest", agent::rest),
    ("crowd", crowd::conversations),
    ("ways", wide::ways_in),
    ("sizes", wide::sizes),
    ("logs", wide::logs),
    ("soak", soak::reloads),
];

fn main() {
    let wanted: Vec<String> =
        env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if let [name] = &wanted[..] {
        let known = GROUPS.map(|(name, _)| name);
        let (_, run) = GROUPS
            .iter()
            .find(|(group, _)| group == name)
            .unwrap_or_else(|| panic!("the groups are {known:?}"));
        return run();
    }
    report::head();
    // Each in a process of its own, so that none inherits another's memory.
    for (name, _) in GROUPS
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name))
    {
        assert!(
            Command::new(env::current_exe().unwrap()).arg(name).status().unwrap().success(),
            "`{name}` failed"
        );
    }
}

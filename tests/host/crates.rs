//! A program that takes only the kernel or the host does not get the layers above it.

use std::process::Command;

use crate::support::ROOT;

/// The names of all crates that `package` is built from.
fn dependencies(package: &str) -> Vec<String> {
    let tree = ["tree", "--frozen", "--edges", "no-dev", "--prefix", "none", "--package", package];
    let output = Command::new(env!("CARGO")).args(tree).current_dir(ROOT).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let listing = String::from_utf8(output.stdout).unwrap();
    listing.lines().filter_map(|line| line.split(' ').next()).map(String::from).collect()
}

#[test]
fn the_kernel_has_no_wasmtime_and_the_host_has_no_front_end() {
    let (kernel, host) = (dependencies("cordis-kernel"), dependencies("cordis-host"));
    let (everything, has) =
        (dependencies("runtime"), |all: &[String], name: &str| all.iter().any(|own| own == name));
    assert!(has(&host, "wasmtime") && !has(&kernel, "wasmtime"));
    for name in ["cordis-bridges", "axum", "rmcp", "rustyline", "clap"] {
        assert!(has(&everything, name) && !has(&host, name), "{name}");
    }
}

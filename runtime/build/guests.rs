//! Runs cargo for the guests' target. The build script and the tests both use this.

use std::{
    error::Error,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

#[path = "toolchain.rs"]
pub mod toolchain;

const TARGET: &str = "wasm32-unknown-unknown";
/// The one plugin that has C in it. Without clang it is left out.
pub const NEEDS_CLANG: &str = "script";

/// Builds each plugin crate in `folders`, and returns its name and its `.wasm` file. A plugin's
/// package is named after its folder.
pub fn build(
    root: &Path,
    folders: &[&str],
    target: &Path,
) -> Result<Vec<(String, PathBuf)>, Box<dyn Error>> {
    let mut names = Vec::new();
    for folder in folders {
        for item in fs::read_dir(root.join(folder))? {
            let item = item?;
            if fs::read_to_string(item.path().join("Cargo.toml"))
                .is_ok_and(|toml| toml.contains("cdylib"))
            {
                names.push(item.file_name().to_string_lossy().into_owned());
            }
        }
    }
    names.sort();

    let mut cargo = toolchain::cargo(TARGET).ok_or(
        "the plugins need Rust's wasm32-unknown-unknown target. Run `./x` once in a checkout, or `rustup target add wasm32-unknown-unknown`",
    )?;
    match clang() {
        Some(clang) => drop(cargo.env("CC_wasm32_unknown_unknown", clang)),
        None => names.retain(|name| name != NEEDS_CLANG),
    }
    // These were meant for the host's build, or for clippy.
    for variable in [
        "CARGO_ENCODED_RUSTFLAGS",
        "RUSTFLAGS",
        "RUSTC_WORKSPACE_WRAPPER",
        "CARGO_BUILD_BUILD_DIR",
        "CFLAGS",
    ] {
        cargo.env_remove(variable);
    }
    cargo.current_dir(root).args([
        "build",
        "--locked",
        "--keep-going",
        "--profile",
        "guest",
        "--target",
        TARGET,
    ]);
    cargo.arg("--target-dir").arg(target).args(names.iter().flat_map(|name| ["--package", name]));
    if !cargo.status()?.success() {
        return Err("the plugins did not build; their errors are above".into());
    }
    let file =
        |name: &str| target.join(TARGET).join("guest").join(name.replace('-', "_") + ".wasm");
    Ok(names.into_iter().map(|name| (name.clone(), file(&name))).collect())
}

/// A clang that can compile for WebAssembly, which Apple's cannot.
fn clang() -> Option<PathBuf> {
    let has_target = |clang: &PathBuf| {
        let targets = Command::new(clang).arg("--print-targets").output();
        targets.is_ok_and(|targets| String::from_utf8_lossy(&targets.stdout).contains("wasm32"))
    };
    ["clang".into(), toolchain::tools().join("clang/bin/clang")].into_iter().find(has_target)
}

//! Runs cargo for the guests' target. The build script and the tests both use this.

use std::{
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

const TARGET: &str = "wasm32-unknown-unknown";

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

    let mut cargo = cargo()?;
    // These were meant for the host's build, or for clippy.
    for variable in
        ["CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER", "CARGO_BUILD_BUILD_DIR"]
    {
        cargo.env_remove(variable);
    }
    cargo.current_dir(root).args(["build", "--locked", "--profile", "guest", "--target", TARGET]);
    cargo.arg("--target-dir").arg(target).args(names.iter().flat_map(|name| ["--package", name]));
    if !cargo.status()?.success() {
        return Err("the plugins did not build; their errors are above".into());
    }
    let file =
        |name: &str| target.join(TARGET).join("guest").join(name.replace('-', "_") + ".wasm");
    Ok(names.into_iter().map(|name| (name.clone(), file(&name))).collect())
}

/// The cargo that is running if its compiler has the target, or else the one that `./x` installed.
fn cargo() -> Result<Command, Box<dyn Error>> {
    let tool =
        |variable, name: &str| env::var_os(variable).map_or_else(|| name.into(), PathBuf::from);
    let cache =
        env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache"))).unwrap_or_default();
    let installed = cache.join("cordis-tools/rust/bin");
    let toolchains = [
        (tool("CARGO", "cargo"), tool("RUSTC", "rustc")),
        (installed.join("cargo"), installed.join("rustc")),
    ];
    let (cargo, rustc) = toolchains.into_iter().find(|(_, rustc)| has_target(rustc)).ok_or(
        "the plugins need Rust's wasm32-unknown-unknown target. Run `./x` once in a checkout, or `rustup target add wasm32-unknown-unknown`",
    )?;
    let mut cargo = Command::new(cargo);
    cargo.env("RUSTC", rustc);
    Ok(cargo)
}

fn has_target(rustc: &Path) -> bool {
    let output =
        Command::new(rustc).args(["--print", "target-libdir", "--target", TARGET]).output();
    output.is_ok_and(|output| Path::new(String::from_utf8_lossy(&output.stdout).trim()).is_dir())
}

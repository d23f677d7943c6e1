//! Finds the compilers for guests: the user's own, or else those that `./x` installed. The build
//! script, the tests and `runtime build` all use this.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

/// Where `./x` installs things.
pub fn tools() -> PathBuf {
    let cache =
        env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    cache.or_else(|| Some(env::home_dir()?.join(".cache"))).unwrap_or_default().join("cordis-tools")
}

/// A cargo whose compiler has `target`.
pub fn cargo(target: &str) -> Option<Command> {
    let tool =
        |variable, name: &str| env::var_os(variable).map_or_else(|| name.into(), PathBuf::from);
    let installed = tools().join("rust/bin");
    let toolchains = [
        (tool("CARGO", "cargo"), tool("RUSTC", "rustc")),
        (installed.join("cargo"), installed.join("rustc")),
    ];
    let has_target = |rustc: &Path| {
        let output =
            Command::new(rustc).args(["--print", "target-libdir", "--target", target]).output();
        output
            .is_ok_and(|output| Path::new(String::from_utf8_lossy(&output.stdout).trim()).is_dir())
    };
    let (cargo, rustc) = toolchains.into_iter().find(|(_, rustc)| has_target(rustc))?;
    let mut cargo = Command::new(cargo);
    cargo.env("RUSTC", rustc);
    Some(cargo)
}

//! A plugin's project, made by `runtime new` and built by `runtime build`.

use std::{env, fs, os::unix::fs::symlink, path::PathBuf, process::Command, sync::Mutex};

use super::{Ended, Live, ROOT, World, guests::toolchain, have};

pub struct Project {
    pub world: World,
    language: &'static str,
}

/// What `./x toolchains` installs.
fn tool(path: &str) -> String {
    toolchain::tools().join(path).display().to_string()
}

/// The command that runs a program in `tests/peers`. None if the official SDKs are not here.
pub fn peer(file: &str) -> Option<Command> {
    let source = format!("{ROOT}/tests/peers/{file}");
    if file.ends_with(".py") {
        let mut python = Command::new(tool("python/bin/python3"));
        python.arg(source);
        return have(&tool("python/bin/pip"), &["show", "mcp"]).then_some(python);
    }
    // Node looks for packages beside the module, which this way is in the tools' folder.
    let mut node = Command::new("node");
    node.current_dir(tool("clients")).args([
        "--input-type=module",
        "--eval",
        &fs::read_to_string(&source).unwrap(),
        "--",
        file,
    ]);
    have(&tool("clients/node_modules/.bin/playwright-core"), &["--version"]).then_some(node)
}

/// Gives a Rust project the repository's versions, so that a new release elsewhere cannot fail a
/// test.
fn pin_versions(world: &World, folder: &str) {
    world.write(&format!("{folder}/Cargo.lock"), fs::read(format!("{ROOT}/Cargo.lock")).unwrap());
}

/// Starts `runtime build` in `folder`. The compilers need the user's own environment.
fn start_build(world: &World, folder: &str, args: &[&str]) -> Live {
    let mut command = Command::new(env!("CARGO_BIN_EXE_runtime"));
    command.arg("build").args(args).current_dir(world.path(folder));
    command.env("CORDIS_HOME", world.path("../home"));
    command.env("CARGO_TARGET_DIR", PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("projects"));
    Live::start(command).slow()
}

impl Project {
    /// Whether the language's tools are here.
    pub fn has_tools(language: &str) -> bool {
        let has_c = || {
            have(
                "clang",
                &[
                    "--target=wasm32-wasi",
                    "-mexec-model=reactor",
                    "-xc",
                    "/dev/null",
                    "-o",
                    "/dev/null",
                ],
            )
        };
        let has_node = || have(&tool("node/node_modules/.bin/jco"), &["--version"]);
        match language {
            "c" => has_c(),
            "python" => have(&tool("python/bin/componentize-py"), &["--version"]),
            // Rust is there, but is as slow to build as the others.
            "ts" | "rust" => has_node(),
            _ => super::has_scripts(),
        }
    }

    /// None if the language's tools are not here.
    pub fn new(language: &'static str) -> Option<Self> {
        let world = Self::has_tools(language).then(World::new)?;
        world.run(&["new", "demo", "--lang", language]).ok();
        match language {
            "ts" => symlink(tool("node/node_modules"), world.path("demo/node_modules")).unwrap(),
            "python" => symlink(tool("python"), world.path("demo/.venv")).unwrap(),
            "rust" => pin_versions(&world, "demo"),
            _ => {}
        }
        Some(Self { world, language })
    }

    /// Copies a file of this repository into the project.
    pub fn copy(&self, from: &str, to: &str) {
        self.world.write(&format!("demo/{to}"), fs::read(format!("{ROOT}/{from}")).unwrap());
    }

    /// Runs `runtime build FOLDER` on a Rust project that the test made itself. The target folder
    /// is shared, so no other test's project may have the same name.
    pub fn build_rust(world: &World, folder: &str) -> Ended {
        pin_versions(world, folder);
        start_build(world, ".", &[folder]).end()
    }

    pub fn builder(&self, flags: &[&str]) -> Live {
        start_build(&self.world, "demo", flags)
    }

    /// Returns the plugin's file.
    pub fn build(&self, flags: &[&str]) -> String {
        if self.language == "js" {
            return self.world.path("demo/plugin.js").display().to_string();
        }
        // Rust projects have one name, and so the same files in the shared target folder. Cargo
        // tells them apart only if the source is newer than the last build.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        if self.language == "rust" {
            self.world.write("demo/src/lib.rs", self.world.read("demo/src/lib.rs"));
        }
        Ended::ok(self.builder(flags).end());
        self.world.path("demo/demo.wasm").display().to_string()
    }
}

//! A plugin's project, made by `runtime new` and built by `runtime build`.

use std::{env, fs, os::unix::fs::symlink, path::PathBuf, process::Command};

use super::{Ended, Live, ROOT, World, guests::toolchain, have};

pub struct Project {
    pub world: World,
    language: &'static str,
}

/// What `./x toolchains` installs.
fn tool(path: &str) -> String {
    toolchain::tools().join(path).display().to_string()
}

impl Project {
    /// None if the language's tools are not here.
    pub fn new(language: &'static str) -> Option<Self> {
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
        let has_tools = match language {
            "c" => has_c(),
            "python" => have(&tool("python/bin/componentize-py"), &["--version"]),
            // Rust is there, but is as slow to build as the others.
            "ts" | "rust" => has_node(),
            _ => super::has_scripts(),
        };
        let world = has_tools.then(World::new)?;
        world.run(&["new", "demo", "--lang", language]).ok();
        match language {
            "ts" => symlink(tool("node/node_modules"), world.path("demo/node_modules")).unwrap(),
            "python" => symlink(tool("python"), world.path("demo/.venv")).unwrap(),
            // The repository's versions, so that a new release elsewhere cannot fail a test.
            "rust" => {
                world.write("demo/Cargo.lock", fs::read(format!("{ROOT}/Cargo.lock")).unwrap())
            }
            _ => {}
        }
        Some(Self { world, language })
    }

    /// Copies a file of this repository into the project.
    pub fn copy(&self, from: &str, to: &str) {
        self.world.write(&format!("demo/{to}"), fs::read(format!("{ROOT}/{from}")).unwrap());
    }

    /// The compilers need the user's own environment.
    pub fn builder(&self, flags: &[&str]) -> Live {
        let mut command = Command::new(env!("CARGO_BIN_EXE_runtime"));
        command.arg("build").args(flags).current_dir(self.world.path("demo"));
        command.env("CORDIS_HOME", self.world.path("../home"));
        command
            .env("CARGO_TARGET_DIR", PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("projects"));
        Live::start(command).slow()
    }

    /// Returns the plugin's file.
    pub fn build(&self, flags: &[&str]) -> String {
        if self.language == "js" {
            return self.world.path("demo/plugin.js").display().to_string();
        }
        // Every Rust project has the same name, and so the same files in the shared target folder.
        static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        Ended::ok(self.builder(flags).end());
        self.world.path("demo/demo.wasm").display().to_string()
    }
}

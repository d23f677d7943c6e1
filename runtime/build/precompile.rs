//! Compiles the built-in plugins to machine code, for the `precompiled` feature.

use std::{
    error::Error,
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
};

use wasmtime::Engine;

#[path = "../host/src/wasm/compiler.rs"]
mod compiler;

pub struct Compiler {
    engine: Engine,
    /// Keeps each plugin's machine code until that plugin changes.
    cache: PathBuf,
}

impl Compiler {
    /// Compiles for the baseline of the target `triple`, so that the code runs on any such machine.
    /// Returns None for another architecture, whose binary then compiles its plugins on first use.
    pub fn new(triple: &str, folder: &Path) -> Option<Self> {
        let engine = Engine::new(compiler::settings().target(triple).ok()?).ok()?;
        let mut flavor = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut flavor);
        Some(Self { engine, cache: folder.join(format!("native-{:x}", flavor.finish())) })
    }

    pub fn compile(
        &self,
        wasm: &[u8],
        name: &str,
        digest: &str,
    ) -> Result<Vec<u8>, Box<dyn Error>> {
        let folder = self.cache.join(name);
        let (file, draft) = (folder.join(digest), folder.join("draft"));
        if !file.exists() {
            // This fails only if there is no earlier version to remove.
            let _ = fs::remove_dir_all(&folder);
            fs::create_dir_all(&folder)?;
            fs::write(&draft, self.engine.precompile_component(&compiler::componentize(wasm)?)?)?;
            fs::rename(draft, &file)?;
        }
        Ok(fs::read(file)?)
    }
}

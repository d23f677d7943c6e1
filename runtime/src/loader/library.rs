//! Finds the binary that an entry names, and compiles each binary once.

use std::{collections::HashMap, mem, sync::Arc};

use anyhow::{Context as _, Result, bail};
use bytesize::ByteSize;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{Manifest, hmr, inputs::Inputs, yaml::Place};
use crate::{
    capabilities::{Granted, Machine, Sandbox, folder::normalize},
    wasm::{Binary, Code, Engine},
};

pub(super) const BUILTIN: &str = "builtin:";
const MAX_WASM: ByteSize = ByteSize::mib(128);
/// The name, SHA-256 and bytes of each crate in `guest-plugins/`.
const BUILTINS: &[(&str, &str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/builtins.rs"));

/// Hears of compilations, which take long enough to be worth showing.
pub trait Progress: Sync {
    /// One more binary has to be compiled.
    fn started(&self) {}
    /// One has been.
    fn finished(&self) {}
}

/// Shows nothing.
impl Progress for () {}

/// The binaries of one load, by [`key`].
pub(super) type Binaries = HashMap<String, Arc<Binary>>;

/// A built-in's name, or a file's absolute path.
pub(super) fn key(name: &str, place: &Place) -> String {
    if name.starts_with(BUILTIN) {
        return name.to_owned();
    }
    normalize(&place.folder().join(name)).display().to_string()
}

/// Adds the binary called `name` to `binaries`.
pub(super) fn find(
    name: &str,
    place: &Place,
    inputs: &mut Inputs,
    binaries: &mut Binaries,
) -> Result<()> {
    let key = key(name, place);
    if name == hmr::NAME || binaries.contains_key(&key) {
        return Ok(());
    }
    let (bytes, digest) = if name.starts_with(BUILTIN) {
        let Some(&(_, digest, bytes)) = BUILTINS.iter().find(|(builtin, ..)| *builtin == name)
        else {
            let names: Vec<&str> =
                BUILTINS.iter().map(|(name, ..)| *name).chain([hmr::NAME]).collect();
            bail!("there is no `{name}`. The built-in plugins are {}", names.join(", "));
        };
        (bytes.into(), digest.to_owned())
    } else {
        let (bytes, digest) = inputs.read(key.as_ref(), MAX_WASM)?;
        (bytes.into(), digest)
    };
    binaries.insert(key, Arc::new(Binary { name: name.to_owned(), bytes, digest }));
    Ok(())
}

/// A plugin that has been compiled and asked about itself.
#[derive(Clone)]
pub struct Inspected {
    /// The SHA-256 of its file.
    pub digest: String,
    /// Its code, which knows its imports and exports.
    pub code: Arc<Code<Sandbox>>,
    /// What it says about itself.
    pub manifest: Arc<Manifest>,
}

type Shelf = HashMap<String, Arc<OnceCell<Inspected>>>;

pub(super) struct Library {
    engine: Arc<Engine<Sandbox>>,
    /// What the last good load used, by digest.
    kept: Mutex<Shelf>,
}

/// The requests of one load.
pub(super) struct Batch<'a> {
    library: &'a Library,
    progress: &'a dyn Progress,
    used: Mutex<Shelf>,
}

impl Library {
    pub fn new(machine: Arc<Machine>) -> Result<Self> {
        let engine = Engine::new(&machine.home.cache, Arc::new(Granted::nothing(machine.clone())))?;
        Ok(Self { engine, kept: Mutex::default() })
    }

    pub fn batch<'a>(&'a self, progress: &'a dyn Progress) -> Batch<'a> {
        Batch { library: self, progress, used: Mutex::default() }
    }
}

impl Batch<'_> {
    pub async fn load(&self, binary: &Arc<Binary>) -> Result<Inspected> {
        let kept = self.library.kept.lock().get(&binary.digest).cloned();
        let slot = self
            .used
            .lock()
            .entry(binary.digest.clone())
            .or_insert(kept.unwrap_or_default())
            .clone();
        let loaded = slot.get_or_try_init(|| self.fetch(binary)).await;
        loaded.cloned().with_context(|| format!("cannot load {}", binary.name))
    }

    /// Lets go of the code that this load no longer needs.
    pub fn finish(&self) {
        *self.library.kept.lock() = mem::take(&mut self.used.lock());
    }

    async fn fetch(&self, binary: &Arc<Binary>) -> Result<Inspected> {
        let engine = &self.library.engine;
        let (code, manifest) = match engine.cached(binary.digest.clone()).await? {
            Some(cached) => cached,
            None => {
                self.progress.started();
                engine.compile(binary.clone()).await.inspect(|_| self.progress.finished())?
            }
        };
        let manifest = serde_json::from_str(&manifest).context("its manifest is not valid")?;
        Ok(Inspected { digest: binary.digest.clone(), code, manifest: Arc::new(manifest) })
    }
}

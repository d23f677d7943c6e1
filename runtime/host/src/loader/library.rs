//! Finds the binary or the script that an entry names, and compiles each binary once.

use std::{collections::HashMap, mem, path::Path, sync::Arc};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use bytesize::ByteSize;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use super::{Catalog, Manifest, Native, hmr::HMR, inputs::Inputs, yaml::Location};
use crate::{
    capabilities::{Granted, Machine, Sandbox, folder::normalize, source},
    wasm::{Binary, Code, Engine},
};

pub(super) const BUILTIN: &str = "builtin:";
/// The name of the built-in component that runs scripts.
const SCRIPT_ENGINE: &str = "builtin:script";
const MAX_WASM: ByteSize = ByteSize::mib(128);
const MAX_SCRIPT: ByteSize = ByteSize::mib(4);

/// Receives progress reports about compilation, which is slow enough to be worth showing to the
/// user.
pub trait Progress: Sync {
    /// Called when a binary starts to compile.
    fn started(&self) {}
    /// Called when a binary has compiled successfully.
    fn finished(&self) {}
}

/// Shows nothing.
impl Progress for () {}

/// The binaries and scripts of one load, by [`key`].
pub(super) type Binaries = HashMap<String, Arc<Binary>>;

/// Returns the key that identifies a plugin: the name of a built-in, or the absolute path of a
/// file.
pub(super) fn key(name: &str, place: &Location) -> String {
    if name.starts_with(BUILTIN) {
        return name.to_owned();
    }
    normalize(&place.folder().join(name)).display().to_string()
}

fn is_script(name: &str) -> bool {
    name.ends_with(".js") || name.ends_with(".mjs")
}

fn built_in(name: &str, catalog: &Catalog) -> Result<Arc<Binary>> {
    let Some(found) = catalog.components.iter().find(|built_in| built_in.name == name) else {
        ensure!(
            name != SCRIPT_ENGINE,
            "this build of the runtime has no script engine, as there was no clang to compile it \
             with. Install clang, or run ./x, which does that. Then build the runtime again"
        );
        let names: Vec<&str> = catalog
            .components
            .iter()
            .map(|built_in| built_in.name)
            .chain(catalog.natives.iter().chain([&HMR]).map(|native| native.name))
            .collect();
        bail!("there is no `{name}`. The built-in plugins are {}", names.join(", "));
    };
    Ok(Arc::new(Binary {
        name: name.into(),
        bytes: found.wasm.into(),
        digest: found.digest.into(),
        precompiled: found.machine_code,
    }))
}

/// Adds a script to `binaries` whose source was given inline rather than in a file.
pub(super) fn give(
    name: &str,
    place: &Location,
    source: String,
    binaries: &mut Binaries,
) -> Result<()> {
    ensure!(
        is_script(name) && !name.starts_with(BUILTIN),
        "an entry with `source` needs a `name` that ends in .js"
    );
    ensure!(
        source.len() as u64 <= MAX_SCRIPT.as_u64(),
        "the script is over the limit of {MAX_SCRIPT}"
    );
    let digest = format!("{:x}", Sha256::digest(&source));
    binaries.insert(
        key(name, place),
        Arc::new(Binary {
            name: name.into(),
            bytes: source.into_bytes().into(),
            digest,
            precompiled: None,
        }),
    );
    Ok(())
}

/// A compiled plugin, together with its manifest.
#[derive(Clone)]
pub struct Inspected {
    /// The SHA-256 of the plugin's file.
    pub digest: String,
    /// The compiled code, with its imports and exports. For a script, this is the script engine's
    /// code.
    pub code: Arc<Code<Sandbox>>,
    /// The plugin's manifest.
    pub manifest: Arc<Manifest>,
    /// The script's source, or `None` if the plugin is a component.
    pub source: Option<Arc<source::File>>,
}

impl Inspected {
    /// Returns whether the component was written without this runtime in mind, meaning that it
    /// neither imports nor exports a `cordis:` interface.
    pub fn is_foreign(&self) -> bool {
        let services =
            self.code.imports.iter().chain(&self.code.exports).map(|service| service.name.clone());
        !services.chain(self.code.host_imports()).any(|name| name.starts_with("cordis:"))
    }
}

/// A cache of plugins, keyed by digest. The key of a script also includes its name, because the
/// name appears in the script's error messages.
type InspectedByDigest = HashMap<(String, Option<String>), Arc<OnceCell<Inspected>>>;

pub(super) struct Library {
    engine: Arc<Engine<Sandbox>>,
    machine: Arc<Machine>,
    pub catalog: Catalog,
    /// The plugins that the last successfully compiled config used, kept for the next load.
    kept: Mutex<InspectedByDigest>,
    /// Compiled for the first script, and kept for all that follow.
    script_engine: OnceCell<Arc<Code<Sandbox>>>,
}

/// Tracks the plugins that one load uses, so that each is compiled at most once.
pub(super) struct Batch<'a> {
    library: &'a Library,
    progress: &'a dyn Progress,
    used: Mutex<InspectedByDigest>,
}

impl Library {
    pub fn new(machine: Arc<Machine>, catalog: Catalog) -> Result<Self> {
        let engine = Engine::new(&machine.home.cache, Arc::new(Granted::nothing(machine.clone())))?;
        Ok(Self {
            engine,
            machine,
            catalog,
            kept: Mutex::default(),
            script_engine: OnceCell::new(),
        })
    }

    pub fn native(&self, name: &str) -> Option<&'static Native> {
        self.catalog.natives.iter().chain([&HMR]).find(|native| native.name == name)
    }

    /// Adds the binary or script called `name` to `binaries`, unless it is native.
    pub fn find(
        &self,
        name: &str,
        place: &Location,
        inputs: &mut Inputs,
        binaries: &mut Binaries,
    ) -> Result<()> {
        let key = key(name, place);
        if self.native(name).is_some() || binaries.contains_key(&key) {
            return Ok(());
        }
        let binary = if name.starts_with(BUILTIN) {
            built_in(name, &self.catalog)?
        } else {
            let (bytes, digest) =
                inputs.read(key.as_ref(), if is_script(name) { MAX_SCRIPT } else { MAX_WASM })?;
            Arc::new(Binary {
                name: name.to_owned(),
                bytes: bytes.into(),
                digest,
                precompiled: None,
            })
        };
        binaries.insert(key, binary);
        Ok(())
    }

    pub fn batch<'a>(&'a self, progress: &'a dyn Progress) -> Batch<'a> {
        Batch { library: self, progress, used: Mutex::default() }
    }
}

impl Batch<'_> {
    pub async fn load(&self, binary: &Arc<Binary>) -> Result<Inspected> {
        let key = (binary.digest.clone(), Some(binary.name.clone()).filter(|name| is_script(name)));
        let kept = self.library.kept.lock().get(&key).cloned();
        let slot = self.used.lock().entry(key).or_insert(kept.unwrap_or_default()).clone();
        let loaded = slot.get_or_try_init(|| self.inspect(binary)).await;
        loaded.cloned().with_context(|| format!("cannot load {}", binary.name))
    }

    /// Replaces the library's cache with the plugins that this load used, which releases the
    /// others.
    pub fn finish(&self) {
        *self.library.kept.lock() = mem::take(&mut self.used.lock());
    }

    async fn inspect(&self, binary: &Arc<Binary>) -> Result<Inspected> {
        let source = is_script(&binary.name).then(|| script(binary)).transpose()?;
        let (code, manifest) = match &source {
            None => self.compile(binary).await?,
            Some(source) => {
                let compile = async || {
                    anyhow::Ok(
                        self.compile(&built_in(SCRIPT_ENGINE, &self.library.catalog)?).await?.0,
                    )
                };
                let engine = self.library.script_engine.get_or_try_init(compile).await?;
                let granted = Granted {
                    source: Some(source.clone()),
                    ..Granted::nothing(self.library.machine.clone())
                };
                (engine.clone(), engine.manifest(&source.name, granted.into()).await?)
            }
        };
        let manifest: Manifest =
            serde_json::from_str(&manifest).context("its manifest is not valid")?;
        if let Some(error) = manifest.error {
            bail!(error);
        }
        Ok(Inspected { digest: binary.digest.clone(), code, manifest: Arc::new(manifest), source })
    }

    async fn compile(&self, binary: &Arc<Binary>) -> Result<(Arc<Code<Sandbox>>, String)> {
        let engine = &self.library.engine;
        if let Some(cached) = engine.cached(binary.digest.clone()).await? {
            return Ok(cached);
        }
        let progress = if binary.machine_code().is_some() { &() } else { self.progress };
        progress.started();
        engine.compile(binary.clone()).await.inspect(|_| progress.finished())
    }
}

fn script(binary: &Binary) -> Result<Arc<source::File>> {
    let text =
        str::from_utf8(&binary.bytes).map_err(|_| anyhow!("it is not UTF-8. Save it as that"))?;
    let name = Path::new(&binary.name).file_name().unwrap_or_default().to_string_lossy().into();
    Ok(Arc::new(source::File { name, text: text.trim_start_matches('\u{feff}').into() }))
}

//! Turns `cordis.yml` and its patches into a running tree of plugins, and updates the tree each
//! time one of the files is saved.
//!
//! A load reads, compiles and checks everything before passing any of it to the kernel, so an
//! invalid file leaves the running plugins unchanged.

mod catalog;
mod child;
mod consent;
mod entry;
mod grants;
mod groups;
mod hmr;
mod inputs;
mod layers;
mod library;
mod load;
mod manifest;
mod native;
mod reload;
mod resolve;
mod sources;
mod variables;
mod yaml;

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::{Context as _, Result, bail};
use serde_json::Value;

pub use self::{
    catalog::{BuiltIn, Catalog, Exposer},
    consent::{Requested, Untrusted},
    grants::Grants,
    library::{Inspected, Progress},
    manifest::Manifest,
    native::{Native, Setting},
    reload::Mounted,
    resolve::Resolved,
    sources::{Base, CONFIG, Change, Override, Patch, Profile, Rule, Sources, Written},
};
use self::{inputs::Inputs, library::Library, load::Load, resolve::Resolver, yaml::Location};
use crate::capabilities::Machine;
use cordis_kernel::{Id, Kernel, Spec};

/// Loads one set of [`Sources`].
pub struct Loader {
    sources: Sources,
    machine: Arc<Machine>,
    resolver: Arc<Resolver>,
}

/// A config that has been checked and is ready to mount.
pub struct Config {
    /// The enabled entries, in file order.
    pub entries: Vec<Resolved>,
    /// For each entry, the entry that serves each of its imports.
    pub providers: Vec<Vec<Option<Id>>>,
    /// The specs of `entries`, followed by those of [`Sources::natives`].
    specs: Vec<Arc<Spec>>,
    inputs: Inputs,
}

impl Loader {
    /// Creates a loader. No config file is read until a method such as [`Loader::load`] is called.
    pub fn new(sources: Sources, machine: Arc<Machine>, catalog: Catalog) -> Result<Self> {
        let (library, watch) = (Library::new(machine.clone(), catalog)?, Arc::default());
        Ok(Self {
            sources,
            resolver: Arc::new(Resolver { machine: machine.clone(), library, watch }),
            machine,
        })
    }

    /// Reads, compiles and checks the config, whether or not it is trusted, and starts nothing.
    pub async fn load(&self, progress: &dyn Progress) -> Result<Config> {
        let mut load = Load::new(self);
        let config = load.run(progress).await;
        load.watch();
        config
    }

    /// Returns the entries that result from applying all layers, as YAML. A comment on each line
    /// says where the value was set.
    pub fn show(&self) -> Result<String> {
        let mut text = String::new();
        layers::show(
            &self.sources.layered(&mut Inputs::default(), &self.machine.workspace)?,
            "",
            &mut text,
        );
        Ok(text)
    }

    /// Compiles a plugin and reads its manifest, without mounting it. `name` has the same form as
    /// the `name` of an entry.
    pub async fn inspect(&self, name: &str) -> Result<Inspected> {
        let (place, mut binaries) =
            (Location::new(String::new(), &self.machine.workspace), HashMap::new());
        self.resolver.library.find(name, &place, &mut Inputs::default(), &mut binaries)?;
        let binary = binaries
            .values()
            .next()
            .with_context(|| format!("{name} is native code, and not a component"))?;
        self.resolver.library.batch(&()).load(binary).await
    }

    /// Mounts a `config` that [`Loader::load_trusted`] returned. As long as the config has a
    /// `builtin:hmr` entry, saving one of its files reloads it.
    pub async fn mount(self, config: Config, kernel: &Kernel) -> Result<Mounted> {
        kernel.apply(config.specs.clone(), Duration::ZERO).await?;
        Ok(Mounted::new(self, config, kernel.clone()))
    }

    /// Reads, compiles and checks a single `entry`, independently of the rest of the config.
    async fn load_one(&self, entry: Value) -> Result<Arc<Spec>> {
        let mut load = Load::new(self);
        load.parse(&Sources { entries: vec![entry], ..Sources::default() })?;
        load.read_plugins()?;
        self.admit_save(&load.inputs).await?;
        let resolved = load.resolve(&self.resolver.library.batch(&())).await?;
        let [Resolved { spec, .. }] = &resolved[..] else {
            bail!("the entry must be one enabled plugin")
        };
        self.admit_save(&load.inputs).await.map(|()| spec.clone())
    }
}

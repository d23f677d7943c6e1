//! From `cordis.yml` and its patches to a running tree, and again after each save.
//!
//! A load reads, compiles and checks everything before the kernel hears of it, so a broken file
//! changes nothing.

mod child;
mod consent;
mod entry;
mod expose;
mod grants;
mod groups;
mod hmr;
mod inputs;
mod layers;
mod library;
mod manifest;
mod native;
mod reload;
mod resolve;
mod sources;
mod variables;
mod yaml;

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::{Context as _, Result, bail};
use futures::future::try_join_all;
use serde_json::Value;

pub(crate) use self::expose::REGISTRY;
pub use self::{
    consent::Untrusted,
    grants::Grants,
    library::{Inspected, Progress},
    manifest::Manifest,
    native::{Native, Setting},
    reload::Mounted,
    resolve::Resolved,
    sources::{Base, CONFIG, DEFAULT_CONFIG, Override, Patch, Profile, Sources},
};
use self::{
    entry::Entry,
    inputs::Inputs,
    library::{Batch, Library},
    resolve::Resolver,
    yaml::Place,
};
use crate::{
    capabilities::Machine,
    kernel::{self, Id, Kernel, Spec},
};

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
    /// Those of the entries, and then the native ones.
    specs: Vec<Arc<Spec>>,
    inputs: Inputs,
}

impl Loader {
    /// Nothing is read until [`Loader::load`].
    pub fn new(
        sources: Sources,
        machine: Arc<Machine>,
        natives: &'static [Native],
    ) -> Result<Self> {
        let (library, watch) = (Library::new(machine.clone(), natives)?, Arc::default());
        Ok(Self {
            sources,
            resolver: Arc::new(Resolver { machine: machine.clone(), library, watch }),
            machine,
        })
    }

    /// Reads, compiles and checks the config, and starts nothing.
    pub async fn load(&self, progress: &dyn Progress) -> Result<Config> {
        let mut inputs = Inputs::default();
        let config = self.load_from(&mut inputs, progress).await;
        // A file that is missing or broken is watched too, so that mending it has an effect.
        inputs.paths().into_iter().for_each(|path| self.machine.trust.mind(path));
        let record = self.machine.trust.record_path();
        self.resolver.watch.set_files(inputs.paths().into_iter().chain([record]).collect());
        config
    }

    /// The entries that the layers come to, as YAML, with the place that set each row.
    pub fn show(&self) -> Result<String> {
        let mut text = String::new();
        layers::show(
            &self.sources.layered(&mut Inputs::default(), &self.machine.workspace)?,
            "",
            &mut text,
        );
        Ok(text)
    }

    /// Compiles the plugin called `name`, as an entry would name it, without mounting it.
    pub async fn inspect(&self, name: &str) -> Result<Inspected> {
        let (place, mut binaries) =
            (Place::new(String::new(), &self.machine.workspace), HashMap::new());
        self.resolver.library.find(name, &place, &mut Inputs::default(), &mut binaries)?;
        let binary = binaries
            .values()
            .next()
            .with_context(|| format!("{name} is native code, and not a component"))?;
        self.resolver.library.batch(&()).load(binary).await
    }

    /// Checks that `config` may be mounted. If it needs the user's yes, `agree` is asked for it.
    pub async fn admit(
        &self,
        config: &Config,
        agree: impl AsyncFnOnce(&Config, &Untrusted) -> bool,
    ) -> Result<()> {
        match self.doubts_at_start(config)? {
            None => Ok(()),
            Some(untrusted) if agree(config, &untrusted).await => self.accept(config),
            Some(untrusted) => Err(untrusted.into_error()),
        }
    }

    /// Mounts a `config` that has been admitted. While it has an `hmr` entry, each save is applied.
    pub async fn mount(self, config: Config, kernel: &Kernel) -> Result<Mounted> {
        kernel.apply(config.specs.clone(), Duration::ZERO).await?;
        Ok(Mounted::new(self, config, kernel.clone()))
    }

    /// Reads, compiles and checks one plugin's `entry`, apart from the config.
    async fn load_one(&self, entry: Value) -> Result<Arc<Spec>> {
        let (sources, mut inputs) =
            (Sources { entries: vec![entry], ..Sources::default() }, Inputs::default());
        let entries = sources.plugins(&mut inputs, &self.machine.workspace)?;
        let resolved =
            self.resolve(&entries, &mut inputs, &self.resolver.library.batch(&())).await?;
        let [Resolved { spec, .. }] = &resolved[..] else {
            bail!("the entry must be one enabled plugin")
        };
        self.admit_save(&inputs).map(|()| spec.clone())
    }

    async fn resolve(
        &self,
        entries: &[Entry],
        inputs: &mut Inputs,
        batch: &Batch<'_>,
    ) -> Result<Vec<Resolved>> {
        let mut binaries = HashMap::new();
        for entry in entries {
            for (name, node) in entry.plugins() {
                let found = self.resolver.library.find(name, &node.place, inputs, &mut binaries);
                found.with_context(|| entry.at(node))?;
            }
        }
        let resolved = try_join_all(
            entries.iter().map(|entry| self.resolver.resolve(entry, &binaries, batch, None)),
        )
        .await?;
        if let Some(name) = inputs.variables.iter().find(|name| self.machine.is_secret(name)) {
            bail!(
                "${{{name}}} would hand a credential to a plugin. The host adds it to requests by itself"
            );
        }
        let folders = resolved.iter().flat_map(|entry| entry.grants.folders());
        inputs.folders = folders.map(|folder| (folder.path.clone(), folder.real.clone())).collect();
        Ok(resolved)
    }

    async fn load_from(&self, inputs: &mut Inputs, progress: &dyn Progress) -> Result<Config> {
        let mut entries = self.sources.plugins(inputs, &self.machine.workspace)?;
        let is_lasting =
            |name: &str| self.resolver.library.native(name).is_some_and(|native| native.lasting);
        entries.retain(|entry| !(self.sources.one_job && is_lasting(entry.name())));
        let batch = self.resolver.library.batch(progress);
        let resolved = self.resolve(&entries, inputs, &batch).await?;
        batch.finish();
        let specs = resolved.iter().map(|entry| &entry.spec).chain(&self.sources.natives);
        let specs: Vec<_> = specs.cloned().collect();
        let providers = kernel::check(specs.clone()).map_err(|conflict| {
            let entry = entries.iter().find(|entry| *entry.id == *conflict.entry);
            anyhow::Error::new(conflict)
                .context(entry.map(|e| e.place.to_string()).unwrap_or_default())
        })?;
        Ok(Config { entries: resolved, providers, specs, inputs: inputs.clone() })
    }
}

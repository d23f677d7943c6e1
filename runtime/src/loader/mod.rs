//! From `cordis.yml` and its patches to a running tree, and again after each save.
//!
//! A load reads, compiles and checks everything before the kernel hears of it, so a broken file
//! changes nothing.

mod child;
mod consent;
mod entry;
mod grants;
mod hmr;
mod layers;
mod library;
mod manifest;
mod reload;
mod resolve;
mod yaml;

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::{Context as _, Result};
use futures::future::try_join_all;

pub use self::{
    consent::Untrusted,
    grants::Grants,
    layers::{CONFIG, DEFAULT_CONFIG, Override, Sources},
    library::{Inspected, Progress},
    manifest::Manifest,
    resolve::Resolved,
};
use self::{
    library::Library,
    resolve::Resolver,
    yaml::{Inputs, Place},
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
    inputs: Inputs,
}

impl Config {
    fn specs(&self) -> Vec<Arc<Spec>> {
        self.entries.iter().map(|entry| entry.spec.clone()).collect()
    }
}

impl Loader {
    /// Nothing is read until [`Loader::load`].
    pub fn new(sources: Sources, machine: Arc<Machine>) -> Result<Self> {
        let (library, watch) = (Library::new(machine.clone())?, Arc::default());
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
        let record = self.machine.trust.record_path();
        self.resolver.watch.set_files(inputs.paths().into_iter().chain([record]).collect());
        config
    }

    /// Compiles the plugin called `name`, as an entry would name it, without mounting it.
    pub async fn inspect(&self, name: &str) -> Result<Inspected> {
        let (place, mut binaries) =
            (Place::new(String::new(), &self.machine.workspace), HashMap::new());
        library::find(name, &place, &mut Inputs::default(), &mut binaries)?;
        let binary =
            binaries.values().next().with_context(|| format!("{name} is not a component"))?;
        self.resolver.library.batch(&()).load(binary).await
    }

    /// Mounts `config` in `kernel`. While it has an `hmr` entry, each save is applied.
    /// If the config needs the user's yes, `agree` is asked for it.
    pub async fn mount(
        self,
        config: Config,
        kernel: &Kernel,
        agree: impl AsyncFnOnce(&Config, &Untrusted) -> bool,
    ) -> Result<Mounted> {
        if let Some(untrusted) = self.doubts_at_start(&config)? {
            if !agree(&config, &untrusted).await {
                return Err(untrusted.into_error());
            }
            self.accept(&config)?;
        }
        kernel.apply(config.specs(), Duration::ZERO).await?;
        let task = tokio::spawn(reload::on_save(self, config, kernel.clone()));
        Ok(Mounted { reloads: task.abort_handle(), kernel: kernel.clone() })
    }

    async fn load_from(&self, inputs: &mut Inputs, progress: &dyn Progress) -> Result<Config> {
        let entries = self.sources.entries(inputs, &self.machine.workspace)?;
        let entries: Vec<_> = entries.into_iter().filter(|entry| !entry.disabled).collect();
        let mut binaries = HashMap::new();
        for entry in &entries {
            for (name, node) in entry.plugins() {
                let found = library::find(name, &node.place, inputs, &mut binaries);
                found.with_context(|| entry.at(node))?;
            }
        }
        let batch = self.resolver.library.batch(progress);
        let resolved =
            entries.iter().map(|entry| self.resolver.resolve(entry, &binaries, &batch, None));
        let resolved = try_join_all(resolved).await?;
        batch.finish();
        let specs = resolved.iter().map(|entry| entry.spec.clone()).collect();
        let providers = kernel::check(specs).map_err(|conflict| {
            let entry = entries.iter().find(|entry| *entry.id == *conflict.entry);
            anyhow::Error::new(conflict)
                .context(entry.map(|e| e.place.to_string()).unwrap_or_default())
        })?;
        let folders = resolved.iter().flat_map(|entry| entry.grants.folders());
        inputs.folders = folders.map(|folder| (folder.path.clone(), folder.real.clone())).collect();
        Ok(Config { entries: resolved, providers, inputs: inputs.clone() })
    }
}

/// A config that is running.
pub struct Mounted {
    reloads: tokio::task::AbortHandle,
    kernel: Kernel,
}

impl Mounted {
    /// Stops applying saves, and shuts the kernel down.
    pub async fn shutdown(self) {
        self.reloads.abort();
        self.kernel.shutdown().await;
    }
}

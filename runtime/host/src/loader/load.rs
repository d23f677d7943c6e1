//! The three stages of one load: parse the YAML, read the plugins' files, and compile them. Each
//! stage costs more than the one before, so trust is checked between them.

use anyhow::{Context as _, Result, bail};

use super::{
    Config, Loader, Progress, Resolved, Sources,
    entry::Entry,
    inputs::Inputs,
    library::{Batch, Binaries},
};
use cordis_kernel as kernel;

pub(super) struct Load<'a> {
    pub loader: &'a Loader,
    pub inputs: Inputs,
    /// The enabled plugins, in file order.
    pub entries: Vec<Entry>,
    binaries: Binaries,
}

impl<'a> Load<'a> {
    pub fn new(loader: &'a Loader) -> Self {
        Self { loader, inputs: Inputs::default(), entries: Vec::new(), binaries: Binaries::new() }
    }

    pub fn parse(&mut self, sources: &Sources) -> Result<()> {
        let Loader { machine, resolver, .. } = self.loader;
        self.entries = sources.plugins(&mut self.inputs, &machine.workspace)?;
        let is_lasting = |name: &str| resolver.library.native(name).is_some_and(|n| n.lasting);
        self.entries.retain(|entry| !(sources.one_job && is_lasting(entry.name())));
        Ok(())
    }

    pub fn read_plugins(&mut self) -> Result<()> {
        let library = &self.loader.resolver.library;
        for entry in &self.entries {
            for (name, node) in entry.plugins() {
                let found = library.find(name, &node.place, &mut self.inputs, &mut self.binaries);
                found.with_context(|| entry.at(node))?;
            }
        }
        Ok(())
    }

    /// Compiles the plugins, and combines each with its entry's config, grants and limits.
    pub async fn resolve(&mut self, batch: &Batch<'_>) -> Result<Vec<Resolved>> {
        let Loader { machine, resolver, .. } = self.loader;
        let resolve = |entry| resolver.resolve(entry, &self.binaries, batch, None);
        let resolved = futures::future::try_join_all(self.entries.iter().map(resolve)).await?;
        if let Some(name) = self.inputs.variables.iter().find(|name| machine.is_secret(name)) {
            bail!(
                "${{{name}}} would hand a credential to a plugin. The host adds it to requests by itself"
            );
        }
        let folders = resolved.iter().flat_map(|entry| entry.grants.folders());
        self.inputs.folders =
            folders.map(|folder| (folder.path.clone(), folder.real.clone())).collect();
        Ok(resolved)
    }

    /// Runs [`Load::resolve`] for a whole config, and then checks how its imports and exports are
    /// wired together.
    pub async fn compile(&mut self, progress: &dyn Progress) -> Result<Config> {
        let batch = self.loader.resolver.library.batch(progress);
        let resolved = self.resolve(&batch).await?;
        batch.finish();
        let specs = resolved.iter().map(|entry| &entry.spec).chain(&self.loader.sources.natives);
        let specs: Vec<_> = specs.cloned().collect();
        let providers = kernel::check(specs.clone()).map_err(|conflict| {
            let entry = self.entries.iter().find(|entry| *entry.id == *conflict.entry);
            anyhow::Error::new(conflict)
                .context(entry.map(|entry| entry.place.to_string()).unwrap_or_default())
        })?;
        Ok(Config { entries: resolved, providers, specs, inputs: self.inputs.clone() })
    }

    /// Runs all three stages without checking trust.
    pub async fn run(&mut self, progress: &dyn Progress) -> Result<Config> {
        self.parse(&self.loader.sources)?;
        self.read_plugins()?;
        self.compile(progress).await
    }

    /// Registers the files of this load with the watcher and the trust checks. Missing and invalid
    /// files are included, so that fixing one triggers a reload.
    pub fn watch(&self) {
        let Loader { machine, resolver, .. } = self.loader;
        self.inputs.paths().into_iter().for_each(|path| machine.trust.mind(path));
        let record = machine.trust.record_path();
        resolver.watch.set_files(self.inputs.paths().into_iter().chain([record]).collect());
    }
}

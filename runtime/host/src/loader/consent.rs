//! Whether a config may be mounted without asking the user.

use std::{fmt, path::PathBuf};

use anyhow::Result;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{
    Base, CONFIG, Config, Loader, Progress,
    inputs::Inputs,
    library::{self, BUILTIN},
    load::Load,
    yaml::Node,
};
use crate::capabilities::{
    blocking,
    folder::{normalize, quote},
    trust::{Doubt, Input},
};

/// A config that was not mounted, because these parts of it need the user's yes.
pub struct Untrusted(pub Vec<Doubt>);

/// One entry of a config that the user is asked to trust. No code of a stranger's has run for this.
pub struct Requested {
    /// The entry's id.
    pub id: String,
    /// Its plugin.
    pub name: String,
    /// Its config, or null.
    pub config: Value,
    /// What it would be granted, or null.
    pub grants: Value,
}

impl fmt::Display for Untrusted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|doubt| writeln!(f, "{doubt}."))?;
        f.write_str("That decides which plugins run and what they may do.")
    }
}

impl Untrusted {
    /// The error for a user who cannot be asked.
    pub fn into_error(self) -> anyhow::Error {
        let paths: Vec<String> = self.0.iter().map(|doubt| quote(&doubt.path)).collect();
        anyhow::anyhow!("{self}\nRead it, and if you agree, run: runtime trust {}", paths.join(" "))
    }
}

impl Loader {
    /// Loads the config for its first mount. If it needs the user's yes, `agree` is asked for that
    /// before any of its plugins is compiled.
    pub async fn load_trusted(
        &self,
        progress: &dyn Progress,
        agree: impl AsyncFn(&[Requested], &Untrusted) -> bool,
    ) -> Result<Config> {
        let admit = async |load: &Load<'_>| {
            let inputs = self.inputs_at_start(&load.inputs);
            let Some(untrusted) = self.doubts(inputs.clone()).await? else { return Ok(()) };
            // A config that is both broken and untrusted is refused for the latter.
            match load.requested().await {
                Ok(entries) if agree(&entries, &untrusted).await => self.accept(inputs).await,
                _ => Err(untrusted.into_error()),
            }
        };
        let mut load = Load::new(self);
        self.machine.trust.mind(self.machine.workspace.join(CONFIG));
        load.parse(&self.sources)?;
        if self.doubts(self.inputs_at_start(&load.inputs)).await?.is_some() {
            load.fingerprint_plugins();
            admit(&load).await?;
        }
        load.read_plugins()?;
        admit(&load).await?;
        let config = load.compile(progress).await?;
        // Only now are the granted folders known.
        admit(&load).await?;
        load.watch();
        Ok(config)
    }

    /// Whether `config` could be mounted without asking the user.
    pub async fn is_trusted(&self, config: &Config) -> Result<bool> {
        Ok(self.doubts(self.inputs_at_start(&config.inputs)).await?.is_none())
    }

    /// Loads the config again while it is running. Nobody is asked.
    pub(super) async fn load_save(&self) -> Result<Config> {
        let mut load = Load::new(self);
        let config = async {
            load.parse(&self.sources)?;
            self.admit_save(&load.inputs).await?;
            load.read_plugins()?;
            self.admit_save(&load.inputs).await?;
            let config = load.compile(&()).await?;
            self.admit_save(&load.inputs).await.map(|()| config)
        };
        let config = config.await;
        load.watch();
        config
    }

    /// Once a config is running, a save that no tool can have made is the user's own.
    pub(super) async fn admit_save(&self, read: &Inputs) -> Result<()> {
        let doubts = self.doubts(self.trust_inputs(read, false)).await?;
        doubts.map_or(Ok(()), |untrusted| Err(untrusted.into_error()))
    }

    /// Records the user's yes to the present content of the config's file and all that it names,
    /// whether or not it loads. Returns those paths.
    pub async fn trust(&self) -> Result<Vec<PathBuf>> {
        let mut load = Load::new(self);
        let _ = load.run(&()).await;
        let trust = &self.machine.trust;
        let mut inputs = self.trust_inputs(&load.inputs, false);
        // One that is missing, is a folder or is a plugin has not been read as a config.
        if let Base::Named(file) = &self.sources.base
            && let path = normalize(&self.machine.workspace.join(file))
            && !inputs.iter().any(|input| input.path == path)
        {
            inputs.push(Input { fingerprint: trust.fingerprint(&path), path, found: false });
        }
        self.accept(inputs.clone()).await?;
        inputs.retain(|input| input.fingerprint.is_some());
        Ok(inputs.into_iter().map(|input| input.path).collect())
    }

    async fn accept(&self, inputs: Vec<Input>) -> Result<()> {
        let trust = self.machine.trust.clone();
        Ok(blocking::on_thread(move || trust.accept(&inputs)).await?)
    }

    async fn doubts(&self, inputs: Vec<Input>) -> Result<Option<Untrusted>> {
        let trust = self.machine.trust.clone();
        let doubts = blocking::on_thread(move || trust.admit(&inputs)).await?;
        Ok((!doubts.is_empty()).then_some(Untrusted(doubts)))
    }

    fn inputs_at_start(&self, read: &Inputs) -> Vec<Input> {
        let mut inputs = self.trust_inputs(read, matches!(self.sources.base, Base::Found(_)));
        if matches!(self.sources.base, Base::Shipped(_)) {
            // Deleting the user's config would bring the default one in.
            inputs.push(Input {
                path: self.machine.workspace.join(CONFIG),
                fingerprint: None,
                found: false,
            });
        }
        inputs
    }

    fn trust_inputs(&self, read: &Inputs, found: bool) -> Vec<Input> {
        let catalog = &self.resolver.library.catalog;
        let current = format!("{:x}", Sha256::digest(catalog.default_config));
        let is_shipped =
            |digest: &str| digest == current || catalog.earlier_configs.contains(&digest);
        let files = read.files.iter().filter_map(|(path, digest)| {
            let digest = digest.clone()?;
            let found = found && read.of_config.contains(path) && !is_shipped(&digest);
            Some(Input { path: path.clone(), fingerprint: Some(digest), found })
        });
        let folders = read.folders.iter().map(|(path, real)| Input {
            path: path.clone(),
            fingerprint: crate::capabilities::trust::link(path, real),
            found: false,
        });
        files.chain(folders).collect()
    }
}

impl Load<'_> {
    /// Notes the hash of each plugin's file without keeping its content, so that one question can
    /// cover a config and all that it names.
    fn fingerprint_plugins(&mut self) {
        for entry in &self.entries {
            let path = PathBuf::from(library::key(entry.name(), &entry.name.place));
            if path.is_absolute() && path.is_file() {
                self.inputs
                    .files
                    .insert(path.clone(), self.loader.machine.trust.fingerprint(&path));
            }
        }
    }

    /// A built-in's grants come from its manifest. Any other plugin gets only what its entry says.
    async fn requested(&self) -> Result<Vec<Requested>> {
        let (resolver, mut requested) = (&self.loader.resolver, Vec::new());
        let (batch, mut binaries) = (resolver.library.batch(&()), library::Binaries::new());
        for entry in &self.entries {
            let written = |key: &str| entry.fields.get(key).map_or(Value::Null, Node::value);
            let mut grants = written("grants");
            if grants.is_null() && entry.name().starts_with(BUILTIN) {
                let (name, place) = (entry.name(), &entry.name.place);
                resolver.library.find(name, place, &mut Inputs::default(), &mut binaries)?;
                grants =
                    resolver.resolve(entry, &binaries, &batch, None).await?.grants.given().into();
            }
            let (id, name) = (entry.id.clone(), library::key(entry.name(), &entry.name.place));
            requested.push(Requested { id, name, config: written("config"), grants });
        }
        Ok(requested)
    }
}

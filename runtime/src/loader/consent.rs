//! Whether a config may be mounted without asking the user.

use std::{fmt, path::PathBuf};

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::{Base, CONFIG, Config, DEFAULT_CONFIG, Loader, inputs::Inputs};
use crate::capabilities::{
    folder::normalize,
    trust::{Doubt, Input},
};

/// A config that was not mounted, because these parts of it need the user's yes.
pub struct Untrusted(pub Vec<Doubt>);

impl fmt::Display for Untrusted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|doubt| writeln!(f, "{doubt}."))?;
        f.write_str("That decides which plugins run and what they may do.")
    }
}

impl Untrusted {
    /// The error for a user who cannot be asked.
    pub fn into_error(self) -> anyhow::Error {
        let paths: Vec<String> =
            self.0.iter().map(|doubt| quote(&doubt.path.to_string_lossy())).collect();
        anyhow::anyhow!("{self}\nRead it, and if you agree, run: runtime trust {}", paths.join(" "))
    }
}

fn quote(path: &str) -> String {
    let plain = path.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if plain { path.into() } else { format!("'{}'", path.replace('\'', r"'\''")) }
}

impl Loader {
    /// The parts of `config` that need the user's yes before it is first mounted.
    pub(super) fn doubts_at_start(&self, config: &Config) -> Result<Option<Untrusted>> {
        self.machine.trust.mind(self.machine.workspace.join(CONFIG));
        self.doubts(self.inputs_at_start(config))
    }

    /// Once a config is running, a save that no tool can have made is the user's own.
    pub(super) fn admit_save(&self, read: &Inputs) -> Result<()> {
        let doubts = self.doubts(self.trust_inputs(read, false))?;
        doubts.map_or(Ok(()), |untrusted| Err(untrusted.into_error()))
    }

    /// Records the user's yes to `config`, as it was when it was loaded.
    pub(super) fn accept(&self, config: &Config) -> Result<()> {
        Ok(self.machine.trust.accept(&self.inputs_at_start(config))?)
    }

    /// Records the user's yes to the present content of the config's file and all that it names,
    /// whether or not it loads. Returns those paths.
    pub async fn trust(&self) -> Result<Vec<PathBuf>> {
        let mut read = Inputs::default();
        let _ = self.load_from(&mut read, &()).await;
        let trust = &self.machine.trust;
        let mut inputs = self.trust_inputs(&read, false);
        // One that is missing, is a folder or is a plugin has not been read as a config.
        if let Base::Named(file) = &self.sources.base
            && let path = normalize(&self.machine.workspace.join(file))
            && !inputs.iter().any(|input| input.path == path)
        {
            inputs.push(Input { fingerprint: trust.fingerprint(&path), path, found: false });
        }
        trust.accept(&inputs)?;
        inputs.retain(|input| input.fingerprint.is_some());
        Ok(inputs.into_iter().map(|input| input.path).collect())
    }

    fn doubts(&self, inputs: Vec<Input>) -> Result<Option<Untrusted>> {
        let doubts = self.machine.trust.admit(&inputs)?;
        Ok((!doubts.is_empty()).then_some(Untrusted(doubts)))
    }

    fn inputs_at_start(&self, config: &Config) -> Vec<Input> {
        let mut inputs =
            self.trust_inputs(&config.inputs, matches!(self.sources.base, Base::Found(_)));
        if self.sources.base == Base::Shipped {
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
        let shipped = format!("{:x}", Sha256::digest(DEFAULT_CONFIG));
        let files = read.files.iter().filter_map(|(path, digest)| {
            let digest = digest.clone()?;
            let found = found && read.of_config.contains(path) && digest != shipped;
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

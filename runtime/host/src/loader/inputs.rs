//! Reads the files that one load needs and records their paths and hashes. The record is used to
//! watch the files for saves and to check that the user trusts them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use bytesize::ByteSize;
use sha2::{Digest, Sha256};

use super::yaml::{Location, Node, parse};
use crate::capabilities::folder::normalize;

const MAX_YAML: ByteSize = ByteSize::mib(4);
/// The limit on the total size of the YAML in one load. A file counts each time it is included.
const MAX_ALL_YAML: ByteSize = ByteSize::mib(16);

/// The files that one load has read or tried to read.
#[derive(Clone, Default)]
pub(super) struct Inputs {
    /// Maps each path to the SHA-256 of its content, or to `None` if it was not read as a regular
    /// file.
    pub files: BTreeMap<PathBuf, Option<String>>,
    /// Those of `files` that are the config itself or are named in it.
    pub of_config: BTreeSet<PathBuf>,
    /// The paths under `/dev` that the user named on the command line, as with `<(…)`.
    pub named: Vec<PathBuf>,
    /// Maps each granted folder to its real path, with symbolic links resolved.
    pub folders: BTreeMap<PathBuf, PathBuf>,
    /// The environment variables that were expanded.
    pub variables: BTreeSet<String>,
    yaml_bytes: u64,
}

impl Inputs {
    /// Returns the content of `path`, which is absolute, and its SHA-256.
    pub fn read(&mut self, path: &Path, limit: ByteSize) -> Result<(Vec<u8>, String)> {
        let slot = self.files.entry(path.to_owned()).or_default();
        let unreadable = || format!("cannot read {}", path.display());
        // Reading a named pipe could block forever, so only regular files are accepted. The
        // exception is a pipe that the user passed on the command line, as with `<(…)`.
        let is_file = std::fs::metadata(path).with_context(unreadable)?.is_file();
        ensure!(
            is_file || self.named.iter().any(|named| named == path),
            "{} is not a file",
            path.display()
        );
        let (file, mut bytes) = (File::open(path).with_context(unreadable)?, Vec::new());
        if file.metadata()?.len() <= limit.as_u64() {
            (&file).take(limit.as_u64() + 1).read_to_end(&mut bytes).with_context(unreadable)?;
        }
        let size = file.metadata()?.len().max(bytes.len() as u64);
        ensure!(size <= limit.as_u64(), "{} is over the limit of {limit}", path.display());
        let digest = format!("{:x}", Sha256::digest(&bytes));
        *slot = is_file.then(|| digest.clone());
        Ok((bytes, digest))
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.files.keys().cloned().collect()
    }

    /// Reads and parses a YAML file. `shown` is the path as it appears in messages, and is resolved
    /// against `workspace`.
    pub fn yaml(&mut self, shown: &Path, workspace: &Path) -> Result<Node> {
        let path = normalize(&workspace.join(shown));
        let (bytes, _) = self.read(&path, MAX_YAML)?;
        self.yaml_bytes += bytes.len() as u64;
        ensure!(
            self.yaml_bytes <= MAX_ALL_YAML.as_u64(),
            "with {}, the config and its includes are over the limit of {MAX_ALL_YAML}",
            shown.display()
        );
        parse(
            &bytes,
            Location::new(shown.display().to_string(), path.parent().unwrap_or(workspace)),
        )
    }
}

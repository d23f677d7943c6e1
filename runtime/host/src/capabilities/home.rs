//! Where the program keeps its own state.

use std::{
    fs::DirBuilder,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{self, Path, PathBuf},
};

use anyhow::{Context as _, Result};
use directories::ProjectDirs;
use tempfile::NamedTempFile;

/// The program's own folders. They are absolute, and need not exist yet.
#[derive(Clone, Debug)]
pub struct Home {
    /// Conversation logs, the trust record, stored keys and the chat's history.
    pub data: PathBuf,
    /// Compiled code.
    pub cache: PathBuf,
}

impl Home {
    /// `CORDIS_HOME` if it is set, and the platform's usual folders otherwise.
    pub fn from_env() -> Result<Self> {
        if let Some(folder) = std::env::var_os("CORDIS_HOME").filter(|folder| !folder.is_empty()) {
            return Ok(Self::at(path::absolute(folder)?));
        }
        let folders = ProjectDirs::from("", "", "cordis")
            .context("there is no home folder to keep state in. Set CORDIS_HOME")?;
        Ok(Self { data: folders.data_dir().into(), cache: folders.cache_dir().into() })
    }

    /// Keeps both the data and the cache inside `folder`, which must be absolute.
    pub fn at(folder: PathBuf) -> Self {
        Self { cache: folder.join("cache"), data: folder }
    }

    /// Returns the paths that no plugin may write to: the cache of compiled code, the trust record
    /// and the stored keys. Their content decides which code runs, and with which grants.
    pub(crate) fn guarded(&self) -> Vec<PathBuf> {
        // Each key is listed as well, because `hideSecrets` hides only what is inside the granted
        // folder, and that folder could be the folder of the keys.
        let keys = self.keys().read_dir().into_iter().flatten().flatten().map(|key| key.path());
        [self.cache.clone(), self.trust(), self.keys()].into_iter().chain(keys).collect()
    }

    /// The folder of the files that `bearerFile` names.
    pub fn keys(&self) -> PathBuf {
        self.data.join("keys")
    }

    /// The folder of the trust record.
    pub(crate) fn trust(&self) -> PathBuf {
        self.data.join("trust")
    }
}

/// Creates `folder` and any missing parents, accessible only to the current user.
pub(crate) fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Atomically creates or replaces the file at `path`, accessible only to the current user. The file
/// is not synced to disk.
pub fn write_private(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    create_private(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    Ok(file.persist(path).map(drop)?)
}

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
    /// Conversation logs, the trust record and the chat's history.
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

    /// Everything inside one absolute `folder`.
    pub fn at(folder: PathBuf) -> Self {
        Self { cache: folder.join("cache"), data: folder }
    }

    /// What decides which code runs with which grants. No plugin may write here.
    pub(crate) fn guarded(&self) -> [PathBuf; 2] {
        [self.cache.clone(), self.trust()]
    }

    /// The folder of the trust record.
    pub(crate) fn trust(&self) -> PathBuf {
        self.data.join("trust")
    }
}

/// Creates `folder` and those above it, for the user alone.
pub(crate) fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Creates or replaces the file at `path` all at once, for the user alone. It is not synced.
pub fn write_private(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    create_private(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    Ok(file.persist(path).map(drop)?)
}

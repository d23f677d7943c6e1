//! Paths, and the folders that grants name.

use std::{
    io,
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Serialize};

/// A folder in a grant. It stays the one that its path led to when the config was loaded, so
/// putting a link in its place does not move the grant.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(from = "PathBuf", into = "String")]
pub struct Pinned {
    /// As the user knows it. It is absolute once settled.
    pub path: PathBuf,
    /// The same without links.
    pub real: PathBuf,
}

impl From<PathBuf> for Pinned {
    fn from(path: PathBuf) -> Self {
        Self { real: path.clone(), path }
    }
}

impl From<Pinned> for String {
    fn from(pinned: Pinned) -> Self {
        pinned.real.display().to_string()
    }
}

impl Pinned {
    /// Makes the path absolute, from `base` or from `~`, and notes where it leads.
    pub(super) fn settle(&mut self, base: &Path) {
        let in_home = self.path.strip_prefix("~").ok().zip(std::env::home_dir());
        self.path = normalize(
            &in_home.map_or_else(|| base.join(&self.path), |(rest, home)| home.join(rest)),
        );
        self.real = resolve(&self.path);
    }

    pub(super) fn require_folder(&self) -> Result<(), String> {
        if self.real.is_dir() {
            return Ok(());
        }
        Err(format!("{} is not a folder. Create it, or correct the path", self.path.display()))
    }

    /// The real path, if no link has been put along it since.
    pub(super) fn unmoved(&self) -> io::Result<&Path> {
        if resolve(&self.real) == self.real {
            return Ok(&self.real);
        }
        Err(io::Error::other(format!(
            "the granted folder {} has been replaced by a link",
            self.path.display()
        )))
    }
}

/// Removes `.` and `..` from an absolute path, without looking at the disk.
pub fn normalize(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut normal, component| {
        match component {
            Component::ParentDir => drop(normal.pop()),
            other => normal.push(other),
        }
        normal
    })
}

/// Follows the links in as much of an absolute path as exists.
pub fn resolve(path: &Path) -> PathBuf {
    let resolved = |part: &Path| {
        let rest = path.strip_prefix(part).ok()?;
        Some(part.canonicalize().ok()?.components().chain(rest.components()).collect())
    };
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.to_owned())
}

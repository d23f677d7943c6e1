//! Path normalization, and [`Pinned`], the type of a folder that a grant names.

use std::{
    fs::File,
    io,
    path::{Component, Path, PathBuf},
};

use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};

/// A folder named in a grant. Its path is resolved once, when the config is loaded, so replacing
/// the folder with a symbolic link later does not redirect the grant.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(from = "PathBuf", into = "String")]
pub struct Pinned {
    /// The path as the user knows it, which may contain symbolic links. It is made absolute when
    /// the grant is loaded.
    pub path: PathBuf,
    /// The same path with all symbolic links resolved.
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
    /// Makes `path` absolute by expanding `~` or joining it to `base`, and stores the resolved path
    /// in `real`.
    pub(crate) fn settle(&mut self, base: &Path) {
        let in_home = self.path.strip_prefix("~").ok().zip(std::env::home_dir());
        self.path = normalize(
            &in_home.map_or_else(|| base.join(&self.path), |(rest, home)| home.join(rest)),
        );
        self.real = resolve(&self.path);
    }

    pub(crate) fn require_folder(&self) -> Result<(), String> {
        if self.real.is_dir() {
            return Ok(());
        }
        Err(format!("{} is not a folder. Create it, or correct the path", self.path.display()))
    }

    /// Returns the real path. Fails if any part of it has been replaced by a symbolic link since
    /// the config was loaded.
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

/// Resolves the symbolic links in an absolute path. If the end of the path does not exist, the part
/// that exists is resolved and the rest is appended unchanged.
pub fn resolve(path: &Path) -> PathBuf {
    let resolved = |part: &Path| {
        let rest = path.strip_prefix(part).ok()?;
        Some(part.canonicalize().ok()?.components().chain(rest.components()).collect())
    };
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.to_owned())
}

/// Opens for reading a file that a stranger may have made. It does not follow a symbolic link at
/// `path`, and does not wait if that is a named pipe.
pub(super) fn open_untrusted(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

/// `path` as one word of a shell command that the user is told to run.
pub(crate) fn quote(path: &Path) -> String {
    let path = path.to_string_lossy();
    let plain = path.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if plain { path.into() } else { format!("'{}'", path.replace('\'', r"'\''")) }
}

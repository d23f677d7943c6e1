//! The `fs` grant.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::capabilities::{
    Home, credentials,
    folder::{Pinned, resolve},
};

/// One item in an entry's `fs` grant.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Grant {
    /// A folder, with all that is in it.
    pub path: Pinned,
    /// What may be done there.
    #[serde(default)]
    pub access: Access,
    /// Whether to hide the runtime's own state and the user's credentials, if they are inside the
    /// folder.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hide_secrets: bool,
    /// Whether the folder may be missing. It can be read as soon as it exists.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// Whether the grant is for the whole Git repository that holds the folder, if there is one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repository: bool,
    /// Whether `path`, and each item directly in it, may be a link to a place outside. Those links
    /// are followed at each use. With this option, `path` may also name a single file.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follow_links: bool,
}

/// What a grant allows in its folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    /// Read and list.
    #[default]
    Read,
    /// Also create, change and delete. The folder is created if it is missing.
    Write,
}

impl Grant {
    /// Resolves the path against `base`, and validates the grant. Nothing on disk is changed.
    pub fn settle(&mut self, base: &Path, home: &Home) -> Result<(), String> {
        self.path.settle(base);
        if self.follow_links {
            self.path.real.clone_from(&self.path.path);
        }
        self.check_options()?;
        self.check(home)
    }

    fn check_options(&self) -> Result<(), String> {
        let is_wide = self.repository || self.follow_links;
        let problem = if (is_wide || self.optional) && self.access == Access::Write {
            "`optional`, `repository` and `followLinks` are only for reading. Remove `access: write`"
        } else if is_wide && !self.hide_secrets {
            "`repository` and `followLinks` reach beyond the path. Add `hideSecrets: true`"
        } else if self.repository && self.follow_links {
            "`repository` and `followLinks` cannot be combined. Remove one of them"
        } else {
            return Ok(());
        };
        Err(problem.into())
    }

    /// Returns whether `outer` allows all that this grant allows.
    pub(crate) fn is_within(&self, outer: &Self) -> bool {
        // What these options reach depends on the disk, so only the same grant is sure to cover it.
        if self.repository || self.follow_links {
            return *self == Self { optional: self.optional, ..outer.clone() };
        }
        self.path.real.starts_with(&outer.path.real)
            && self.access <= outer.access
            && self.hide_secrets >= outer.hide_secrets
    }

    /// Returns the grant with `repository` replaced by the folder that it stands for.
    pub(in crate::capabilities) fn widened(&self) -> Self {
        let root = self.repository.then(|| repository_root(&self.path.real)).flatten();
        let path = root.map_or_else(
            || self.path.clone(),
            |root| {
                let named = self.path.path.ancestors().find(|above| resolve(above) == root);
                Pinned { path: named.unwrap_or(root).into(), real: root.into() }
            },
        );
        Self { path, repository: false, ..*self }
    }

    pub(in crate::capabilities) fn check(&self, home: &Home) -> Result<(), String> {
        let (shown, real) = (self.path.path.display(), &self.path.real);
        let is_excused = self.optional || (self.follow_links && real.is_file());
        if !is_excused && (self.access == Access::Read || real.exists()) {
            self.path.require_folder()?;
        }
        if real.starts_with(resolve(&home.keys())) {
            return Err(format!(
                "{shown} holds API keys, which no plugin may read. Name the key in an `http` \
                 grant's `bearerFile`"
            ));
        }
        let exposed = |own: &PathBuf| {
            let own = resolve(own);
            real.starts_with(&own) || (own.starts_with(real) && !self.hide_secrets)
        };
        match home.guarded().into_iter().find(exposed) {
            Some(own) if self.access == Access::Write => Err(format!(
                "writing to {shown} would let the plugin change {}, which decides what code runs. \
                 Grant a narrower folder, or add `hideSecrets: true`",
                own.display()
            )),
            _ => Ok(()),
        }
    }

    /// Returns whether the grant covers `real`, which must be absolute and have its links resolved.
    pub fn reaches(&self, real: &Path, home: &Home) -> bool {
        real.starts_with(&self.path.real)
            && !self.hidden(home).iter().any(|hidden| real.starts_with(hidden))
    }

    /// Returns the paths inside the folder that `hide_secrets` hides. Their links are resolved, and
    /// they need not exist.
    pub(super) fn hidden(&self, home: &Home) -> Vec<PathBuf> {
        let inside = |path: &PathBuf| path.starts_with(&self.path.real) && *path != self.path.real;
        if self.hide_secrets { secret_places(home).filter(inside).collect() } else { Vec::new() }
    }
}

/// The runtime's state and the usual places for credentials, with their links resolved.
pub(super) fn secret_places(home: &Home) -> impl Iterator<Item = PathBuf> {
    let places = credentials::places().chain(home.guarded()).chain([home.data.clone()]);
    places.map(|path| resolve(&path))
}

/// Returns the nearest folder at or above `real` that has a `.git`.
///
/// The user's home folder and those above it do not count, since a repository of dotfiles would
/// open the whole home to every folder in it. Nor does a `.git` that another user has put in a
/// shared folder such as `/tmp`.
fn repository_root(real: &Path) -> Option<&Path> {
    let user = resolve(&std::env::home_dir().unwrap_or_else(|| "/".into()));
    let mut folders = real.ancestors().take_while(|folder| !user.starts_with(folder));
    let (root, git) =
        folders.find_map(|folder| Some((folder, folder.join(".git").symlink_metadata().ok()?)))?;
    let owners = [rustix::process::geteuid().as_raw(), real.metadata().ok()?.uid()];
    owners.contains(&git.uid()).then_some(root)
}

//! The `fs` grant.

use std::path::{Path, PathBuf};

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
        self.check(home)
    }

    pub(in crate::capabilities) fn check(&self, home: &Home) -> Result<(), String> {
        let (shown, real) = (self.path.path.display(), &self.path.real);
        if self.access == Access::Read || real.exists() {
            self.path.require_folder()?;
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
        let secrets = credentials::places().chain(home.guarded()).chain([home.data.clone()]);
        let inside = |path: &PathBuf| path.starts_with(&self.path.real) && *path != self.path.real;
        secrets.filter(|_| self.hide_secrets).map(|path| resolve(&path)).filter(inside).collect()
    }
}

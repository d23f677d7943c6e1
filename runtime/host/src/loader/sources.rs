//! Describes what to load: a base config, and the layers that modify it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use serde_json::Value;

use cordis_kernel::Spec;

/// The name of the config file that is looked for in the workspace when the user names no other.
pub const CONFIG: &str = "cordis.yml";

/// What to load. Paths are relative to the workspace. Later layers win.
#[derive(Clone, Default)]
pub struct Sources {
    /// The first layer.
    pub base: Base,
    /// If this list is not empty, every top-level entry of `base` whose id is not in it is
    /// disabled.
    pub only: &'static [&'static str],
    /// Patches that ship with the program, applied after `base`.
    pub profiles: Vec<Profile>,
    /// Patch files, applied after the profiles.
    pub patches: Vec<Patch>,
    /// Components to mount at the end, with no config and no grants.
    pub plugins: Vec<PathBuf>,
    /// Entries that a program adds at the end.
    pub entries: Vec<Value>,
    /// Native plugins, which come after all entries.
    pub natives: Vec<Arc<Spec>>,
    /// Changes that depend on what the layers above have come to.
    pub rules: Vec<Arc<dyn Rule>>,
    /// Changes asked for by flags.
    pub overrides: Vec<Override>,
    /// Whether to leave out the entries that watch files or serve clients.
    pub one_job: bool,
}

/// Where the initial list of entries comes from.
#[derive(Clone, Default, PartialEq)]
pub enum Base {
    /// An empty list.
    #[default]
    Empty,
    /// The text of a config that the program ships with.
    Shipped(&'static str),
    /// A file that the user named.
    Named(PathBuf),
    /// A file that was found in the workspace rather than named by the user. It is loaded only if
    /// the user trusts its content.
    Found(PathBuf),
}

/// The label of the entries that come from [`Sources::plugins`].
pub(super) const PLUGIN_FLAG: &str = "--plugin";

/// A patch that ships with the program. It must work with any config, so it skips changes to an id
/// that does not exist, and does not insert an entry whose id already exists.
#[derive(Clone, Copy)]
pub struct Profile {
    /// The name that selects this profile in `--profile`.
    pub name: &'static str,
    /// The patch, as YAML.
    pub text: &'static str,
}

/// A patch file. It holds a list in which `{id, fields…}` changes an entry and
/// `{insert: [entries]}` adds entries.
#[derive(Clone)]
pub struct Patch {
    /// The path of the file.
    pub path: PathBuf,
    /// Whether the file may be missing.
    pub optional: bool,
}

/// A change that a command-line flag makes to one entry's config.
#[derive(Clone)]
pub struct Override {
    /// The flag, for messages.
    pub flag: &'static str,
    /// The id of the entry.
    pub id: String,
    /// The plugin names that the entry may have. An empty list accepts any name. Otherwise, if the
    /// entry is missing, disabled or names another plugin, a new entry for the first name takes its
    /// place.
    pub names: &'static [&'static str],
    /// The config key to set.
    pub key: &'static str,
    /// The value to set `key` to.
    pub value: Value,
    /// Other config keys, which are removed if the value of `key` changes.
    pub voids: &'static [&'static str],
    /// If true, `id` is ignored, and the override applies to the first enabled entry that has one
    /// of the `names`. If there is no such entry, the override does nothing.
    pub is_optional: bool,
}

/// A layer that the program works out from the entries, each time that they are loaded.
pub trait Rule: Send + Sync {
    /// The absolute path of the file that holds the rule's settings. Once the rule has asked for
    /// it, the file is watched and trusted as a patch is.
    fn file(&self) -> &Path;

    /// Returns the changes to make to `entries`, which are the enabled plugins in file order.
    /// `read` returns the content of [`Rule::file`], or `None` if there is no such file.
    fn changes(
        &self,
        entries: &[Written],
        read: &mut dyn FnMut() -> Result<Option<Vec<u8>>>,
    ) -> Result<Vec<Change>>;
}

/// An entry as a [`Rule`] sees it. Its variables have not been expanded.
pub struct Written {
    /// The entry's id.
    pub id: String,
    /// Its plugin.
    pub name: String,
    /// Its config, or null.
    pub config: Value,
    /// The grants that it lists, or null.
    pub grants: Value,
    /// Whether it, or a group around it, is bound to a realm.
    pub has_realm: bool,
}

/// What a [`Rule`] can do to the entries.
pub enum Change {
    /// Sets one key of an entry's config.
    Set(Override),
    /// Puts `entry` in the place of the entry with the same id, or at the end if there is none.
    Replace {
        /// Where the entry comes from, for messages.
        label: &'static str,
        /// The entry, in the same form as in a config.
        entry: Value,
    },
}

//! What there is to load: a config, and the layers on top of it.

use std::{path::PathBuf, sync::Arc};

use serde_json::Value;

use cordis_kernel::Spec;

/// The file that is used if the workspace has one and no other is named.
pub const CONFIG: &str = "cordis.yml";

/// What to load. Paths are relative to the workspace. Later layers win.
#[derive(Clone, Default)]
pub struct Sources {
    /// The first layer.
    pub base: Base,
    /// If any are named here, the other entries of `base` are disabled.
    pub only: &'static [&'static str],
    /// The next layers.
    pub profiles: Vec<Profile>,
    /// The layers on top of those.
    pub patches: Vec<Patch>,
    /// Components to mount at the end, with no config and no grants.
    pub plugins: Vec<PathBuf>,
    /// Entries that a program adds at the end.
    pub entries: Vec<Value>,
    /// Native plugins, which come after all entries.
    pub natives: Vec<Arc<Spec>>,
    /// Changes asked for by flags.
    pub overrides: Vec<Override>,
    /// Whether to leave out the entries that watch files or serve clients.
    pub one_job: bool,
}

/// A list of entries.
#[derive(Clone, Default, PartialEq)]
pub enum Base {
    /// One with none.
    #[default]
    Empty,
    /// The text of a config that the program ships with.
    Shipped(&'static str),
    /// A file that the user named.
    Named(PathBuf),
    /// A file that was only found in the workspace. Its content must be trusted.
    Found(PathBuf),
}

/// The label of the entries that come from [`Sources::plugins`].
pub(super) const PLUGIN_FLAG: &str = "--plugin";

/// A patch that the program ships with. It is for any config, so it passes over an id that is not
/// there, and does not insert one that is.
#[derive(Clone, Copy)]
pub struct Profile {
    /// What `--profile` calls it.
    pub name: &'static str,
    /// The patch, as YAML.
    pub text: &'static str,
}

/// A list of `{id, fields…}` and `{insert: [entries]}`.
#[derive(Clone)]
pub struct Patch {
    /// Its file.
    pub path: PathBuf,
    /// Whether the file may be missing.
    pub optional: bool,
}

/// A flag's change to one entry.
#[derive(Clone)]
pub struct Override {
    /// The flag, for messages.
    pub flag: &'static str,
    /// The id of the entry.
    pub id: &'static str,
    /// The plugins that the entry may be, or none for any. One that is missing or is another is made
    /// anew as the first.
    pub names: &'static [&'static str],
    /// The config key to set.
    pub key: &'static str,
    /// Its value.
    pub value: Value,
    /// A config key that is dropped if this one changes.
    pub voids: Option<&'static str>,
    /// Whether to change the first entry that has one of the `names`, whatever its id, or else nothing.
    pub is_optional: bool,
}

//! What the kernel is told about an entry.

use std::{any::Any, collections::BTreeMap, sync::Arc, time::Duration};

use futures::future::BoxFuture;

use super::{Authority, Call, Id, Result};

/// The means to call a running plugin's services. Only its consumers know what it really is.
pub type Exports = Arc<dyn Any + Send + Sync>;

/// Code together with its config, which can be started any number of times.
pub trait Plugin: Send + Sync {
    /// Brings the plugin up in `call.scope()`. All that it leaves running must be an effect or a
    /// task of that scope. The future is dropped if the start takes too long.
    fn start(&self, call: Call) -> BoxFuture<'_, Result<Exports>>;
}

/// One enabled entry.
pub struct Spec {
    /// Unique in the tree.
    pub id: Id,
    /// Which plugin this is. State is handed from one life to the next only under the same name.
    pub name: String,
    /// Two specs with one id and one revision behave alike, so a reload leaves their fiber running.
    pub revision: [u8; 32],
    /// The services that it injects.
    pub imports: Vec<Interface>,
    /// The services that it provides.
    pub exports: Vec<Interface>,
    /// The imports that no entry has to provide.
    pub optional: Vec<String>,
    /// The exports that need no `use` grant.
    pub open: Vec<String>,
    /// Whether the events that it guards may go ahead while it is down.
    pub skippable: bool,
    /// What it may do to other plugins.
    pub authority: Authority,
    /// How much it may ask of the kernel.
    pub bounds: Bounds,
    /// What to run.
    pub plugin: Arc<dyn Plugin>,
}

/// A service, as one plugin imports or exports it.
#[derive(Clone, Debug, Default)]
pub struct Interface {
    /// Without the version, as in `cordis:harness/shell`.
    pub name: String,
    /// The version, where it has one.
    pub version: Option<semver::Version>,
    /// Each function's signature, in a form in which equal types are equal text.
    pub functions: BTreeMap<String, String>,
}

impl Interface {
    /// The name and the part of the version that compatible releases share.
    pub fn key(&self) -> String {
        let name = &self.name;
        match &self.version {
            None => name.clone(),
            Some(v) if !v.pre.is_empty() || (v.major, v.minor) == (0, 0) => format!("{name}@{v}"),
            Some(v) if v.major == 0 => format!("{name}@0.{}", v.minor),
            Some(v) => format!("{name}@{}", v.major),
        }
    }
}

/// The limits that the kernel itself enforces.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// For one call into the plugin, leaving out its waits for other plugins and for the user.
    pub time: Duration,
    /// For the start, and for each cleanup.
    pub lifecycle: Duration,
    /// Its own calls in flight.
    pub calls: usize,
    /// Lines in its ledger.
    pub effects: usize,
    /// The plugins that it mounts, and that they mount in turn.
    pub children: usize,
}

//! What the kernel is told about an entry.

use std::{any::Any, collections::BTreeMap, sync::Arc, time::Duration};

use futures::{TryFutureExt, future::BoxFuture};

use super::{Authority, Call, Id, Json, Result};

/// The means to call a running plugin's services. Only its consumers know what it really is.
pub type Exports = Arc<dyn Any + Send + Sync>;

/// Code that can be started any number of times.
pub trait Plugin: Send + Sync {
    /// Brings the plugin up in `call.scope()`. All that it leaves running must be an effect or a
    /// task of that scope. The future is dropped if the start takes too long.
    fn start(&self, call: Call) -> BoxFuture<'_, Result<Exports>>;
}

/// One enabled entry.
#[derive(Clone)]
pub struct Spec {
    /// Unique in the tree.
    pub id: Id,
    /// Which plugin this is. State is handed from one life to the next only under the same name.
    pub name: String,
    /// Two specs with one id, revision and config behave alike, so a reload leaves their fiber running.
    pub revision: [u8; 32],
    /// A running plugin may take a change of this in place.
    pub config: Json,
    /// For each service that it does not share with the whole tree, the label of the slot that it uses.
    pub isolate: BTreeMap<String, String>,
    /// For each service, the config that its provider is shown, outermost first.
    pub intercept: BTreeMap<String, Vec<Json>>,
    /// Its listeners hear only calls that are in all of these.
    pub realms: Vec<String>,
    /// The services that it injects.
    pub imports: Vec<Interface>,
    /// The services that it provides.
    pub exports: Vec<Interface>,
    /// The imports that it can run without.
    pub optional: Vec<String>,
    /// The exports that need no `use` grant.
    pub open: Vec<String>,
    /// Whether the events that it guards may go ahead while it is down.
    pub skippable: bool,
    /// What it may do to other plugins.
    pub authority: Authority,
    /// All that it was granted, to be shown in the graph.
    pub grants: Json,
    /// How much it may ask of the kernel.
    pub bounds: Bounds,
    /// What to run.
    pub plugin: Arc<dyn Plugin>,
}

impl Spec {
    /// A plugin with no services and no authority.
    pub fn new(id: &str, bounds: Bounds, plugin: Arc<dyn Plugin>) -> Self {
        let (revision, isolate, intercept, imports, exports, optional, open, skippable, authority) =
            Default::default();
        Self {
            id: id.into(),
            name: id.into(),
            config: "{}".into(),
            grants: "{}".into(),
            revision,
            isolate,
            intercept,
            realms: Vec::new(),
            imports,
            exports,
            optional,
            open,
            skippable,
            authority,
            bounds,
            plugin,
        }
    }
}

/// A plugin that only has exports.
impl Plugin for Exports {
    fn start(&self, _: Call) -> BoxFuture<'_, Result<Exports>> {
        Box::pin(async { Ok(self.clone()) })
    }
}

/// Native code that provides no service.
impl<F, W> Plugin for F
where
    F: Fn(Call) -> W + Send + Sync,
    W: Future<Output = Result<()>> + Send + 'static,
{
    fn start(&self, call: Call) -> BoxFuture<'_, Result<Exports>> {
        Box::pin(self(call).map_ok(|()| Arc::new(()) as Exports))
    }
}

/// A service, as one plugin imports or exports it.
#[derive(Clone, Debug, Default)]
pub struct Interface {
    /// Without the version, as in `cordis:harness/shell`.
    pub name: String,
    /// The version, where it has one.
    pub version: Option<semver::Version>,
    /// Each function's signature, in a form in which equal types are equal text.
    /// An empty one fits any other.
    pub functions: Arc<BTreeMap<String, String>>,
    /// An import that is only waited for, in any version, and never called.
    pub awaited: bool,
}

impl Interface {
    /// The service called `name`, which may end in `@VERSION`, with no functions yet.
    pub fn named(name: &str) -> Result<Self, semver::Error> {
        let (name, version) =
            name.split_once('@').map_or((name, None), |(name, v)| (name, Some(v)));
        Ok(Self {
            name: name.into(),
            version: version.map(str::parse).transpose()?,
            ..Self::default()
        })
    }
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
    /// For the start, and for all of its cleanups together.
    pub lifecycle: Duration,
    /// Its own calls in flight.
    pub calls: usize,
    /// Lines in its ledger.
    pub effects: usize,
    /// The plugins that it mounts, and that they mount in turn.
    pub children: usize,
}

impl Bounds {
    /// For native code, which is trusted.
    pub const NONE: Self = {
        let year = Duration::from_secs(365 * 24 * 60 * 60);
        Self {
            time: year,
            lifecycle: year,
            calls: usize::MAX,
            effects: usize::MAX,
            children: usize::MAX,
        }
    };
}

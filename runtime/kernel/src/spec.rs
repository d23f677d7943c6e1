//! [`Spec`], the description of an entry that the kernel works from, and the types that it
//! contains.

use std::{any::Any, collections::BTreeMap, sync::Arc, time::Duration};

use futures::{TryFutureExt, future::BoxFuture};

use super::{Authority, Call, Id, Json, Result};

/// The value through which a running plugin's services are called. It is opaque to the kernel:
/// consumers downcast it to its concrete type.
pub type Exports = Arc<dyn Any + Send + Sync>;

/// Code that can be started any number of times.
pub trait Plugin: Send + Sync {
    /// Starts the plugin in `call.scope()`. Anything that the plugin leaves running must be an
    /// effect or a task of that scope, so that the kernel can stop it. The future is dropped if the
    /// start takes longer than [`Bounds::lifecycle`].
    fn start(&self, call: Call) -> BoxFuture<'_, Result<Exports>>;
}

/// The description of one enabled entry: the plugin to run, its config, its services and its
/// limits.
#[derive(Clone)]
pub struct Spec {
    /// The entry's id, which must be unique in the tree.
    pub id: Id,
    /// The name of the plugin that the entry runs. State that one life keeps is handed to the next
    /// life only if this name has not changed.
    pub name: String,
    /// A hash of the entry's code and of the settings, other than its config, that affect its
    /// behaviour. Two specs with the same id, revision and config are taken to behave alike, so a
    /// reload leaves the fiber running unless its providers change.
    pub revision: [u8; 32],
    /// The plugin's config. If nothing else changes, a running plugin may accept a new config
    /// without a restart.
    pub config: Json,
    /// Maps each service that the entry isolates to a label. The entry shares that service only
    /// with entries that use the same label, instead of with the whole tree.
    pub isolate: BTreeMap<String, String>,
    /// Maps a service to the layers of config, outermost first, that its provider can read while it
    /// serves a call from this entry.
    pub intercept: BTreeMap<String, Vec<Json>>,
    /// The realms that the entry is bound to. A realm is a named context of a call, such as a
    /// conversation. The entry's listeners hear only dispatches made in all of these realms.
    pub realms: Vec<String>,
    /// The services that the plugin imports (injects).
    pub imports: Vec<Interface>,
    /// The services that the plugin provides.
    pub exports: Vec<Interface>,
    /// The names of the imports that the plugin can run without.
    pub optional: Vec<String>,
    /// The names of the exports that other plugins may import without a `use` grant.
    pub open: Vec<String>,
    /// Whether the events that the plugin guards may still be dispatched while it is not running.
    pub skippable: bool,
    /// The services and events that the plugin may use, provide, hear and dispatch.
    pub authority: Authority,
    /// All of the entry's grants. The kernel only displays them in the graph.
    pub grants: Json,
    /// The limits that the kernel enforces on the plugin.
    pub bounds: Bounds,
    /// The code to run.
    pub plugin: Arc<dyn Plugin>,
}

impl Spec {
    /// Creates a spec with no services and no authority.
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

/// A plugin that runs no code when it starts, and only offers these exports.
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
    /// The service's name without its version, as in `cordis:harness/shell`.
    pub name: String,
    /// The version, where it has one.
    pub version: Option<semver::Version>,
    /// Maps each function's name to its signature, written so that equal types give equal text. An
    /// empty signature in an export matches any imported signature.
    pub functions: Arc<BTreeMap<String, String>>,
    /// Whether this import only makes the plugin wait for a provider. Such an import accepts any
    /// version and is never called.
    pub awaited: bool,
    /// Interfaces that add optional functions to this service. They have no wiring or grants of
    /// their own: an imported extension is served by the service's provider if that exports it too,
    /// and is absent otherwise.
    pub extensions: Vec<Interface>,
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

    /// This service or one of its extensions, whichever is called `name`.
    pub fn part(&self, name: &str) -> Option<&Self> {
        [self].into_iter().chain(&self.extensions).find(|part| part.name == name)
    }

    /// Returns the name with the part of the version that semver-compatible releases share, such as
    /// `name@1` or `name@0.2`. An import matches an export that has the same key.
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
    /// The time limit for one call into the plugin. Time spent waiting for other plugins or for the
    /// user does not count.
    pub time: Duration,
    /// The time limit for the plugin's start. The same limit applies to all of its cleanups
    /// together.
    pub lifecycle: Duration,
    /// How many calls the plugin serves at once, and how many requests of its own it may have in
    /// flight for each of those calls.
    pub calls: usize,
    /// How many effects the plugin may have registered at once.
    pub effects: usize,
    /// How many plugins it may have mounted, including those that its children mount in turn.
    pub children: usize,
}

impl Bounds {
    /// Bounds too high to be reached, for native code, which is trusted.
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

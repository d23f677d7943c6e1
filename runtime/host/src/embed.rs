//! The API for embedding the runtime in another Rust program. Start with [`Runtime`].

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use anyhow::{Result, ensure};
use futures::future::ready;
use serde_json::Value;
use wasmtime::component::Val;

use crate::{
    capabilities::{Home, Machine, terminal::Headless},
    loader::{Base, Catalog, Loader, Mounted, Sources},
    wasm::{self, Arguments, native::Service},
};
use cordis_kernel::{self as kernel, Authority, Bounds, Call, Entered, Kernel, Node, Spec};

/// A running tree of plugins. It must be used inside a tokio runtime.
///
/// Each method that changes the config performs a reload. It returns once the plugins have finished
/// starting and stopping, and if it fails, the previous config stays in effect. See
/// `examples/embed.rs` for a complete program.
pub struct Runtime {
    mounted: Mounted,
    kernel: Kernel,
}

impl Runtime {
    /// Starts a runtime with the entries in the file `config`, or with no entries if `config` is
    /// `None`. The workspace is the current folder, and state is stored in the same place as for
    /// the `runtime` command.
    pub async fn start(config: Option<&Path>) -> Result<Self> {
        Self::start_in(std::env::current_dir()?, Home::from_env()?, config).await
    }

    /// Like [`Runtime::start`], but with the given `workspace` and `home`. `workspace` must be an
    /// absolute path.
    pub async fn start_in(workspace: PathBuf, home: Home, config: Option<&Path>) -> Result<Self> {
        let machine = Machine::new(workspace, home, Arc::new(Headless));
        Self::start_with(machine, Catalog::default(), config).await
    }

    /// Like [`Runtime::start`], with a terminal and built-in plugins of your own.
    pub async fn start_with(
        machine: Arc<Machine>,
        catalog: Catalog,
        config: Option<&Path>,
    ) -> Result<Self> {
        let base = config.map_or(Base::Empty, |file| Base::Named(file.into()));
        let loader = Loader::new(Sources { base, ..Sources::default() }, machine, catalog)?;
        let (config, kernel) =
            (loader.load_trusted(&(), async |_, _| false).await?, Kernel::default());
        let mounted = loader.mount(config, &kernel).await?;
        kernel.settled().await;
        Ok(Self { mounted, kernel })
    }

    /// Adds an entry, in the same form as in `cordis.yml`. The entry must have an `id`. If an
    /// earlier call mounted an entry with that `id`, the new entry replaces it.
    pub async fn mount(&self, entry: Value) -> Result<()> {
        ensure!(entry["id"].is_string(), "the entry needs an `id`, to be unmounted by");
        let mount = |sources: &mut Sources| {
            match sources.entries.iter_mut().find(|other| other["id"] == entry["id"]) {
                Some(other) => *other = entry,
                None => sources.entries.push(entry),
            }
            Ok(())
        };
        self.mounted.reload(mount).await
    }

    /// Removes what [`Runtime::mount`], [`Runtime::provide`] or [`Runtime::listen`] added under
    /// `id`. Fails if they added nothing under that id.
    pub async fn unmount(&self, id: &str) -> Result<()> {
        let unmount = |sources: &mut Sources| {
            let before = sources.entries.len() + sources.natives.len();
            sources.entries.retain(|entry| entry["id"] != id);
            sources.natives.retain(|spec| &*spec.id != id);
            ensure!(
                sources.entries.len() + sources.natives.len() < before,
                "this program has not mounted `{id}`"
            );
            Ok(())
        };
        self.mounted.reload(unmount).await
    }

    /// Reads, compiles and checks one entry without starting it. The result can be passed to
    /// [`Runtime::spawn`] any number of times.
    pub async fn load(&self, entry: Value) -> Result<Loaded> {
        Ok(Loaded { spec: self.mounted.load(entry).await?, spawned: AtomicU64::new(0) })
    }

    /// Starts a new instance of `plugin`, with the id `ENTRY_ID/NUMBER`. This does not reload the
    /// config or read any file. It returns once the instance is running or is pending (waiting for
    /// a service), and fails if the instance fails to start.
    pub async fn spawn(&self, plugin: &Loaded) -> kernel::Result<Spawned> {
        let id = format!("{}/{}", plugin.spec.id, plugin.spawned.fetch_add(1, Relaxed)).into();
        let spec = Arc::new(Spec { id, ..Spec::clone(&plugin.spec) });
        self.kernel.mount(&spec).await.map(|()| Spawned { spec, kernel: self.kernel.clone() })
    }

    /// Waits until no plugin is loading, unloading or about to restart.
    pub async fn settled(&self) {
        self.kernel.settled().await;
    }

    /// Reads the config and the plugins' files again, and restarts what has changed.
    pub async fn reload(&self) -> Result<()> {
        self.mounted.reload(|_| Ok(())).await
    }

    /// Calls a function of a service, such as `example:counter/counter`. The call passes through
    /// the service's wrappers. If the provider is being replaced, the call waits for the new one.
    pub async fn call(
        &self,
        service: &str,
        function: &str,
        arguments: Vec<Val>,
    ) -> kernel::Result<Option<Val>> {
        wasm::call(&self.kernel.embedder_call(), service, function, Arguments::Values(arguments))
            .await
    }

    /// Calls `listener`, in order, with the payload of each `event` that is dispatched with `emit`
    /// or `parallel`. `listener` must not block. To follow the state changes of entries, listen to
    /// `internal/status`.
    pub async fn listen(
        &self,
        id: &str,
        event: &str,
        listener: impl Fn(Value) + Send + Sync + 'static,
    ) -> Result<()> {
        let (name, listener) = (event.to_owned(), Arc::new(listener));
        let plugin = move |call: Call| {
            let listener = listener.clone();
            let hear = move |_, payload| {
                listener(payload);
                ready(Ok(()))
            };
            ready(call.scope().hear(&name, 0, hear).map(drop))
        };
        let authority =
            Authority { privileged: true, listens: vec![event.into()], ..Authority::default() };
        self.add(Spec { authority, ..Spec::new(id, Bounds::NONE, Arc::new(plugin)) }).await
    }

    /// Provides a service from native code. A plugin needs the `use` grant to import it.
    pub async fn provide(&self, id: &str, service: Service) -> Result<()> {
        let interface = service.interface()?;
        let plugin = Arc::new(Service::exports([service])?);
        let authority = Authority {
            privileged: true,
            provides: vec![interface.name.clone()],
            ..Authority::default()
        };
        self.add(Spec {
            authority,
            exports: vec![interface],
            ..Spec::new(id, Bounds::NONE, plugin)
        })
        .await
    }

    /// Returns every enabled entry, with its state, services, listeners and effects.
    pub fn graph(&self) -> Vec<Node> {
        self.kernel.graph()
    }

    /// Begins a call from outside the tree. Pass it to the functions that [`bindgen!`](crate::bindgen)
    /// generates, as in `counter::add(&runtime.caller(), 1)`.
    pub fn caller(&self) -> Entered {
        self.kernel.embedder_call()
    }

    /// Begins a call from which to dispatch events, as in `runtime.events().emit(name, payload)`.
    pub fn events(&self) -> Entered {
        self.kernel.embedder_call()
    }

    /// Cancels all calls, and unloads every plugin.
    pub async fn shutdown(self) {
        self.mounted.shutdown().await;
    }

    async fn add(&self, spec: Spec) -> Result<()> {
        let add = |sources: &mut Sources| {
            sources.natives.push(spec.into());
            Ok(())
        };
        self.mounted.reload(add).await
    }
}

/// A plugin with its config, grants and limits, ready to be started with [`Runtime::spawn`].
pub struct Loaded {
    spec: Arc<Spec>,
    spawned: AtomicU64,
}

/// One instance of a [`Loaded`] plugin. Dropping this handle leaves the instance running. Use
/// [`Spawned::dispose`] to stop it.
pub struct Spawned {
    spec: Arc<Spec>,
    kernel: Kernel,
}

impl Spawned {
    /// Returns the instance's id, as it appears in [`Runtime::graph`].
    pub fn id(&self) -> &str {
        &self.spec.id
    }

    /// Stops the plugins that depend on this instance, then the instance itself, and waits until
    /// all of its effects have been undone.
    pub async fn dispose(self) {
        self.kernel.unmount(&self.spec).await;
    }
}

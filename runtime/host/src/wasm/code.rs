//! A compiled and linked component, and the plugins that can be made of it.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use anyhow::{Context as _, anyhow};
use futures::future::BoxFuture;
use tokio::sync::{OnceCell, OwnedSemaphorePermit};
use wasmtime::component::{Component, ComponentExportIndex, InstancePre, Linker};

use super::{
    Engine, Export, Limits, StoreData,
    cache::Facts,
    export, forward,
    instance::{Mailbox, Request},
    pool,
    provider::Provider,
    signature::{self, Services},
};
use cordis_kernel::{self as kernel, Call, Error, Exports, Interface, Plugin, Result, Spec};

/// The maximum size of a manifest, in bytes.
const MAX_MANIFEST: usize = 256 << 10;
const PLUGIN: &str = "cordis:kernel/plugin@0.1.0";

/// A component that is ready to be instantiated any number of times.
pub struct Code<T: StoreData> {
    /// The services that it injects.
    pub imports: Vec<Interface>,
    /// The services that it provides.
    pub exports: Vec<Interface>,
    /// If one of the component's exported interfaces cannot be used as a service, the reason.
    pub unfit: Option<String>,
    /// Every function that the component exports for others to call.
    pub functions: Arc<BTreeMap<String, Export>>,
    pub(super) pre: InstancePre<T>,
    pub(super) plugin: Option<PluginExports>,
    pub(super) engine: Arc<Engine<T>>,
    pub(super) wasi: bool,
    pub(super) facts: Facts,
    starts: AtomicUsize,
    pooled: OnceCell<Option<Arc<Self>>>,
}

pub(super) struct PluginExports {
    pub manifest: ComponentExportIndex,
    pub apply: ComponentExportIndex,
    pub handle: ComponentExportIndex,
}

impl<T: StoreData> Code<T> {
    /// Links `component`. `linker` must already define all of the host's own imports, including
    /// WASI if `wasi` is true.
    pub(super) fn link(
        component: &Component,
        mut linker: Linker<T>,
        engine: Arc<Engine<T>>,
        wasi: bool,
        facts: Facts,
    ) -> anyhow::Result<Self> {
        let Services { imports, exports, unfit } = signature::services(component, T::serves)?;
        let pre = forward::link(&mut linker, &imports)
            .and_then(|()| linker.instantiate_pre(component))
            .map_err(|error| anyhow!("{error:#}"))
            .context("it imports something that this runtime does not have")?;

        let export = |interface: &str, function: &str| {
            let instance = component.get_export_index(None, interface);
            let index = instance.and_then(|at| component.get_export_index(Some(&at), function));
            index.with_context(|| format!("its export `{interface}` lacks `{function}`"))
        };
        let plugin = match component.get_export_index(None, PLUGIN) {
            None => None,
            Some(_) => Some(PluginExports {
                manifest: export(PLUGIN, "manifest")?,
                apply: export(PLUGIN, "apply")?,
                handle: export(PLUGIN, "handle")?,
            }),
        };
        let functions = export::all(component, &facts.docs, |name| {
            signature::is_host_interface(name, T::serves)
        });
        Ok(Self {
            imports: imports.into_iter().map(|service| service.interface).collect(),
            exports: exports.into_iter().map(|service| service.interface).collect(),
            unfit: unfit.map(|why| format!("{why:#}")),
            functions: Arc::new(
                functions.into_iter().map(|export| (export.key.clone(), export)).collect(),
            ),
            pre,
            plugin,
            engine,
            wasi,
            facts,
            starts: AtomicUsize::new(0),
            pooled: OnceCell::new(),
        })
    }

    /// The names of the interfaces that it imports from the kernel and the host.
    pub fn host_imports(&self) -> Vec<String> {
        let ty = self.pre.component().component_type();
        let names = ty.imports(self.pre.engine()).map(|(name, _)| name.to_owned());
        names.filter(|name| signature::is_host_interface(name, T::serves)).collect()
    }

    /// Creates a plugin that runs this code, restricted to `grants` and `limits`.
    pub fn plugin(self: &Arc<Self>, grants: T::Grants, limits: Limits) -> Arc<dyn Plugin> {
        Arc::new(Confined { code: self.clone(), grants, limits })
    }

    /// Runs the `manifest` export in a temporary instance and returns its text. The instance has no
    /// providers, and only the grants in `nothing`.
    pub async fn manifest(self: &Arc<Self>, name: &str, nothing: T::Grants) -> Result<String> {
        if self.plugin.is_none() {
            return Ok("{}".into());
        }
        let plugin = Arc::new(ManifestOf(self.clone(), nothing));
        let exports = kernel::run_alone(Spec::new(name, Limits::default().bounds(), plugin));
        let text: String =
            exports.await?.and_then(|text| text.downcast_ref().cloned()).unwrap_or_default();
        if text.len() > MAX_MANIFEST {
            return Err(Error::Limit(format!("its manifest is over {} KiB", MAX_MANIFEST >> 10)));
        }
        Ok(text)
    }

    /// Creates an instance. Returns its mailbox and the code that it runs, which is either `self`
    /// or the copy of `self` that was linked for the pool.
    async fn instantiate<'a>(
        self: &'a Arc<Self>,
        call: &Call,
        grants: &T::Grants,
        limits: Limits,
    ) -> Result<(Mailbox, &'a Self)> {
        let (code, place) =
            self.pooled().await.map_or((self, None), |(code, place)| (code, Some(place)));
        let (mailbox, instantiated) = Mailbox::open(code, call.scope(), grants, limits, place)?;
        match instantiated.await {
            Ok(()) => Ok((mailbox, code)),
            Err(_) => Err(call.scope().died().await),
        }
    }

    async fn pooled(self: &Arc<Self>) -> Option<(&Arc<Self>, OwnedSemaphorePermit)> {
        if self.starts.fetch_add(1, Relaxed) < pool::WORTH_IT {
            return None;
        }
        let twin = self
            .pooled
            .get_or_init(|| Box::pin(self.engine.for_pool(self.clone())))
            .await
            .as_ref()?;
        Some((twin, self.engine.pool()?.place()?))
    }
}

struct Confined<T: StoreData> {
    code: Arc<Code<T>>,
    grants: T::Grants,
    limits: Limits,
}

impl<T: StoreData> Plugin for Confined<T> {
    fn start(&self, call: Call) -> BoxFuture<'_, Result<Exports>> {
        Box::pin(async move {
            let (mailbox, code) = self.code.instantiate(&call, &self.grants, self.limits).await?;
            if self.code.plugin.is_some() {
                let apply = |answer| Request::Apply(call.scope().config(), answer);
                mailbox.send(call.enter(call.scope())?, apply).await?;
            }
            Ok(Arc::new(Provider::Guest { mailbox, functions: code.functions.clone() }) as Exports)
        })
    }
}

/// A plugin whose only export is the text of the code's manifest.
struct ManifestOf<T: StoreData>(Arc<Code<T>>, T::Grants);

impl<T: StoreData> Plugin for ManifestOf<T> {
    fn start(&self, call: Call) -> BoxFuture<'_, Result<Exports>> {
        Box::pin(async move {
            let (mailbox, _) = self.0.instantiate(&call, &self.1, Limits::default()).await?;
            let manifest = mailbox.send(call.enter(call.scope())?, Request::Manifest).await?;
            Ok(Arc::new(manifest) as Exports)
        })
    }
}

//! Compiles the bytes of a `.wasm` file into linked code, and caches the machine code on disk.

use std::{
    borrow::Cow,
    path::Path,
    sync::{Arc, OnceLock},
};

use anyhow::{Context as _, Result, anyhow};
use futures::FutureExt;
use tokio::{
    sync::{OnceCell, Semaphore},
    task::spawn_blocking,
};
use wasmtime::component::{Component, HasSelf, Linker};

use super::{
    Code, Guest, StoreData, address_space, bindings,
    cache::{Cache, Facts},
    cpu::Ticker,
    pool::Pool,
    worker,
};

/// A component, or a core module with its WIT embedded, as wit-bindgen leaves it.
pub struct Binary {
    /// The name to use for the binary in messages.
    pub name: String,
    /// The content.
    pub bytes: Cow<'static, [u8]>,
    /// The SHA-256 of `bytes`, in hex.
    pub digest: String,
    /// For a built-in, the machine code that was made from `bytes` at build time.
    pub(crate) precompiled: Option<&'static [u8]>,
}

impl Binary {
    /// Returns the precompiled machine code, if there is any and this process can run it. It cannot
    /// under a limit on address space.
    pub(crate) fn machine_code(&self) -> Option<&'static [u8]> {
        self.precompiled.filter(|_| !address_space::is_limited())
    }
}

/// The compiler, its cache, and the host's imports.
pub struct Engine<T: StoreData> {
    on_demand: Host<T>,
    pooled: OnceCell<Option<(Host<T>, Pool)>>,
    cache: Cache,
    pub(super) ticker: Arc<Ticker>,
    nothing: T::Grants,
    /// Limits the blocking work, such as loading and linking, to one thread for each of tokio's
    /// workers. More threads would only use more memory.
    threads: Semaphore,
    /// Limits compilations to two at once. One compiler process uses every core, and a second keeps
    /// the cores busy whenever the first leaves them idle.
    compilers: Semaphore,
}

/// A wasmtime engine, with the host's own imports defined for it.
struct Host<T: 'static> {
    engine: wasmtime::Engine,
    /// The linker without WASI, then the linker with it. Each is built on first use.
    linkers: [OnceLock<Result<Linker<T>, String>>; 2],
}

impl<T: StoreData> Engine<T> {
    /// Creates an engine that keeps compiled code in the folder `cache`, which is created if need
    /// be. `nothing` should grant no access: it is used for the instances that run a `manifest`
    /// export.
    pub fn new(cache: &Path, nothing: T::Grants) -> Result<Arc<Self>> {
        let engine = wasmtime::Engine::new(&address_space::settings())
            .map_err(|error| anyhow!("{error:#}"))?;
        let ticker = Arc::new(Ticker::start()?);
        Ok(Arc::new(Self {
            cache: Cache::open(cache, &engine)?,
            on_demand: Host::new(engine, &ticker),
            pooled: OnceCell::new(),
            threads: Semaphore::new(tokio::runtime::Handle::current().metrics().num_workers()),
            compilers: Semaphore::new(2),
            ticker,
            nothing,
        }))
    }

    /// The code and manifest of the binary with this digest, if it has been compiled before.
    pub async fn cached(
        self: &Arc<Self>,
        digest: String,
    ) -> Result<Option<(Arc<Code<T>>, String)>> {
        self.on_blocking_thread(move |this| {
            match this.cache.read(&this.on_demand.engine, &digest) {
                Ok((component, facts)) => {
                    let manifest = facts.manifest.clone();
                    Ok(Some((this.link(&this.on_demand, &component, facts)?, manifest)))
                }
                Err(error) => {
                    tracing::debug!("no usable cache entry for {digest}: {error:#}");
                    Ok(None)
                }
            }
        })
        .await
    }

    /// Compiles `binary`, asks it for its manifest, and caches both.
    pub async fn compile(self: &Arc<Self>, binary: Arc<Binary>) -> Result<(Arc<Code<T>>, String)> {
        let (name, digest) = (binary.name.clone(), binary.digest.clone());
        let (machine_code, facts): (Cow<[u8]>, _) = match binary.machine_code() {
            // The default facts are right for a built-in: it is built with the SDK, so it does not
            // block on async imports and embeds no doc comments.
            Some(code) => (code.into(), Facts::default()),
            None => {
                let _core = self.compilers.acquire().await?;
                worker::compile(&binary.bytes).await.map(|(code, facts)| (code.into(), facts))?
            }
        };
        let code = self.on_blocking_thread(move |this| {
            this.link(&this.on_demand, &this.on_demand.load(&machine_code)?, facts)
        });
        let code = code.await?;
        let manifest =
            code.manifest(&name, self.nothing.clone()).await.context("its `manifest` failed")?;

        let (component, facts) = (
            code.pre.component().clone(),
            Facts { manifest: manifest.clone(), ..code.facts.clone() },
        );
        if let Err(error) =
            self.on_blocking_thread(move |this| this.cache.write(&digest, &component, facts)).await
        {
            tracing::warn!("cannot cache {name}, so it will be compiled again: {error:#}");
        }
        Ok((code, manifest))
    }

    /// Loads and links `code` again for the engine that uses the pooling allocator. Returns `None`
    /// if there is no pool, or if the component exceeds the pool's limits.
    pub(super) async fn for_pool(self: &Arc<Self>, code: Arc<Code<T>>) -> Option<Arc<Code<T>>> {
        let with_host = |pool: Pool| (Host::new(pool.engine.clone(), &self.ticker), pool);
        self.pooled
            .get_or_init(|| {
                spawn_blocking(Pool::new).map(|pool| pool.ok().flatten().map(with_host))
            })
            .await;
        let moved = self.on_blocking_thread(move |this| {
            let (host, _) =
                this.pooled.get().and_then(Option::as_ref).context("there is no pool")?;
            let bytes = code.pre.component().serialize().map_err(|error| anyhow!("{error:#}"))?;
            this.link(host, &host.load(&bytes)?, code.facts.clone())
        });
        moved.await.inspect_err(|error| tracing::debug!("some code is not pooled: {error:#}")).ok()
    }

    pub(super) fn pool(&self) -> Option<&Pool> {
        self.pooled.get()?.as_ref().map(|(_, pool)| pool)
    }

    async fn on_blocking_thread<R: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Self>) -> Result<R> + Send + 'static,
    ) -> Result<R> {
        let (this, _thread) = (self.clone(), self.threads.acquire().await?);
        spawn_blocking(move || work(this)).await?
    }

    fn link(
        self: &Arc<Self>,
        host: &Host<T>,
        component: &Component,
        facts: Facts,
    ) -> Result<Arc<Code<T>>> {
        let wasi = component
            .component_type()
            .imports(&host.engine)
            .any(|(name, _)| name.starts_with("wasi:"));
        Code::link(component, host.linker(wasi)?, self.clone(), wasi, facts).map(Arc::new)
    }
}

impl<T: StoreData> Host<T> {
    fn new(engine: wasmtime::Engine, ticker: &Ticker) -> Self {
        ticker.add(&engine);
        Self { engine, linkers: Default::default() }
    }

    /// `code` must come from this program's own compiler.
    fn load(&self, code: &[u8]) -> Result<Component> {
        // SAFETY: it is part of our binary, or our own compiler made it a moment ago.
        #[expect(unsafe_code, reason = "wasmtime cannot verify machine code")]
        unsafe { Component::deserialize(&self.engine, code) }.map_err(|error| anyhow!("{error:#}"))
    }

    fn linker(&self, wasi: bool) -> Result<Linker<T>> {
        let linker = self.linkers[usize::from(wasi)].get_or_init(|| {
            let mut linker = Linker::new(&self.engine);
            bindings::Imports::add_to_linker::<T, HasSelf<Guest>>(&mut linker, T::guest)
                .and_then(|()| T::link(&mut linker, wasi))
                .map_or_else(|error| Err(format!("{error:#}")), |()| Ok(linker))
        });
        linker.clone().map_err(anyhow::Error::msg)
    }
}

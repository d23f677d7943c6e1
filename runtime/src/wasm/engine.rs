//! From the bytes of a `.wasm` file to linked code, through the cache.

use std::{
    borrow::Cow,
    path::Path,
    sync::{Arc, OnceLock},
};

use anyhow::{Context as _, Result, anyhow, ensure};
use tokio::task::spawn_blocking;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wasmparser::{CanonicalFunction, CanonicalOption, Parser, Payload};
use wasmtime::component::{Component, HasSelf, Linker};

use super::{
    Code, Guest, StoreData, bindings,
    cache::{Cache, Facts},
    cpu::Ticker,
    docs,
};

/// A component, or a core module with its WIT embedded, as wit-bindgen leaves it.
pub struct Binary {
    /// What to call it in messages.
    pub name: String,
    /// The content.
    pub bytes: Cow<'static, [u8]>,
    /// The SHA-256 of `bytes`, in hex.
    pub digest: String,
}

/// The compiler, its cache, and the host's imports.
pub struct Engine<T: StoreData> {
    engine: wasmtime::Engine,
    cache: Cache,
    ticker: Arc<Ticker>,
    nothing: T::Grants,
    /// Without WASI and with it.
    linkers: [OnceLock<Result<Linker<T>, String>>; 2],
}

impl<T: StoreData> Engine<T> {
    /// Keeps compiled code in the folder `cache`, which is created if need be.
    /// Manifests run with the grants in `nothing`.
    pub fn new(cache: &Path, nothing: T::Grants) -> Result<Arc<Self>> {
        let mut config = wasmtime::Config::new();
        config.wasm_component_model_async(true).epoch_interruption(true);
        config.native_unwind_info(false);
        // Room for an interpreter in a guest to find its own limit first. Only what is used is backed.
        config.max_wasm_stack(2 << 20).async_stack_size(4 << 20);
        let engine = wasmtime::Engine::new(&config).map_err(|error| anyhow!("{error:#}"))?;
        Ok(Arc::new(Self {
            cache: Cache::open(cache, &engine)?,
            ticker: Arc::new(Ticker::start(engine.clone())?),
            linkers: Default::default(),
            nothing,
            engine,
        }))
    }

    /// The code and manifest of the binary with this digest, if it has been compiled before.
    pub async fn cached(
        self: &Arc<Self>,
        digest: String,
    ) -> Result<Option<(Arc<Code<T>>, String)>> {
        let this = self.clone();
        spawn_blocking(move || match this.cache.read(&this.engine, &digest) {
            Ok((component, facts)) => Ok(Some((this.link(&component, &facts)?, facts.manifest))),
            Err(error) => {
                tracing::debug!("no usable cache entry for {digest}: {error:#}");
                Ok(None)
            }
        })
        .await?
    }

    /// Compiles `binary`, asks it for its manifest, and caches both.
    pub async fn compile(self: &Arc<Self>, binary: Arc<Binary>) -> Result<(Arc<Code<T>>, String)> {
        let (this, name, digest) = (self.clone(), binary.name.clone(), binary.digest.clone());
        let (code, mut facts) = spawn_blocking(move || {
            if Parser::is_core_wasm(&binary.bytes) {
                wasmtime::Module::validate(&this.engine, &binary.bytes)
                    .map_err(|error| anyhow!("it is not a whole, valid module: {error:#}"))?;
            }
            let bytes = componentize(&binary.bytes)?;
            let component = Component::from_binary(&this.engine, &bytes)
                .map_err(|error| anyhow!("it is not a valid component: {error:#}"))?;
            let facts = Facts {
                manifest: String::new(),
                blocking: is_blocking(&bytes)?,
                docs: docs::read(&bytes),
            };
            this.link(&component, &facts).map(|code| (code, facts))
        })
        .await??;
        let manifest =
            code.manifest(&name, self.nothing.clone()).await.context("its `manifest` failed")?;

        facts.manifest = manifest.clone();
        let (this, component) = (self.clone(), code.pre.component().clone());
        if let Err(error) =
            spawn_blocking(move || this.cache.write(&digest, &component, facts)).await?
        {
            tracing::warn!("cannot cache {name}, so it will be compiled again: {error:#}");
        }
        Ok((code, manifest))
    }

    fn link(&self, component: &Component, facts: &Facts) -> Result<Arc<Code<T>>> {
        let wasi =
            component.component_type().imports(&self.engine).any(|(n, _)| n.starts_with("wasi:"));
        let linker = self.linkers[usize::from(wasi)].get_or_init(|| {
            let mut linker = Linker::new(&self.engine);
            bindings::Imports::add_to_linker::<T, HasSelf<Guest>>(&mut linker, T::guest)
                .and_then(|()| T::link(&mut linker, wasi))
                .map_or_else(|error| Err(format!("{error:#}")), |()| Ok(linker))
        });
        let linker = linker.clone().map_err(anyhow::Error::msg)?;
        Code::link(component, linker, self.ticker.clone(), wasi, facts).map(Arc::new)
    }
}

/// Wraps a core module, so that a plugin in Rust or C needs no tool but its compiler.
pub fn componentize(bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
    if Parser::is_component(bytes) {
        return Ok(bytes.into());
    }
    ensure!(
        Parser::is_core_wasm(bytes),
        "it is not WebAssembly. Name the .wasm file that your build wrote"
    );
    let mut encoder = wit_component::ComponentEncoder::default();
    let wrapped = encoder.module(bytes).and_then(|encoder| {
        // Only as much of the adapter is kept as the module imports.
        encoder
            .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?
            .encode()
    });
    Ok(wrapped.context("it is neither a component nor a module built with wit-bindgen")?.into())
}

/// Whether the component can only wait for its imports by blocking.
fn is_blocking(bytes: &[u8]) -> Result<bool> {
    for payload in Parser::new(0).parse_all(bytes) {
        let Payload::ComponentCanonicalSection(functions) = payload? else { continue };
        for function in functions {
            if let CanonicalFunction::Lower { options, .. } = function?
                && options.contains(&CanonicalOption::Async)
            {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

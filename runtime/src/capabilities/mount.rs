//! Mounting children. What an entry means is the loader's business, so the grant is an object that
//! the loader makes.

use std::sync::Arc;

use futures::future::BoxFuture;
use wasmtime::component::{Accessor, Resource};

use super::{
    Sandbox,
    bindings::mount,
    sandbox::{Api, with},
};
use crate::{
    kernel::{Effect, Result, Spec, Wait},
    wasm::{ask, bindings::Reply},
};

/// One entry's right to mount children.
pub trait Grant: Send + Sync {
    /// Checks the JSON `entry` against the parent's own rights, and loads its plugin.
    fn resolve(&self, entry: String) -> BoxFuture<'_, Result<Arc<Spec>>>;
}

impl mount::Host for Sandbox {}

impl mount::HostWithStore<Sandbox> for Api {
    async fn mount(accessor: &Accessor<Sandbox, Self>, entry: String) -> Reply<Resource<Effect>> {
        let grant = with(accessor, |s| {
            s.granted.mount.clone().ok_or_else(|| s.deny("mount plugins", "mount: true"))
        });
        let effect = async {
            let call = ask(accessor, Wait::Working)?;
            let spec = call.cancellable(grant?.resolve(entry)).await??;
            call.mount(spec).await
        };
        let effect = effect.await;
        with(accessor, |sandbox| sandbox.hand_out(effect))
    }
}

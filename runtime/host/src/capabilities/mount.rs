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
use crate::wasm::{ask, bindings::Reply};
use cordis_kernel::{Effect, Id, Result, Spec, Wait};

/// Who answers for a child's grants.
#[derive(Clone, Copy, PartialEq)]
pub enum Sponsor {
    /// They must be within its own.
    Parent,
    /// They need a yes.
    User,
}

/// One entry's right to mount children.
pub trait Grant: Send + Sync {
    /// Checks the JSON `entry` with its `sponsor`, and loads its plugin.
    fn resolve(
        &self,
        parent: Id,
        entry: String,
        sponsor: Sponsor,
    ) -> BoxFuture<'_, Result<Arc<Spec>>>;
}

async fn mount(
    accessor: &Accessor<Sandbox, Api>,
    entry: String,
    sponsor: Sponsor,
) -> Reply<Resource<Effect>> {
    let grant = with(accessor, |s| {
        s.granted.mount.clone().ok_or_else(|| s.deny("mount plugins", "mount: true"))
    });
    let effect = async {
        let call = ask(accessor, Wait::Working)?;
        let _pause = call.pause_timeout();
        let spec =
            call.cancellable(grant?.resolve(call.scope().id().clone(), entry, sponsor)).await??;
        call.mount(spec).await
    };
    let effect = effect.await;
    with(accessor, |sandbox| sandbox.hand_out(effect))
}

impl mount::Host for Sandbox {}

impl mount::HostWithStore<Sandbox> for Api {
    async fn mount(accessor: &Accessor<Sandbox, Self>, entry: String) -> Reply<Resource<Effect>> {
        mount(accessor, entry, Sponsor::Parent).await
    }

    async fn propose(accessor: &Accessor<Sandbox, Self>, entry: String) -> Reply<Resource<Effect>> {
        mount(accessor, entry, Sponsor::User).await
    }
}

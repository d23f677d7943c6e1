//! The `mount` capability, which lets a plugin mount child plugins. Only the loader knows how to
//! interpret an entry, so [`Grant`] is a trait that the loader implements.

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

/// Who authorizes a child's grants.
#[derive(Clone, Copy, PartialEq)]
pub enum Sponsor {
    /// The parent does. The child's grants must lie within the parent's own.
    Parent,
    /// The user does, by answering a prompt.
    User,
}

/// One entry's right to mount children.
pub trait Grant: Send + Sync {
    /// Parses the JSON `entry`, loads its plugin, and checks that `sponsor` authorizes its grants.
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

//! The data that the host keeps in each wasmtime store: one guest, and the capabilities that its
//! entry was granted.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmtime::component::{Accessor, HasSelf, Linker, Resource};

use super::{Granted, bindings, fs, process, wasi::Wasi};
use crate::wasm::{
    Guest, StoreData,
    bindings::{Reply, reply},
};
use cordis_kernel::{Call, Error, Result, refusal};

/// The host's state for one plugin instance, including every resource that the instance can access.
pub struct Sandbox {
    pub(super) guest: Guest,
    pub(super) granted: Arc<Granted>,
    pub(super) folders: Vec<Arc<fs::Folder>>,
    pub(super) scratch: process::Scratch,
    pub(super) wasi: Option<Box<Wasi>>,
    pub(super) openings: Openings,
}

pub(super) type Api = HasSelf<Sandbox>;

/// Limits how many files, responses and processes a guest has open. Each uses file descriptors, and
/// all guests share the program's limited supply of those.
#[derive(Clone)]
pub(super) struct Openings {
    free: Arc<Semaphore>,
    refusal: Error,
}

pub(super) type Opening = OwnedSemaphorePermit;

impl Openings {
    pub fn take(&self) -> Result<Opening> {
        self.free.clone().try_acquire_owned().map_err(|_| self.refusal.clone())
    }
}

impl StoreData for Sandbox {
    type Grants = Arc<Granted>;

    fn serves(interface: &str) -> bool {
        interface.starts_with("cordis:host/") || interface.starts_with("wasi:")
    }

    fn link(linker: &mut Linker<Self>, wasi: bool) -> wasmtime::Result<()> {
        bindings::fs::add_to_linker::<_, Api>(linker, |sandbox| sandbox)?;
        bindings::workspace::add_to_linker::<_, Api>(linker, |sandbox| sandbox)?;
        bindings::http::add_to_linker::<_, Api>(linker, |sandbox| sandbox)?;
        bindings::process::add_to_linker::<_, Api>(linker, |sandbox| sandbox)?;
        bindings::terminal::add_to_linker::<_, Api>(linker, |sandbox| sandbox)?;
        bindings::env::add_to_linker::<_, Api>(linker, |sandbox| sandbox)?;
        bindings::mount::add_to_linker::<_, Api>(linker, |sandbox| sandbox)?;
        bindings::source::add_to_linker::<_, Api>(linker, |sandbox| sandbox)?;
        bindings::graph::add_to_linker::<_, Api>(linker, |sandbox| sandbox)?;
        if wasi { Wasi::link(linker) } else { Ok(()) }
    }

    fn new(guest: Guest, granted: &Arc<Granted>, wasi: bool) -> Result<Self> {
        let (id, open) = (guest.scope.id(), guest.limits.open);
        let openings = Openings {
            free: Arc::new(Semaphore::new(open.min(Semaphore::MAX_PERMITS))),
            refusal: Error::Limit(format!(
                "`{id}` has {open} files, responses and processes open (limits.open)"
            )),
        };
        let folders = granted
            .fs
            .iter()
            .map(|grant| fs::Folder::open(grant, &granted.machine.home))
            .collect::<Result<_>>()?;
        let wasi = wasi.then(|| Wasi::new(&guest, granted, &openings).map(Box::new)).transpose()?;
        let sandbox = Self {
            guest,
            granted: granted.clone(),
            folders,
            scratch: Default::default(),
            wasi,
            openings,
        };
        sandbox.check_after_crash();
        Ok(sandbox)
    }

    fn guest(&mut self) -> &mut Guest {
        &mut self.guest
    }

    fn admit(&self, call: &Call) -> Result<()> {
        let machine = &self.granted.machine;
        let is_preopened = |grant: &fs::Grant| !grant.hide_secrets && machine.follows_calls(grant);
        match machine.workspace_of(call) {
            Some(other) if self.granted.fs.iter().any(is_preopened) => Err(Error::Denied(format!(
                "`{}` cannot work in {}, because it uses WASI, whose folders are fixed when a plugin \
                 starts. Start the program in that folder, or grant the plugin a narrower one",
                self.guest.scope.id(),
                other.folder.path.display()
            ))),
            _ => Ok(()),
        }
    }

    fn rest(&mut self) {
        self.wasi.iter_mut().for_each(|wasi| wasi.rest());
    }
}

impl Sandbox {
    /// Builds the error that denies `action`. Its message shows `line`, the grant that would allow
    /// the action.
    pub(super) fn deny(&self, action: &str, line: &str) -> Error {
        Error::Denied(refusal(self.guest.scope.id(), action, line))
    }

    /// Gives the guest a handle to `object`, or the error.
    pub(super) fn hand_out<O: Send + 'static>(&mut self, object: Result<O>) -> Reply<Resource<O>> {
        match object {
            Ok(object) => Ok(Ok(self.guest.table.push(object)?)),
            Err(error) => reply(Err(error)),
        }
    }

    pub(super) fn release<O: 'static>(&mut self, handle: Resource<O>) -> wasmtime::Result<()> {
        Ok(self.guest.table.delete(handle).map(drop)?)
    }
}

pub(super) fn with<R>(
    accessor: &Accessor<Sandbox, Api>,
    work: impl FnOnce(&mut Sandbox) -> R,
) -> R {
    accessor.with(|mut access| work(access.get()))
}

/// Clones the object behind `handle`, so that it can be used across an `await` without borrowing
/// the store.
pub(super) fn share<O: Clone + 'static>(
    accessor: &Accessor<Sandbox, Api>,
    handle: &Resource<O>,
) -> wasmtime::Result<O> {
    Ok(with(accessor, |sandbox| sandbox.guest.table.get(handle).cloned())?)
}

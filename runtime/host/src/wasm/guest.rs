//! What the host keeps in each store.

use std::sync::Arc;

use foldhash::HashMap;
use wasmtime::{
    AsContextMut, StoreContextMut, Trap,
    component::{Accessor, GuestTaskId, HasData, Linker, ResourceTable, ResourceTableError},
};

use super::{
    Limits, Log,
    cpu::{Meter, Ticker},
    handler::Released,
    instance::Mailbox,
    memory::Memory,
};
use cordis_kernel::{Call, Entered, Error, Result, Scope, Wait};

/// The data in a store: a [`Guest`], plus the state behind the host's own imports, which are those
/// that neither the kernel nor another plugin serves.
pub trait StoreData: Send + Sized + 'static {
    /// The resources that one entry is allowed to access.
    type Grants: Clone + Send + Sync + 'static;

    /// Whether the import called `interface` is served by [`StoreData::link`].
    fn serves(interface: &str) -> bool;
    /// Defines the host's own imports. WASI is slow to link, so `wasi` is true only for components
    /// that import it.
    fn link(linker: &mut Linker<Self>, wasi: bool) -> wasmtime::Result<()>;
    /// Creates the store data for one instance.
    fn new(guest: Guest, grants: &Self::Grants, wasi: bool) -> Result<Self>;
    /// Returns the [`Guest`], which is the part of the data that every store has.
    fn guest(&mut self) -> &mut Guest;
    /// Called before a guest that imports WASI is given `call`. An error goes to the caller.
    fn admit(&self, call: &Call) -> Result<()>;
    /// Called when a guest that imports WASI has no task left, so that it runs no code until it is next called.
    fn rest(&mut self);
}

/// The host's side of one running component.
pub struct Guest {
    /// The life that this store belongs to.
    pub scope: Scope,
    /// The host objects behind the guest's handles.
    pub table: ResourceTable,
    /// The guest's log.
    pub log: Log,
    /// Its entry's limits.
    pub limits: Limits,
    pub(super) mailbox: Mailbox,
    pub(super) released: Released,
    pub(super) meter: Meter,
    pub(super) memory: Memory,
    /// The call that each guest task is serving.
    pub(super) tasks: HashMap<GuestTaskId, Call>,
    /// Whether the guest can only wait for an import by blocking, even if the import is an
    /// `async func`.
    blocking: bool,
}

impl Guest {
    pub(super) fn new(
        scope: Scope,
        limits: Limits,
        mailbox: Mailbox,
        ticker: Arc<Ticker>,
        blocking: bool,
    ) -> Self {
        let mut table = ResourceTable::new();
        table.set_max_capacity(limits.handles);
        Self {
            table,
            log: Log::new(scope.id().clone(), limits.log),
            mailbox,
            released: Released::default(),
            meter: Meter::new(ticker, limits.cpu),
            memory: Memory::new(scope.clone(), limits.memory),
            tasks: HashMap::default(),
            blocking,
            limits,
            scope,
        }
    }

    /// Converts a trap into the error that the plugin's callers get. If a limit caused the trap,
    /// the error names that limit.
    pub(super) fn explain(&self, trap: &wasmtime::Error) -> Error {
        let (id, limits) = (self.scope.id(), &self.limits);

        // wasmtime exports no error type for these two failures, so they are recognized by their
        // messages.
        let cause = trap.root_cause().to_string();
        let too_large = cause.contains("too much data is being copied");
        let too_many = cause.contains("handle limit exceeded")
            || matches!(trap.downcast_ref(), Some(ResourceTableError::Full));
        if let Some(error) = trap.downcast_ref::<Error>() {
            error.clone()
        } else if trap.downcast_ref() == Some(&Trap::StackOverflow) {
            Error::Limit(format!("`{id}` overflowed its stack"))
        } else if trap.downcast_ref() == Some(&Trap::CannotBlockSyncTask) {
            Error::Failed(format!("`{id}` waited in a plain `func`. Declare that one `async func`"))
        } else if too_large {
            Error::Limit(format!(
                "`{id}` passed more than {} at once (limits.message)",
                limits.message
            ))
        } else if too_many {
            let Limits { handles, open, .. } = limits;
            Error::Limit(format!(
                "`{id}` holds {handles} handles (limits.handles) or {open} WASI objects (limits.open)"
            ))
        } else {
            Error::Failed(format!("`{id}` trapped: {}", self.log.last_words().unwrap_or(cause)))
        }
    }
}

/// Begins a request by the guest, as part of the call that the guest is serving.
///
/// A host function must call this before its first `await`, because wasmtime can tell which guest
/// task is asking only until then.
pub fn ask<T: StoreData, D: HasData>(accessor: &Accessor<T, D>, wait: Wait) -> Result<Entered> {
    accessor.with(|mut access| ask_in(access.as_context_mut(), None, wait))
}

pub(super) fn ask_in<T: StoreData>(
    mut store: StoreContextMut<'_, T>,
    realm: Option<&str>,
    wait: Wait,
) -> Result<Entered> {
    let serving = serving(store.as_context_mut());
    let guest = store.data_mut().guest();
    let wait = if guest.blocking && wait == Wait::Working { Wait::Frozen } else { wait };
    guest.scope.ask_in(realm, serving.as_ref(), wait)
}

/// Returns the call that the running guest task is serving, or `None` if the task has already
/// returned its result for that call.
pub fn serving<T: StoreData>(mut store: StoreContextMut<'_, T>) -> Option<Call> {
    let task = store.async_call_stack().ok()?.last()?;
    store.data_mut().guest().tasks.get(&task).cloned()
}

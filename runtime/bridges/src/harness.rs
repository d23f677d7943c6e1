//! The agent's services and types for native code, generated from `wit/harness`.

use cordis_kernel::{Effect, Entered, Result, Scope};
pub use cordis_protocol::*;
use serde::Serialize;

pub use self::types::*;

cordis_host::bindgen!("../../wit/kernel", "../../wit/harness");

/// Listens to the event whose payload is `E`.
pub fn listen<E: Event, O: Serialize, W>(
    scope: &Scope,
    priority: i32,
    listener: impl Fn(Entered, E) -> W + Send + Sync + 'static,
) -> Result<Effect>
where
    W: Future<Output = Result<O>> + Send + 'static,
{
    scope.hear(E::NAME, priority, listener)
}

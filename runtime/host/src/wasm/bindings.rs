//! Generated from `wit/kernel`.

use cordis_kernel as kernel;

wasmtime::component::bindgen!({
    path: "../../wit/kernel",
    world: "imports",
    imports: {
        "cordis:kernel/context.chain": store | trappable,
        "cordis:kernel/context.realms": store | trappable,
        "cordis:kernel/context.intercept": store | trappable,
        "cordis:kernel/context.is-cancelled": store | trappable,
        default: trappable,
    },
    with: {
        "cordis:kernel/types.callback": kernel::Callback,
        "cordis:kernel/effects.effect": kernel::Effect,
        "cordis:kernel/effects.scope": kernel::Scope,
    },
});

pub use cordis::kernel::{types::Error, *};

/// The return type of a host function. An outer `Err` traps the guest, and an inner `Err` is
/// returned to the guest as a value.
pub type Reply<T> = wasmtime::Result<Result<T, Error>>;

/// Hands the outcome of a host function to the guest.
pub fn reply<T>(result: kernel::Result<T>) -> Reply<T> {
    Ok(result.map_err(Error::from))
}

impl From<kernel::Error> for Error {
    fn from(error: kernel::Error) -> Self {
        match error {
            kernel::Error::Failed(text) => Self::Failed(text),
            kernel::Error::Unavailable(text) => Self::Unavailable(text),
            kernel::Error::Denied(text) => Self::Denied(text),
            kernel::Error::Limit(text) => Self::Limit(text),
            kernel::Error::Cancelled => Self::Cancelled,
        }
    }
}

impl From<Error> for kernel::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Failed(text) => Self::Failed(text),
            Error::Unavailable(text) => Self::Unavailable(text),
            Error::Denied(text) => Self::Denied(text),
            Error::Limit(text) => Self::Limit(text),
            Error::Cancelled => Self::Cancelled,
        }
    }
}

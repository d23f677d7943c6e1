//! The error type for calls between plugins.

/// A result whose error is the kernel's, unless another is named.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Mirrors `error` in `wit/kernel`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The callee returned an error or trapped.
    #[error("{0}")]
    Failed(String),
    /// The callee is not running, or has been unloaded.
    #[error("{0}")]
    Unavailable(String),
    /// The entry lacks a grant.
    #[error("{0}")]
    Denied(String),
    /// A limit was exceeded, such as one on time, memory or the length of a queue.
    #[error("{0}")]
    Limit(String),
    /// The call's cancel signal fired.
    #[error("cancelled")]
    Cancelled,
}

//! The one error that crosses between plugins.

/// A result whose error is the kernel's, unless another is named.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Mirrors `error` in `wit/kernel`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The callee said no, or trapped.
    #[error("{0}")]
    Failed(String),
    /// The callee is not mounted, or no longer.
    #[error("{0}")]
    Unavailable(String),
    /// The entry lacks a grant.
    #[error("{0}")]
    Denied(String),
    /// Time, memory or a queue ran out.
    #[error("{0}")]
    Limit(String),
    /// The call's cancel signal fired.
    #[error("cancelled")]
    Cancelled,
}

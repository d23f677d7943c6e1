//! The built-in plugins that connect the harness to other programs. They are native code because
//! they use each protocol's own SDK. Each is a config entry with grants, and calls the same
//! services as the chat.
//!
//! The servers inject no services. They look up the provider on each call instead, so reloading the
//! agent does not restart them or drop their connections.

pub mod client;
pub mod expose;
pub mod harness;
mod local_server;
mod mcp;
pub mod terminal;
mod web;

use cordis_host::loader::Native;

pub use self::expose::TOOL_EXPOSER;

/// Every bridge.
pub const ALL: &[Native] = &[mcp::CLIENT, mcp::SERVER, web::WEB];

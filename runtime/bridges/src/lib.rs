//! The built-in plugins that join the harness to other programs. They are native because they sit on
//! a protocol's own SDK. Each is an entry with grants, and calls the same services as the chat.
//!
//! A server injects nothing, and finds each provider as it calls. So a reload of the agent does not
//! cost it its connections.

mod approvals;
pub mod expose;
mod local_server;
mod mcp;
pub mod terminal;
mod tools;
mod web;

use cordis_host::loader::Native;

pub use self::expose::TOOL_EXPOSER;

/// Every bridge.
pub const ALL: &[Native] = &[mcp::CLIENT, mcp::SERVER, web::WEB];

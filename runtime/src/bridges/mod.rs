//! The built-in plugins that join the harness to other programs. They are native because they sit on
//! a protocol's own SDK. Each is an entry with grants, and calls the same services as the chat.
//!
//! A server injects nothing, and finds each provider as it calls. So a reload of the agent does not
//! cost it its connections.

mod desk;
mod gate;
mod mcp;
mod tools;
mod web;

use crate::loader::Native;

/// Every bridge.
pub const ALL: &[Native] = &[mcp::CLIENT, mcp::SERVER, web::WEB];

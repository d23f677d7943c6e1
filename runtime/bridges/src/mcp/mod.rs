//! The Model Context Protocol, in both directions.

mod calls;
mod client;
mod connection;
mod elicit;
mod remote;
mod server;

use rmcp::model::Implementation;

pub use self::{client::CLIENT, server::SERVER};

fn ourselves() -> Implementation {
    Implementation::new("cordis-runtime", env!("CARGO_PKG_VERSION"))
}

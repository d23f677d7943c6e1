//! The JSON that the agent's plugins and front ends exchange, as Rust types: messages, the events
//! of a conversation's log, and the payloads of events on the bus.
//!
//! Native code and plugins share this crate. The TypeScript and Python types and `docs/protocol.md`
//! are generated from it by `./x generate`.

#![warn(missing_docs)]

mod ask;
mod call;
mod content;
mod events;
mod log;
mod message;
mod model;
pub mod realm;
#[cfg(feature = "schema")]
pub mod schema;
mod search;
mod session;
mod turn;

pub use self::{
    ask::*, call::*, content::*, events::*, log::*, message::*, model::*, search::*, session::*,
    turn::*,
};

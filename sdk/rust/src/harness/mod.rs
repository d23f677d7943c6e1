//! The agent's services, and the types of the JSON that goes with them. `docs/agent.md` describes
//! how they work together.

mod conversation;
mod log;
mod model;
mod records;
mod search;

pub use cordis_protocol::*;

pub use self::{conversation::*, log::*, model::*, search::*};
pub use crate::bindings::cordis::harness::{
    agent_images, agent_loop, agent_workspaces, agents, compaction, file_bytes, files, images,
    jobs, llm, llm_deltas, llm_registry, log_store, prompt, scripts, session_deltas, sessions,
    shell, tool_registry, tools, types::*,
};

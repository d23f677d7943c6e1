//! The agent's services, and the JSON that goes with them. `docs/agent.md` is the reference.

mod call;
mod conversation;
mod log;
mod model;
mod search;
mod turn;

use std::collections::BTreeMap;

use serde_json::Value;

pub use self::{call::*, conversation::*, log::*, model::*, search::*, turn::*};
pub use crate::bindings::cordis::harness::{
    agent_loop, agents, compaction, files, jobs, llm, llm_registry, log_store, prompt, scripts,
    sessions, shell, tool_registry, tools, types::*,
};
use crate::events::Event;

macro_rules! events {
    ($($name:literal: $payload:ty => $answer:ty,)*) => {
        $(impl Event for $payload {
            const NAME: &str = $name;
            type Answer = $answer;
        })*
    };
}

events! {
    "session/pre-append": PreAppend => Self,
    "session/event": SessionEvent => (),
    "session/closed": SessionClosed => (),
    "agent/pre-step": PreStep => Self,
    "agent/tool-owners": ToolOwners => BTreeMap<String, String>,
    "agent/request": AgentRequest => Self,
    "agent/request-error": RequestError => Retry,
    "agent/turn-stopping": TurnStopping => GoOn,
    "tools/pre-execute": PreExecute => Decision,
    "tools/execute": Execute => Output,
    "tools/post-execute": PostExecute => Self,
    "tools/result": Finished => (),
    "tools/changed": ToolsChanged => (),
    "tools/wanted": ToolsWanted => (),
    "files/skipped": FilesSkipped => (),
    "approval/warning": ApprovalWarning => Danger,
    "approval/preview": ApprovalPreview => Preview,
    "approval/request": ApprovalRequest => Value,
    "user/question": Question => String,
}

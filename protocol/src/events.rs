//! The table of the agent's events: each name, with the types of its payload and its answer.

use std::collections::BTreeMap;

use serde::{Serialize, de::DeserializeOwned};

use crate::*;

/// The payload of an event.
pub trait Event: Serialize + DeserializeOwned + 'static {
    /// The name that grants and other languages know it by, as `area/action`.
    const NAME: &str;
    /// What a `serial` or `waterfall` dispatch of it comes to. `()` for the other two.
    type Answer: Serialize + DeserializeOwned + 'static;
}

/// The usual priorities of listeners. Higher runs earlier, and the default is 0.
pub mod priority {
    /// Before every other listener. In a waterfall, such a listener also sees the final result.
    pub const FIRST: i32 = i32::MAX;
    /// For a listener that removes secrets, so that ordinary listeners never see them.
    pub const REDACTION: i32 = 1000;
    /// For a policy that answers by itself, before any front end asks the user.
    pub const POLICY: i32 = 100;
    /// For a server that answers for its own clients, before the terminal answers for all the rest.
    pub const CLIENT: i32 = 1;
    /// After every other listener, so that it sees the event as they have left it.
    pub const LAST: i32 = i32::MIN;
}

macro_rules! events {
    ($($dispatch:ident $name:literal: $payload:ty => $answer:ty,)*) => {
        $(impl Event for $payload {
            const NAME: &str = $name;
            type Answer = $answer;
        })*

        /// The events, for generators.
        #[cfg(feature = "schema")]
        pub const EVENTS: &[schema::EventRow] = &[$(schema::EventRow {
            name: $name,
            dispatch: stringify!($dispatch),
            payload: schemars::SchemaGenerator::subschema_for::<$payload>,
            answer: schemars::SchemaGenerator::subschema_for::<$answer>,
        },)*];
    };
}

events! {
    waterfall "agent/pre-step": PreStep => PreStep,
    parallel "agent/workspace": InWorkspace => (),
    serial "agent/tool-owners": ToolOwners => BTreeMap<String, String>,
    waterfall "agent/request": AgentRequest => AgentRequest,
    serial "agent/request-error": RequestError => Retry,
    serial "agent/turn-stopping": TurnStopping => GoOn,
    waterfall "compaction/keep": CompactionKeep => CompactionKeep,
    waterfall "tools/pre-execute": PreExecute => Decision,
    waterfall "tools/execute": Execute => Output,
    waterfall "tools/post-execute": PostExecute => PostExecute,
    emit "tools/result": Finished => (),
    emit "tools/changed": ToolsChanged => (),
    parallel "tools/wanted": ToolsWanted => (),
    serial "approval/warning": ApprovalWarning => Danger,
    serial "approval/preview": ApprovalPreview => Preview,
    serial "approval/request": ApprovalRequest => Consent,
    serial "user/question": Question => String,
    parallel "files/skipped": FilesSkipped => (),
    waterfall "session/pre-append": PreAppend => PreAppend,
    emit "session/event": SessionEvent => (),
    emit "session/closed": SessionClosed => (),
}

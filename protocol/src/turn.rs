//! The events of a turn.

use serde::{Deserialize, Serialize};

use crate::{Failure, Fault, Header, UserMessage};

/// `agent/pre-step`, a waterfall over what a step adds to the conversation.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct PreStep {
    /// The conversation's id.
    pub session: String,
    /// From 1.
    pub turn: u32,
    /// From 1 in each turn.
    pub step: u32,
    /// Each is logged as a `user/message`.
    pub messages: Vec<UserMessage>,
    /// Ends the turn for this reason, with no step and none of the messages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reject: Option<String>,
}

/// `agent/workspace`, a parallel event before each step of a conversation that has a workspace of
/// its own. A plugin that adds to the prompt from the workspace's files does so now.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct InWorkspace {
    /// The realm of the calls that work there. The listener runs in it, so `fs.workspace` gives the folder.
    pub realm: String,
}

/// `agent/request`, a waterfall over the header of each request, before it is logged.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct AgentRequest {
    /// The conversation's id.
    pub session: String,
    /// From 1.
    #[serde(default)]
    pub turn: u32,
    /// What will be sent.
    pub header: Header,
}

/// `agent/tool-owners`, a serial event that is dispatched when the tools do not all fit the model's
/// window. The tool registry answers with the entry behind each tool, by the tool's name.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ToolOwners {}

/// `agent/request-error`, a serial event. With no answer the turn fails.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct RequestError {
    /// The conversation's id.
    pub session: String,
    /// From 1.
    pub turn: u32,
    /// The entry that was asked.
    pub provider: String,
    /// The kinds of the failures that this request has had before, oldest first.
    pub earlier: Vec<Fault>,
    /// What went wrong.
    pub error: Failure,
}

/// The answer to [`RequestError`], which has the request sent again. It is also the data of
/// `request/retry`.
#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Retry {
    /// How long to wait first.
    #[serde(default)]
    pub delay_ms: u64,
    /// What to tell the user.
    #[serde(default)]
    pub note: String,
}

/// `agent/turn-stopping`, a serial event. With no answer the turn is complete.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct TurnStopping {
    /// The conversation's id.
    pub session: String,
    /// From 1.
    pub turn: u32,
    /// What the model has answered.
    pub answer: String,
}

/// The answer to [`TurnStopping`], which asks for another step.
#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct GoOn {
    /// What that step starts with.
    pub messages: Vec<UserMessage>,
}

/// `compaction/keep`, a waterfall before a conversation is shortened. Listeners add what the model
/// must go on seeing word for word.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct CompactionKeep {
    /// The conversation's id.
    pub session: String,
    /// Texts that are added to a summary. The first line of each says what it is. If not all fit,
    /// the later ones are kept and the others are named.
    pub texts: Vec<String>,
    /// The tools whose results are not pruned.
    pub tools: Vec<String>,
}

//! The agent's services, and the JSON that goes with them. `docs/agent.md` is the reference.

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

pub use crate::bindings::cordis::harness::{
    agent_loop, llm, llm_registry, log_store, prompt, sessions, shell, tool_registry, tools,
    types::{ShellExit, ShellRequest, ShellResult, Tool, ToolCall, ToolResult, TurnEnd},
};
use crate::{
    Result,
    events::{self, Event},
    terminal,
};

/// Everything in a request but its messages.
#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    /// The model's name.
    pub model: String,
    /// The system prompt.
    pub system: String,
    /// What the model may call.
    pub tools: Vec<ToolSchema>,
}

/// A tool as the model sees it.
#[derive(Clone, Serialize, Deserialize)]
pub struct ToolSchema {
    /// What the model calls it by.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Box<RawValue>,
}

/// What a model provider is asked.
#[derive(Serialize, Deserialize)]
pub struct Request {
    /// The last header on record.
    pub header: Header,
    /// The conversation so far.
    pub messages: Vec<Message>,
}

/// One message, in no provider's format.
#[derive(Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "lowercase")]
pub enum Message {
    /// From `user/message`.
    User(Said),
    /// From `assistant/message`.
    Assistant(Reply),
    /// From `tool/result`.
    Tool(Outcome),
}

/// The data of `user/message`.
#[derive(Serialize, Deserialize)]
pub struct Said {
    /// The user's text.
    pub content: String,
}

/// What a model provider returns, and the data of `assistant/message`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reply {
    /// The text for the user.
    pub content: String,
    /// What the model thought first, where it shows that.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    /// The tools that it asks for, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<Invocation>,
    /// What the request cost, where the provider says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

/// Token counts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Usage {
    /// All of the request.
    pub input: u64,
    /// The part of `input` that the provider had cached.
    pub cached: u64,
    /// The reply.
    pub output: u64,
}

/// A call that the model asked for, and the data of `tool/call`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Invocation {
    /// Ties the call to its result.
    pub id: String,
    /// The tool.
    pub name: String,
    /// As the model wrote them, which may not be JSON.
    pub arguments: String,
}

/// The data of `tool/result`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// The id of the call.
    pub id: String,
    /// The tool.
    pub name: String,
    /// What the model is told.
    pub content: String,
    /// Whether the call failed or was denied.
    pub is_error: bool,
}

/// A piece of a reply that is still arriving, and the data of `assistant/chunk`.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Chunk {
    /// More of [`Reply::content`].
    #[serde(skip_serializing_if = "String::is_empty")]
    pub content: String,
    /// More of [`Reply::reasoning`].
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
}

/// One line of a conversation's log.
#[derive(Serialize, Deserialize)]
pub struct LogEvent {
    /// Counts from 0, without gaps.
    pub seq: u64,
    /// Such as `turn/start`.
    #[serde(rename = "type")]
    pub kind: String,
    /// Milliseconds since the Unix epoch.
    pub time: u64,
    /// Its shape depends on `kind`.
    pub data: Box<RawValue>,
}

impl LogEvent {
    /// Reads `data` as a `T`.
    pub fn data<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        Ok(serde_json::from_str(self.data.get())?)
    }
}

/// Appends an event to a conversation's log.
pub async fn record(session: &str, kind: &str, data: &impl Serialize) -> Result<()> {
    sessions::append(session.into(), kind.into(), serde_json::to_string(data)?).await
}

/// `session/event`, emitted for each event once it is in the log.
#[derive(Serialize, Deserialize)]
pub struct SessionEvent {
    /// The conversation's id.
    pub session: String,
    /// What was logged.
    pub event: LogEvent,
}

/// `agent/request`, a waterfall over the header of each request, before it is logged.
#[derive(Serialize, Deserialize)]
pub struct AgentRequest {
    /// The conversation's id.
    pub session: String,
    /// What will be sent.
    pub header: Header,
}

/// A call whose arguments have been checked. These are the ones that the tool's body gets.
#[derive(Clone, Serialize, Deserialize)]
pub struct CheckedCall {
    /// Ties the call to its result.
    pub id: String,
    /// The tool.
    pub name: String,
    /// An object.
    pub arguments: Value,
}

/// `tools/pre-execute`, a frozen waterfall. The body runs only if the chain reaches its end.
#[derive(Serialize, Deserialize)]
pub struct PreExecute {
    /// What is about to run.
    pub call: CheckedCall,
}

/// The answer to [`PreExecute`].
#[derive(Serialize, Deserialize)]
#[serde(tag = "decision", rename_all = "lowercase")]
pub enum Decision {
    /// What the end of the chain returns.
    Allow,
    /// The body does not run.
    Deny {
        /// What the model is told.
        reason: String,
    },
}

/// `tools/post-execute`, a waterfall over the result of each body that ran.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PostExecute {
    /// What ran.
    pub call: CheckedCall,
    /// What the model will be told.
    pub content: String,
    /// Whether the body failed.
    pub is_error: bool,
}

/// `approval/warning`, a serial event. Whoever knows of a special danger in a call answers with it.
#[derive(Serialize, Deserialize)]
pub struct ApprovalWarning {
    /// What is about to run.
    pub call: CheckedCall,
}

/// `approval/request`, a serial event. Only the answer `true` lets the call run.
#[derive(Serialize, Deserialize)]
pub struct ApprovalRequest {
    /// What is about to run.
    pub call: CheckedCall,
    /// A danger that a person must see. No blanket approval covers such a call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

impl ApprovalRequest {
    /// Answers for a front end, by asking on the terminal unless `yes` covers the call.
    pub async fn ask(self, yes: bool) -> Result<Option<Value>> {
        let Self { call, warning } = self;
        if yes && warning.is_none() {
            return Ok(Some(true.into()));
        }
        // What led up to the call goes on the screen first.
        events::flush().await;
        let warning = warning.map(|warning| warning + "\n").unwrap_or_default();
        let answer =
            terminal::ask(format!("{warning}Allow {} {}? [y/N] ", call.name, call.arguments))
                .await?;
        Ok(answer.map(|answer| matches!(answer.trim().to_lowercase().as_str(), "y" | "yes").into()))
    }
}

macro_rules! events {
    ($($name:literal: $payload:ty => $answer:ty,)*) => {
        $(impl Event for $payload {
            const NAME: &str = $name;
            type Answer = $answer;
        })*
    };
}

events! {
    "session/event": SessionEvent => (),
    "agent/request": AgentRequest => Self,
    "tools/pre-execute": PreExecute => Decision,
    "tools/post-execute": PostExecute => Self,
    "approval/warning": ApprovalWarning => String,
    "approval/request": ApprovalRequest => Value,
}

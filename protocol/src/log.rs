//! The events of a conversation's log.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Chunk, Failure, Header, Invocation, Outcome, Reply, Retry, Usage, UserMessage};

/// One line of a conversation's log, of any type. Plugins may add types of their own.
#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "AnyLogEvent"))]
pub struct LogEvent {
    /// Counts from 0, without gaps.
    pub seq: u64,
    /// Such as `turn/start`.
    #[serde(rename = "type")]
    pub kind: String,
    /// Milliseconds since the Unix epoch.
    pub time: u64,
    /// Its shape depends on the type.
    pub data: Box<RawValue>,
}

impl LogEvent {
    /// Reads `data` as a `T`. For the agent's own events, use [`LogEvent::parse`].
    pub fn data<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.data.get())
    }

    /// Whether this is an event of the type that has the data `T`.
    pub fn is<T: LogData>(&self) -> bool {
        self.kind == T::TYPE
    }
}

/// The data of one type of log event.
pub trait LogData: Serialize {
    /// The event's `type`, as `area/action`.
    const TYPE: &str;
}

/// Defines [`Logged`]. No request depends on the data of an event that is marked `or default`. If
/// a plugin has logged such an event with other data, the log must still open.
macro_rules! log_events {
    ($($kind:literal: $case:ident($data:ty) $(or $fallback:ident)?,)*) => {
        /// The data of a log event, by its type.
        pub enum Logged {
            $(#[doc = concat!("`", $kind, "`")] $case($data),)*
            /// A type that a plugin has added.
            Other,
        }

        $(impl LogData for $data {
            const TYPE: &str = $kind;
        })*

        /// The types of log event, for generators.
        #[cfg(feature = "schema")]
        pub const LOG_EVENTS: &[crate::schema::LogEventRow] = &[$(crate::schema::LogEventRow {
            kind: $kind,
            data: schemars::SchemaGenerator::subschema_for::<$data>,
        },)*];

        impl LogEvent {
            /// Reads the event's data according to its type.
            pub fn parse(&self) -> serde_json::Result<Logged> {
                match self.kind.as_str() {
                    $($kind => self.data()$(.or_else(|_| Ok(<$data>::$fallback())))?.map(Logged::$case),)*
                    _ => Ok(Logged::Other),
                }
            }
        }
    };
}

log_events! {
    "turn/start": TurnStarted(TurnStarted) or default,
    "turn/end": TurnEnded(TurnEnded) or default,
    "step/start": StepStarted(StepStarted),
    "step/end": StepEnded(StepEnded) or default,
    "user/message": UserMessage(UserMessage),
    "request/header": Header(Header),
    "request/start": RequestStarted(RequestStarted),
    "request/error": RequestFailed(Failure),
    "request/retry": Retry(Retry) or default,
    "assistant/chunk": Chunk(Chunk),
    "assistant/message": Reply(Reply),
    "tool/call": ToolCalled(Invocation) or default,
    "tool/result": ToolEnded(ToolEnded),
    "approval/request": ApprovalAsked(ApprovalAsked) or default,
    "approval/decision": ApprovalDecided(ApprovalDecided) or default,
    "compaction/prune": Prune(Prune),
    "compaction/summary": Summary(Summary),
    "session/note": Note(Note),
    "session/fork": ForkPoint(ForkPoint) or default,
    "todo/write": Todos(Todos) or default,
}

/// A turn has begun.
#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct TurnStarted {
    /// From 1.
    pub turn: u32,
}

/// A turn has ended.
#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct TurnEnded {
    /// From 1.
    pub turn: u32,
    /// Why.
    pub reason: EndReason,
    /// What went wrong, or why the turn was rejected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// Why a turn ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum EndReason {
    /// The model answered.
    Completed,
    /// The turn reached its limit of steps.
    MaxSteps,
    /// It was cancelled.
    Cancelled,
    /// A listener on `agent/pre-step` refused to go on.
    Rejected,
    /// It failed.
    Error,
    /// The program or the loop stopped before the turn had ended.
    #[default]
    Interrupted,
}

/// A step has begun. A step is one reply of the model and the tool calls in it.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct StepStarted {
    /// From 1.
    #[serde(default)]
    pub turn: u32,
    /// From 1 in each turn.
    pub step: u32,
}

/// A step has ended.
#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct StepEnded {
    /// From 1.
    pub turn: u32,
    /// From 1 in each turn.
    pub step: u32,
}

/// A request is about to be sent.
#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct RequestStarted {
    /// Set if the request does not continue the conversation, as when it asks for a summary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aside: Option<SideQuestion>,
}

/// A question about a conversation's first messages. Neither it nor its answer becomes a message.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct SideQuestion {
    /// How many messages it is about.
    pub count: u32,
    /// The question.
    pub text: String,
}

/// A tool call has its result.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ToolEnded {
    /// What the model is told. It sees none of the other fields.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// When the tool's body began, after any approval, in milliseconds since the Unix epoch. It is absent
    /// if the body did not run, or if
    /// the turn was closed before the call had returned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<u64>,
    /// When the body ended. The event's own time is later if the result had to wait for the results
    /// of earlier calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<u64>,
    /// The id of the entry whose policy denied the call, or failed while it checked the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub denied_by: Option<String>,
}

impl From<Outcome> for ToolEnded {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, started_at: None, ended_at: None, denied_by: None }
    }
}

/// A call is waiting for approval.
#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ApprovalAsked {
    /// The id of the call.
    pub id: String,
    /// The tool.
    pub name: String,
}

/// A call has been approved or refused.
#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ApprovalDecided {
    /// The id of the call.
    pub id: String,
    /// Whether the call may run.
    pub approved: bool,
    /// How that was decided.
    #[serde(default)]
    pub answer: ApprovalAnswer,
}

/// How an approval was decided.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum ApprovalAnswer {
    /// The call was approved.
    Yes,
    /// The call was approved, and so were later calls of its tool.
    Always,
    /// An earlier `always` covered the call.
    Remembered,
    /// The call was refused.
    No,
    /// Nobody answered.
    #[default]
    #[serde(other)]
    None,
}

/// Old tool results are no longer shown to the model.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Prune {
    /// How many messages it covers, from the first.
    pub count: usize,
    /// A tool's result among them that has more bytes than this is replaced. Its images count too.
    pub over: usize,
    /// What replaces it.
    pub content: String,
    /// The tools whose results are left alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<String>,
}

/// A summary takes the place of the conversation's first messages.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Summary {
    /// How many messages it replaces.
    pub count: usize,
    /// The one message that stands for them.
    pub content: String,
    /// What writing it cost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

impl Summary {
    /// The `source` of the message that holds a summary.
    pub const SOURCE: &str = "compaction";
}

/// State that a plugin keeps in the log, and that no model sees. The key `model` holds
/// `{provider, name?, origins}`, which is the model that the user named for the conversation.
/// The key `workspace` holds the folder that the conversation was given. The keys `skills` and
/// `instructions` list the names of what has been loaded, and `skills/NAME` and `instructions/NAME`
/// hold its `{text}`.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Note {
    /// The last note with a key stands.
    pub key: String,
    /// Null removes the note.
    pub value: Box<RawValue>,
}

/// The events before this one were copied from another conversation.
#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ForkPoint {
    /// That conversation's id.
    pub from: String,
}

/// The model has replaced its to-do list.
#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Todos {
    /// The whole list.
    pub todos: Vec<Todo>,
}

/// One item of a to-do list.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Todo {
    /// What is to be done.
    pub content: String,
    /// How far it is.
    pub status: TodoStatus,
}

/// How far an item of a to-do list is.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it all")]
pub enum TodoStatus {
    Pending,
    InProgress,
    Completed,
}

/// Writes the word that stands for the value in the log.
impl fmt::Display for EndReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// Writes the word that stands for the value in the log.
impl fmt::Display for ApprovalAnswer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

//! The events of a tool call.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{FileRange, ShellExit};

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
    /// The call is not allowed.
    Deny {
        /// What the model is told.
        reason: String,
    },
    /// The call could not work as it is.
    Fail {
        /// What the model is told.
        reason: String,
    },
}

/// `tools/execute`, a frozen waterfall around a tool's body.
#[derive(Serialize, Deserialize)]
pub struct Execute {
    /// What is running.
    pub call: CheckedCall,
}

/// The answer to [`Execute`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Output {
    /// What the body returned.
    pub content: String,
    /// Whether it failed.
    #[serde(default)]
    pub is_error: bool,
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

/// `tools/result`, emitted for every call, whether or not it ran.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Finished {
    /// What was asked for. Arguments that are not JSON are here as a string.
    pub call: CheckedCall,
    /// What the model is told.
    pub content: String,
    /// Whether the call failed or was denied.
    pub is_error: bool,
}

/// `tools/changed`, emitted after tools have come or gone.
#[derive(Serialize, Deserialize)]
pub struct ToolsChanged {}

/// `tools/wanted`, a parallel event. A plugin whose tools are still on their way holds it up.
#[derive(Serialize, Deserialize)]
pub struct ToolsWanted {
    /// A tool that was called and is not there. With none, all are about to be listed.
    pub name: Option<String>,
}

/// `approval/warning`, a serial event. Any answer makes the call need approval.
#[derive(Serialize, Deserialize)]
pub struct ApprovalWarning {
    /// What is about to run.
    pub call: CheckedCall,
}

/// The answer to [`ApprovalWarning`].
#[derive(Serialize, Deserialize)]
pub struct Danger {
    /// What a person must be shown. No blanket approval covers a call that has one.
    pub warning: Option<String>,
}

/// `approval/preview`, a serial event. Whoever knows what a call would change answers with that.
#[derive(Serialize, Deserialize)]
pub struct ApprovalPreview {
    /// What is about to run.
    pub call: CheckedCall,
}

/// The answer to [`ApprovalPreview`].
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Preview {
    /// What the call would do.
    Change(Change),
    /// It would fail, so nobody need be asked.
    Failure {
        /// What the model is told.
        error: String,
    },
}

/// A change to a file.
#[derive(Serialize, Deserialize)]
pub struct Change {
    /// The file.
    pub path: String,
    /// All of the change, as the hunks of a unified diff.
    pub diff: String,
}

/// `approval/request`, a serial event. Only the answers `true` and `"always"` let the call run.
#[derive(Serialize, Deserialize)]
pub struct ApprovalRequest {
    /// The conversation whose user is asked. For a subagent's call, that is the root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// What is about to run.
    pub call: CheckedCall,
    /// A danger that a person must see. No blanket approval covers such a call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// What to show in place of the arguments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<Change>,
}

/// `user/question`, a serial event. A front end answers with what the user wrote.
#[derive(Serialize, Deserialize)]
pub struct Question {
    /// The conversation whose user is asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// What to ask.
    pub question: String,
    /// Answers to pick from. The user may write another.
    #[serde(default)]
    pub options: Vec<String>,
}

impl FileRange {
    /// From the first line, as many as come to `bytes`.
    pub fn up_to(bytes: u32) -> Self {
        Self { skip: 0, lines: u64::MAX, bytes }
    }
}

impl fmt::Display for ShellExit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit code: {code}"),
            Self::Signal(signal) => write!(f, "killed by signal {signal}"),
            Self::TimedOut(limit) => write!(f, "timed out after {limit} ms"),
        }
    }
}

//! The events of a tool call.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A call whose arguments have been checked. These are the ones that the tool's body gets.
#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct CheckedCall {
    /// Ties the call to its result.
    pub id: String,
    /// The tool.
    pub name: String,
    /// The arguments, as an object.
    #[cfg_attr(feature = "schema", schemars(with = "serde_json::Map<String, Value>"))]
    pub arguments: Value,
}

/// `tools/pre-execute`, a frozen waterfall. The body runs only if the chain reaches its end.
/// To let the call go on, a listener returns what `next` returns. To stop it, it returns `deny` or `fail`.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct PreExecute {
    /// What is about to run.
    pub call: CheckedCall,
}

/// The answer to [`PreExecute`].
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "decision", rename_all = "lowercase")]
pub enum Decision {
    /// What `next` returns if no later policy objects. Returning it without calling `next` denies the call.
    Allow,
    /// The call is not allowed.
    Deny {
        /// What the model is told.
        reason: String,
    },
    /// The call is not forbidden, but it is wrong and could not work as it is.
    Fail {
        /// What the model is told.
        reason: String,
    },
}

/// `tools/execute`, a frozen waterfall around a tool's body.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Execute {
    /// What is running.
    pub call: CheckedCall,
}

/// The answer to [`Execute`].
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct PostExecute {
    /// What ran.
    pub call: CheckedCall,
    /// What the model will be told.
    pub content: String,
    /// Whether the body failed.
    pub is_error: bool,
}

/// `tools/result`, emitted for every call, even one that was denied and did not run.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Finished {
    /// What was asked for. Arguments that are not JSON are here as a string.
    #[cfg_attr(feature = "schema", schemars(with = "crate::schema::RequestedCall"))]
    pub call: CheckedCall,
    /// What the model is told.
    pub content: String,
    /// Whether the call failed or was denied.
    pub is_error: bool,
}

/// `tools/changed`, emitted after tools have come or gone.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ToolsChanged {}

/// `tools/wanted`, a parallel event before the tools are listed, or before a name is called unknown.
/// A plugin that is still fetching its tools can delay that by not returning yet.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ToolsWanted {
    /// A tool that was called and is not there. With none, all are about to be listed.
    pub name: Option<String>,
}

/// How far a call has come. The `tools` service reports this to the callback that its caller passes as `pace`.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// The entry with this id has denied the call.
    Denied(String),
    /// The policies have allowed the call, and its body is about to run.
    Run,
    /// The body has attached these images to its result.
    Attached(Vec<crate::Image>),
    /// The body has ended or will not run, and the result is about to be returned.
    Finish,
}

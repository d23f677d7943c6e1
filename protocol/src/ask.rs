//! The events that ask the user for an approval or an answer.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::CheckedCall;

/// `approval/warning`, a serial event. Any answer makes the call need approval.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ApprovalWarning {
    /// What is about to run.
    pub call: CheckedCall,
}

/// The answer to [`ApprovalWarning`]. It makes the call need approval, even with no `warning`.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Danger {
    /// A danger that the user must be shown. No blanket approval covers a call that has one.
    pub warning: Option<String>,
}

/// `approval/preview`, a serial event. Whoever knows what a call would change answers with that.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ApprovalPreview {
    /// What is about to run.
    pub call: CheckedCall,
}

/// The answer to [`ApprovalPreview`].
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Change {
    /// The file.
    pub path: String,
    /// All of the change, as the hunks of a unified diff.
    pub diff: String,
}

/// `approval/request`, a serial event. With no answer the call is denied.
#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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

impl ApprovalRequest {
    /// Whether the call may be approved with no person seeing it, as by `--yes` or an allow rule.
    pub fn allows_blanket_approval(&self) -> bool {
        self.warning.is_none()
    }

    /// The answer that `--yes` gives, if `yes` is set and covers this call.
    pub fn answer_for(&self, yes: bool) -> Option<Consent> {
        (yes && self.allows_blanket_approval()).then_some(Consent::Yes)
    }

    /// Whether the answer [`Consent::Always`] would be remembered, so that it is worth offering.
    pub fn offers_always(&self) -> bool {
        self.session.is_some() && self.allows_blanket_approval()
    }
}

/// The answer to [`ApprovalRequest`]. Exactly `true` or `"always"` approves, and all else refuses.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(from = "Value", into = "Value")]
#[cfg_attr(feature = "schema", schemars(!from, !into, schema_with = "crate::schema::consent"))]
pub enum Consent {
    /// Run this call.
    Yes,
    /// Run this call, and later calls of its tool in this conversation.
    Always,
    /// Do not run it.
    No,
}

impl From<bool> for Consent {
    fn from(is_approved: bool) -> Self {
        if is_approved { Self::Yes } else { Self::No }
    }
}

impl From<Value> for Consent {
    fn from(answer: Value) -> Self {
        if answer == "always" { Self::Always } else { (answer == true).into() }
    }
}

impl From<Consent> for Value {
    fn from(consent: Consent) -> Self {
        if consent == Consent::Always { "always".into() } else { (consent == Consent::Yes).into() }
    }
}

/// `user/question`, a serial event. A front end answers with what the user wrote.
#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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

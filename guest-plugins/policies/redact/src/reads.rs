//! Lets the `read` tool show a file that holds secrets only after a person has approved the call.
//!
//! The call gets a warning, so `--yes`, allow rules and an earlier "always" cannot approve it. Once
//! it is approved, its result is left unmasked.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use cordis_sdk::{
    Result, context,
    events::{Listen, Next, priority},
    fs,
    harness::{ApprovalWarning, CheckedCall, Danger, Decision, PreExecute},
    paths,
};

/// The reads of secret files that are under way. Clones share them.
#[derive(Clone)]
pub struct ApprovedReads(Rc<RefCell<BTreeMap<String, Stage>>>);

#[derive(PartialEq)]
enum Stage {
    /// The call reads a secret file. This holds the file's path, with links followed.
    Found(String),
    Warned,
    Approved,
}

/// Identifies a `read` call. The key includes the realms because all calls from outside a
/// conversation share one id, and differ only in their realm.
fn key(call: &CheckedCall) -> Option<String> {
    (call.name == "read").then(|| format!("{:?} {} {}", context::realms(), call.id, call.arguments))
}

impl ApprovedReads {
    pub fn new() -> Result<Self> {
        let reads = Self(Rc::default());
        let stages = reads.0.clone();
        // Listen first, because only the first warning that is returned is used.
        let first = Listen { priority: priority::FIRST, ..Listen::default() };
        first.answer(async move |ApprovalWarning { call }| {
            let mut stages = stages.borrow_mut();
            let Some(stage) = key(&call).and_then(|key| stages.get_mut(&key)) else {
                return Ok(None);
            };
            let Stage::Found(file) = std::mem::replace(stage, Stage::Warned) else {
                return Ok(None);
            };
            let warning = format!(
                "{file} holds secrets. If you allow this, they go to the model and into the log."
            );
            Ok(Some(Danger { warning: Some(warning) }))
        })?;
        Ok(reads)
    }

    /// Takes part in `tools/pre-execute`.
    pub async fn guard(&self, event: PreExecute, next: Next<PreExecute>) -> Result<Decision> {
        let read = key(&event.call).zip(event.call.arguments["file_path"].as_str());
        let Some((key, path)) = read else { return next.run(&event).await };
        // An error counts as "no secrets": if the path cannot be inspected here, the tool cannot
        // read it either.
        if fs::holds_secrets(path.into()).await != Ok(true) {
            return next.run(&event).await;
        }
        let file = paths::resolve(path).await?;
        self.0.borrow_mut().insert(key.clone(), Stage::Found(file.clone()));
        let decision = next.run(&event).await;
        let was_asked = self.0.borrow_mut().remove(&key) == Some(Stage::Warned);
        Ok(match decision? {
            Decision::Allow if was_asked => {
                self.0.borrow_mut().insert(key, Stage::Approved);
                Decision::Allow
            }
            Decision::Allow => Decision::Deny {
                reason: format!(
                    "{file} holds secrets, and reading it needs `builtin:approval` to ask the user"
                ),
            },
            Decision::Deny { reason } if was_asked => Decision::Deny {
                reason: format!(
                    "{file} holds secrets, which only the user's own yes lets you read: {reason}"
                ),
            },
            refusal => refusal,
        })
    }

    /// Whether a person approved `call`. This consumes the approval, so it returns true only once.
    pub fn take(&self, call: &CheckedCall) -> bool {
        key(call).and_then(|key| self.0.borrow_mut().remove(&key)) == Some(Stage::Approved)
    }
}

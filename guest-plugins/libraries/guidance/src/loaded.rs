//! The texts that a conversation has been given, and that must outlast compaction.

use std::rc::Rc;

use cordis_sdk::{
    Result, events,
    harness::{CompactionKeep, note, sessions, set_note},
};
use futures::lock::Mutex;
use serde::{Deserialize, Serialize};

/// One plugin's texts. They are notes in each conversation's log, so a resumed or forked
/// conversation has them too. The note `KEY` lists their names, oldest first, and the note
/// `KEY/NAME` holds each text.
#[derive(Clone)]
pub struct Loaded {
    key: &'static str,
    /// Held while the list of names is changed, because tool calls can overlap.
    writing: Rc<Mutex<()>>,
}

/// The field is called `text` so that the `redact` plugin masks it.
#[derive(Default, Serialize, Deserialize)]
struct Entry {
    text: String,
}

impl Loaded {
    /// Answers `compaction/keep` with the texts, and asks it to spare the results of `tool`.
    pub fn keep(key: &'static str, tool: Option<&'static str>) -> Result<Self> {
        let loaded = Self { key, writing: Rc::default() };
        let own = loaded.clone();
        events::intercept(async move |mut keep: CompactionKeep, next| {
            let names = own.names(&keep.session).await?;
            keep.tools.extend(tool.filter(|_| !names.is_empty()).map(String::from));
            for name in names {
                let Entry { text } = note(&keep.session, &format!("{key}/{name}")).await?;
                keep.texts.push(text);
            }
            next.pass(keep).await
        })?;
        Ok(loaded)
    }

    /// The names of the conversation's texts, oldest first.
    pub async fn names(&self, session: &str) -> Result<Vec<String>> {
        note(session, self.key).await
    }

    /// Records `text` in the place of any earlier one of that `name`. Its first line must say what
    /// it is.
    pub async fn add(&self, session: &str, name: &str, text: String) -> Result<()> {
        let _held = self.writing.lock().await;
        set_note(session, &format!("{}/{name}", self.key), &Entry { text }).await?;
        let mut names = self.names(session).await?;
        names.retain(|other| other != name);
        names.push(name.into());
        set_note(session, self.key, &names).await
    }
}

/// Whether the model still sees `text` in one of the conversation's messages.
pub async fn is_shown(session: &str, text: &str) -> Result<bool> {
    let quoted = serde_json::to_string(text)?;
    Ok(sessions::history(session.into()).await?.contains(&quoted[1..quoted.len() - 1]))
}

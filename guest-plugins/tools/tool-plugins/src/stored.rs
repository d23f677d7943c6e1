//! Stores scripts in a conversation's log: one note for each script, and one that lists their
//! names.

use std::{cell::RefCell, rc::Rc};

use cordis_sdk::{
    Result, callback, fail,
    harness::{LogEvent, Note, note, sessions, set_note},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const NAMES: &str = "plugins";
/// How many conversations are looked through for a script.
const RECENT: u32 = 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct Script {
    pub source: String,
    pub grants: Map<String, Value>,
}

fn key(name: &str) -> String {
    format!("plugin/{name}")
}

pub async fn all(session: &str) -> Result<Vec<(String, Script)>> {
    let mut scripts = Vec::new();
    for name in note::<Vec<String>>(session, NAMES).await? {
        let script: Option<Script> = note(session, &key(&name)).await?;
        scripts.extend(script.map(|script| (name, script)));
    }
    Ok(scripts)
}

/// Stores `script` under `name`. If `script` is None, removes the name.
pub async fn set(session: &str, name: &str, script: Option<&Script>) -> Result<()> {
    let mut names: Vec<String> = note(session, NAMES).await?;
    names.retain(|other| other != name);
    names.extend(script.map(|_| name.to_owned()));
    set_note(session, &key(name), &script).await?;
    set_note(session, NAMES, &names).await
}

/// Finds the latest script with this name, even if it has since been unmounted. This reads the
/// stored events instead of opening the conversation, which may be open in another process.
pub async fn find(session: Option<String>, name: &str) -> Result<Script> {
    let candidates = match session.clone() {
        Some(session) => vec![session],
        None => sessions::list(true, RECENT).await?.into_iter().map(|log| log.session).collect(),
    };
    for candidate in candidates {
        let found = Rc::new(RefCell::new(None));
        let (last, wanted) = (found.clone(), key(name));
        let each = callback(async move |events: Vec<LogEvent>, _| {
            for event in events.iter().filter(|event| event.is::<Note>()) {
                if let Ok(Note { key, value }) = event.data()
                    && key == wanted
                    && let Ok(Some(script)) = serde_json::from_str(value.get())
                {
                    last.replace(Some(script));
                }
            }
            Ok(())
        });
        match (sessions::events(candidate, each).await, found.take()) {
            (_, Some(script)) => return Ok(script),
            (Err(error), None) if session.is_some() => return Err(error),
            _ => {}
        }
    }
    fail!("the model has mounted no `{name}` there. Name its conversation with --from ID")
}

//! A prompt section that tells the model what the sandbox allows, and what the date, the system and
//! the state of Git were when the conversation started.
//!
//! Those facts are kept in a note. A prompt that followed the clock or the repository would change
//! between turns, and every change makes the provider's cache miss.

mod file;
mod git;
mod sandbox;
mod snapshot;

use std::{cell::RefCell, collections::BTreeMap};

use cordis_sdk::{
    Effect, NoConfig, Result, events,
    harness::{self, PreStep, SessionClosed, prompt},
    scope,
};

cordis_sdk::plugin!(apply, {
    "description": "Tells the model the date, the system, the state of Git and the sandbox's rules",
    "skippable": true,
    "grants": {
        "use": ["cordis:harness/prompt", "cordis:harness/sessions"],
        "guard": ["agent/pre-step"],
        "listen": ["session/closed"],
        // The system's name lies outside the workspace, and so does Git's folder when the workspace
        // is a subfolder or a linked work tree. The first grant works even if a folder above the
        // workspace cannot be listed.
        "fs": [{ "path": "$workspace", "hideSecrets": true }, { "path": "/", "hideSecrets": true }],
        "graph": true,
    },
    "limits": { "memory": "1GiB", "message": "128MiB", "calls": 4096, "effects": 65536 },
});

/// Directly after the section that names the working folder.
const ORDER: i32 = 110;

struct Section {
    text: String,
    effect: Effect,
}

thread_local! {
    /// The section of each top-level conversation, by its id.
    static SECTIONS: RefCell<BTreeMap<String, Section>> = RefCell::default();
}

async fn apply(_: NoConfig) -> Result<()> {
    events::intercept(async |step: PreStep, next| {
        let starts_turn = step.step == 1;
        let step = next.pass(step).await?;
        // A subagent runs in its parent's realm, so it sees its parent's section.
        if let [session] = &harness::lineage()[..]
            && step.reject.is_none()
            && (starts_turn || !SECTIONS.with_borrow(|all| all.contains_key(session)))
        {
            refresh(session).await?;
        }
        Ok(step)
    })?;
    events::on(async |SessionClosed { session }| {
        remove(&session).await;
        Ok(())
    })?;
    Ok(())
}

/// Brings a conversation's section up to date. The sandbox's rules are not part of the snapshot,
/// because the user may change them on the model's request.
async fn refresh(session: &str) -> Result<()> {
    let mut text = snapshot::of(session).await?;
    if let Some(rules) = sandbox::rules()? {
        text = format!("{text}\n\n{rules}");
    }
    if SECTIONS.with_borrow(|all| all.get(session).is_some_and(|old| old.text == text)) {
        return Ok(());
    }
    remove(session).await;
    let realm = Some(session.to_owned());
    let effect =
        prompt::section(&scope(), "environment".into(), ORDER, text.clone(), realm).await?;
    SECTIONS.with_borrow_mut(|all| all.insert(session.into(), Section { text, effect }));
    Ok(())
}

async fn remove(session: &str) {
    if let Some(section) = SECTIONS.with_borrow_mut(|all| all.remove(session)) {
        section.effect.dispose().await;
    }
}

/// Quotes text that a stranger may have written, such as a branch's name. The result is one line,
/// shows invisible characters as escapes, and cannot close the tag around it.
fn quote(text: &str, max_bytes: usize) -> String {
    let start = cordis_sdk::text::start(text, max_bytes);
    let cut = if start.len() < text.len() { "..." } else { "" };
    format!("{start:?}{cut}").replace('<', "\\u{3c}")
}

//! Which conversation a call is part of, and state that is kept for each.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use super::{InWorkspace, SessionClosed, realm};
use crate::{Result, context, events};

/// What a preset's realm is called, before the preset's name.
pub const PRESET_REALM: &str = realm::PRESET;
/// The key of the note that names a conversation's preset.
pub const PRESET_NOTE: &str = "preset";
/// The key of the note that names a conversation's workspace, if it was given one.
pub const WORKSPACE_NOTE: &str = "workspace";
/// The key of the note that names the model which the user chose for a conversation.
pub const MODEL_NOTE: &str = "model";

/// The conversations that the call being served is part of: the user's first, then each subagent.
/// They are its realms that have no `/` in their names.
pub fn lineage() -> Vec<String> {
    context::realms().into_iter().filter(|name| realm::is_conversation(name)).collect()
}

/// The conversation whose turn is running. There is none under `runtime tool`.
pub fn conversation() -> Option<String> {
    lineage().pop()
}

/// The conversation that the user sees.
pub fn root() -> Option<String> {
    lineage().into_iter().next()
}

/// Runs `set_up` now for the program's workspace, and once for each other workspace before a
/// conversation's first step there. `set_up` runs in that workspace, and gets its realm. It needs
/// the grant `listen: [agent/workspace]`.
pub async fn in_each_workspace(
    set_up: impl AsyncFn(Option<String>) -> Result<()> + 'static,
) -> Result<()> {
    set_up(None).await?;
    let done = RefCell::new(BTreeSet::new());
    events::on(async move |InWorkspace { realm }| {
        if !done.borrow().contains(&realm) {
            set_up(Some(realm.clone())).await?;
            done.borrow_mut().insert(realm);
        }
        Ok(())
    })
    .map(drop)
}

/// A value for each conversation, which is dropped when that closes. Clones share the values.
pub struct PerConversation<T>(Rc<RefCell<BTreeMap<Option<String>, T>>>);

impl<T> Clone for PerConversation<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Default + 'static> PerConversation<T> {
    /// It needs the grant `listen: [session/closed]`.
    pub fn new() -> Result<Self> {
        let values = Self(Rc::default());
        let closing = values.clone();
        events::on(async move |SessionClosed { session }| {
            drop(closing.0.borrow_mut().remove(&Some(session)));
            Ok(())
        })?;
        Ok(values)
    }

    /// Works on the value of [`conversation`].
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        work(self.0.borrow_mut().entry(conversation()).or_default())
    }
}

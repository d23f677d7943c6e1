//! Conversations that have a workspace of their own. The folder is kept in a note, so a resumed or
//! forked conversation works there too.

use std::rc::Rc;

use cordis_sdk::{
    Error, Result, events, fail, fs,
    harness::{AgentOptions, InWorkspace, WORKSPACE_NOTE, note, set_note},
    provide, within_any, workspace,
};
use futures::lock::Mutex;

use crate::{Agents, create};

thread_local! {
    /// Held while `agent/workspace` is dispatched, so that no listener sets up one workspace twice.
    static ANNOUNCING: Rc<Mutex<()>> = Rc::default();
}

/// Notes the workspace of the call being served as that of a new conversation.
pub async fn assign(session: &str) -> Result<()> {
    set_note(session, WORKSPACE_NOTE, &fs::workspace()).await
}

/// The realm in which the turns of a conversation run. None if it works in the program's workspace.
pub async fn realm_of(session: &str) -> Result<Option<String>> {
    match note::<Option<String>>(session, WORKSPACE_NOTE).await? {
        Some(folder) => open(folder).await,
        None => Ok(None),
    }
}

async fn open(folder: String) -> Result<Option<String>> {
    match workspace::open(folder.clone()).await {
        // The host's advice is to change the grant, which this plugin takes from its config.
        Err(Error::Denied(_)) => Err(Error::Denied(format!(
            "a conversation cannot work in {folder}. Start the program in that folder or above it, \
             or add the folder to `workspaces` in the config of builtin:agents"
        ))),
        Err(Error::Failed(why)) => fail!("the conversation's workspace cannot be used: {why}"),
        opened => opened,
    }
}

/// Lets plugins add to the prompt from the call's workspace, if that is not the program's.
pub async fn announce() -> Result<()> {
    let Some(realm) = workspace::realm() else { return Ok(()) };
    let lock = ANNOUNCING.with(Rc::clone);
    let _held = lock.lock().await;
    events::parallel(&InWorkspace { realm }).await.map_err(|mut errors| errors.swap_remove(0))
}

impl provide::agent_workspaces::Guest for Agents {
    async fn create(options: AgentOptions, folder: String) -> Result<String> {
        if folder.is_empty() {
            fail!("the workspace is empty. Name a folder, or leave it out");
        }
        within_any(open(folder).await?, create(options, true)).await?
    }
}

//! The `read`, `write` and `edit` tools. A file can be changed only by a conversation that has read
//! it as it now is, so nobody's work is overwritten unseen.

mod change;
mod document;
mod read;

use std::collections::BTreeMap;

use cordis_sdk::{
    NoConfig, Offer, Result, events,
    harness::{ApprovalPreview, PerConversation, Preview},
    tool,
};

use self::change::{Edit, Write};

cordis_sdk::plugin!(apply, {
    "description": "Lets the model read, write and edit files",
    // While this plugin is down there is no change to show.
    "skippable": true,
    "grants": { "use": ["cordis:harness/files"], "guard": ["approval/preview"], "listen": ["session/closed"] },
    "limits": { "memory": "1GiB", "message": "128MiB", "cpu": "1m", "calls": 4096 },
});

/// The stamp that each file had when it was last read or written.
type Seen = PerConversation<BTreeMap<String, String>>;

async fn apply(_: NoConfig) -> Result<()> {
    let seen = Seen::new()?;
    let [previews, reads, writes, edits] = [(); 4].map(|()| seen.clone());
    events::answer(async move |ApprovalPreview { call }| {
        let plan = match call.name.as_str() {
            "write" => serde_json::from_value::<Write>(call.arguments)?.plan(&previews).await,
            "edit" => serde_json::from_value::<Edit>(call.arguments)?.plan(&previews).await,
            _ => return Ok(None),
        };
        let failure = |error: cordis_sdk::Error| Preview::Failure { error: error.message().into() };
        Ok(Some(plan.map_or_else(failure, |plan| Preview::Change(plan.change()))))
    })?;
    let read = async move |arguments| read::read(arguments, &reads).await;
    Offer::SAFE.tool("read", "Read a text file, with line numbers.", read).await?;
    let write = async move |write: Write| write.plan(&writes).await?.commit(&writes).await;
    tool("write", "Create a file, or replace one that you have read.", write).await?;
    let edit = async move |edit: Edit| edit.plan(&edits).await?.commit(&edits).await;
    tool("edit", "Replace text that occurs once in a file that you have read.", edit).await?;
    Ok(())
}

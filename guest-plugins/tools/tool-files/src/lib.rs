//! The `read`, `write` and `edit` tools. A file can be changed only by a conversation that has read
//! it as it now is, so nobody's work is overwritten unseen.

mod change;
mod document;
mod load;
mod nearest;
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
    "optional": [IMAGES],
    "ifGranted": [IMAGES],
    "extensions": { FILE_BYTES: "cordis:harness/files" },
    "grants": { "use": ["cordis:harness/files", IMAGES], "guard": ["approval/preview"], "listen": ["session/closed"] },
    "limits": { "memory": "1GiB", "message": "128MiB", "cpu": "1m", "calls": 4096 },
});

const FILE_BYTES: &str = "cordis:harness/file-bytes";
const IMAGES: &str = "cordis:harness/images";
/// The largest file that can be changed, or read in a legacy encoding.
const MAX_FILE_BYTES: u32 = 16 << 20;

const READ: &str = "Read a text file, or view a PNG, JPEG, GIF or WebP image. Each line comes as its number, a tab \
    and its text, up to 2000 lines or 36 KB at a time. The result says where to read on.";
const WRITE: &str = "Create a file and its folders, or replace all of a file that you have read since it last \
    changed. Prefer `edit` for part of a file. Line ends and encoding are kept.";
const EDIT: &str = "Replace exact text in a file (up to 16 MiB) that you have read since it last changed; your own \
    edits need no new read. Give old_string and new_string, or `edits` for several changes. Line ends and \
    encoding are kept.";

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
    let read = async move |arguments, attachments| read::read(arguments, attachments, &reads).await;
    Offer::SAFE.tool_with_attachments("read", READ, read).await?;
    let write = async move |write: Write| write.plan(&writes).await?.commit(&writes).await;
    tool("write", WRITE, write).await?;
    let edit = async move |edit: Edit| edit.plan(&edits).await?.commit(&edits).await;
    tool("edit", EDIT, edit).await?;
    Ok(())
}

//! Lets the model extend itself with scripts. Each script runs as a child of this plugin, is bound
//! to one conversation, and has only the grants that the user has approved.

mod mounts;
mod stored;

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use cordis_sdk::{
    Error, NoConfig, Offer, Result, events,
    harness::{self, PreStep, SessionClosed, UserMessage},
    provide, spawn, tool,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use self::{mounts::Mounts, stored::Script};

cordis_sdk::plugin!(apply, {
    "description": "Lets the model mount scripts of its own",
    "skippable": true,
    "grants": {
        "mount": true,
        "provide": ["cordis:harness/scripts"],
        "use": ["cordis:harness/sessions", "cordis:harness/tools"],
        "guard": ["agent/pre-step"],
        "listen": ["session/closed"],
    },
    "limits": { "calls": 4096, "children": 4096, "effects": 8192 },
});
provide!(scripts, Scripts);

const MOUNT: &str = "Give yourself new tools, from a sandboxed JavaScript module.\n\
    They are offered from your next step, in this conversation. The module can import nothing, has no \
    Node.js APIs, and has no files or network without grants. A call may use 5 s of CPU and 60 s in \
    all. You can have 16 plugins.";
const UNMOUNT: &str = "Remove a plugin that you have mounted, and all of its tools.";
const LIST: &str = "List the plugins that you have mounted in this conversation, with their tools.";

thread_local! {
    static MOUNTS: RefCell<BTreeMap<String, Rc<Mounts>>> = RefCell::default();
}

#[derive(Deserialize, JsonSchema)]
struct Mount {
    /// 1 to 40 letters, digits, _ or -. It replaces a plugin of yours with this name.
    name: String,
    /// export function apply(ctx) { ctx.tools.register({ name, description, parameters: JSON_SCHEMA, async execute(args) { return text } }) }
    source: String,
    /// Default none. The user must approve them on the terminal: fs: [{path, access: "read" or "write"}] for ctx.fs.readFile, writeFile and readdir, or http: [{url}] for fetch.
    grants: Option<Map<String, Value>>,
}

#[derive(Deserialize, JsonSchema)]
struct Unmount {
    /// The name that you gave to plugin_mount.
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct List {}

async fn apply(_: NoConfig) -> Result<()> {
    events::intercept(async |mut step: PreStep, next| {
        // Restore scripts only in a top-level conversation. A forked subagent has a copy of its
        // parent's notes, but it can already see the parent's mounted scripts.
        if step.step == 1
            && harness::lineage().len() == 1
            && !MOUNTS.with_borrow(|all| all.contains_key(&step.session))
        {
            let failures = own()?.restore().await?;
            step.messages
                .extend(failures.into_iter().map(|failure| UserMessage::by("plugins", failure)));
        }
        next.run(&step).await
    })?;
    events::on(async |SessionClosed { session }| {
        if let Some(mounts) = MOUNTS.with_borrow_mut(|all| all.remove(&session)) {
            // A script that is slow to stop must not hold up the closing of other conversations.
            spawn(async move { mounts.close().await });
        }
        Ok(())
    })?;
    let mount = async |Mount { name, source, grants }| {
        own()?.mount(name, Script { source, grants: grants.unwrap_or_default() }).await
    };
    tool("plugin_mount", MOUNT, mount).await?;
    let unmount = async |Unmount { name }| own()?.unmount(&name).await;
    tool("plugin_unmount", UNMOUNT, unmount).await?;
    Offer::SAFE.tool("plugin_list", LIST, async |List {}| Ok(own()?.list())).await?;
    Ok(())
}

/// Returns the mounted scripts of the calling conversation.
fn own() -> Result<Rc<Mounts>> {
    let session = harness::conversation();
    let session = session.ok_or_else(|| {
        Error::failed("this works only in a conversation. To try a script, use --plugin FILE")
    })?;
    Ok(MOUNTS.with_borrow_mut(|all| {
        all.entry(session.clone()).or_insert_with(|| Mounts::new(session).into()).clone()
    }))
}

struct Scripts;

impl provide::scripts::Guest for Scripts {
    async fn find(session: Option<String>, name: String) -> Result<String> {
        Ok(serde_json::to_string(&stored::find(session, &name).await?)?)
    }
}

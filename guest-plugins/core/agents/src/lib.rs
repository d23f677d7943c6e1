//! The registry of live conversations. It queues their turns, runs each turn in the realm of the
//! conversation's preset, and adds inbox messages to each step. The agent loop itself knows nothing
//! about queues, presets or inboxes.

mod agent;
mod live;
mod workspaces;

use cordis_sdk::{
    Result, context,
    events::{Listen, priority},
    fail,
    harness::{
        self, AgentOptions, Block, GoOn, Image, PRESET_NOTE, PRESET_REALM, PreStep, TurnEnd,
        TurnStopping, UserMessage, agent_loop, note, sessions, set_note,
    },
    lifecycle, provide, within, within_any, workspace,
};
use schemars::JsonSchema;
use serde::Deserialize;

use self::live::{find, find_or_add};

cordis_sdk::plugin!(apply, {
    "description": "The live conversations and their inboxes",
    "skippable": true,
    "extensions": { "cordis:harness/agent-workspaces": "cordis:harness/agents", "cordis:harness/agent-images": "cordis:harness/agents" },
    "grants": {
        "provide": ["cordis:harness/agents"],
        "use": ["cordis:harness/agent-loop", "cordis:harness/sessions"],
        "guard": ["agent/pre-step", "agent/turn-stopping"],
        "dispatch": ["agent/workspace"],
        "workspaces": ["$workspace", "$config.workspaces"],
    },
    "limits": { "memory": "1GiB", "message": "128MiB", "time": "24h", "calls": 16384 },
});
provide!(agents, Agents);
provide!(agent_images, Agents);
provide!(agent_workspaces, Agents);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// More folders in or below which a conversation may have its workspace. The program's own
    /// workspace is always one.
    #[serde(default)]
    #[expect(dead_code, reason = "the host reads it, as part of the grants")]
    workspaces: Vec<String>,
}

async fn apply(_: Config) -> Result<()> {
    // Listen first, so that policies also see the messages that are added from the inbox.
    let first = Listen { priority: priority::FIRST, ..Listen::default() };
    first.clone().intercept(async |mut step: PreStep, next| {
        workspaces::announce().await?;
        let Some(agent) = find(&step.session) else { return next.run(&step).await };
        if let Some(own) = step.messages.first_mut() {
            own.content.0.extend(agent.images.take().into_iter().map(Block::Image));
        }
        let claimed = agent.claim().await?;
        // In the first step, messages left from earlier go before the turn's own text. In later
        // steps, inbox messages go last.
        let at = if step.step == 1 { 0 } else { step.messages.len() };
        step.messages.splice(at..at, claimed.clone());
        let settled = next.run(&step).await;
        if settled.is_err() && !claimed.is_empty() {
            agent.inject(claimed).await?;
        }
        settled
    })?;
    first.answer(async |TurnStopping { session, .. }| match find(&session) {
        Some(agent) => Ok(agent.is_steered().await?.then(GoOn::default)),
        None => Ok(None),
    })?;
    Ok(())
}

fn presets() -> Vec<String> {
    let name = |realm: String| realm.strip_prefix(PRESET_REALM).map(str::to_owned);
    lifecycle::bound_realms().into_iter().filter_map(name).collect()
}

/// Returns the realm of `preset`, or fails if no entry is in that realm. A preset may include
/// policies, so a conversation must not run when its preset is missing.
fn realm_of(preset: &str) -> Result<String> {
    let known = presets();
    if !known.iter().any(|name| name == preset) {
        let others = if known.is_empty() { "none".into() } else { known.join(", ") };
        fail!("no entry has `realm: {PRESET_REALM}{preset}`. The presets are: {others}");
    }
    Ok(format!("{PRESET_REALM}{preset}"))
}

/// Starts a conversation. With `has_workspace`, it keeps the workspace of the call being served.
async fn create(
    AgentOptions { preset, parent, fork }: AgentOptions,
    has_workspace: bool,
) -> Result<String> {
    preset.as_deref().map(realm_of).transpose()?;
    let session = match fork {
        Some(from) => sessions::fork(from, None, parent).await?.session,
        None => sessions::create(parent).await?,
    };
    if has_workspace {
        workspaces::assign(&session).await?;
    }
    if let Some(preset) = preset {
        set_note(&session, PRESET_NOTE, &preset).await?;
    }
    find_or_add(&session).open().await.map(|()| session)
}

async fn run(session: String, text: String, images: Vec<Image>) -> Result<TurnEnd> {
    let agent = find_or_add(&session);
    let Some(_turn) = agent.wait_for_turn(&text, images, context::is_cancelled).await? else {
        return Ok(TurnEnd::Cancelled);
    };
    within(&session.clone(), async move {
        find_or_add(&session).open().await?;
        let preset: Option<String> = note(&session, PRESET_NOTE).await?;
        let preset = preset.as_deref().map(realm_of).transpose()?;
        let workspace = workspaces::realm_of(&session).await?;
        within_any(workspace, within_any(preset, agent_loop::run(session, text))).await??
    })
    .await?
}

struct Agents;

impl provide::agent_images::Guest for Agents {
    async fn run(session: String, text: String, images: Vec<String>) -> Result<TurnEnd> {
        let images =
            images.iter().map(|json| serde_json::from_str(json)).collect::<Result<_, _>>()?;
        run(session, text, images).await
    }
}

impl provide::agents::Guest for Agents {
    async fn create(options: AgentOptions) -> Result<String> {
        create(options, workspace::realm().is_some()).await
    }

    async fn open(session: String) -> Result<()> {
        find_or_add(&session).open().await
    }

    async fn close(session: String) -> Result<()> {
        find_or_add(&session).close().await
    }

    async fn list() -> Result<Vec<harness::Agent>> {
        let describe = |agent: &live::Handle| harness::Agent {
            session: agent.session.clone(),
            running: agent.is_running(),
        };
        Ok(live::all().iter().map(describe).collect())
    }

    async fn presets() -> Result<Vec<String>> {
        Ok(presets())
    }

    async fn run(session: String, text: String) -> Result<TurnEnd> {
        run(session, text, Vec::new()).await
    }

    async fn steer(session: String, text: String) -> Result<bool> {
        match find(&session) {
            Some(agent) => agent.steer(UserMessage::user(text)).await,
            None => Ok(false),
        }
    }

    async fn inject(session: String, source: String, text: String) -> Result<()> {
        find_or_add(&session).inject(vec![UserMessage::by(&source, text)]).await
    }

    async fn cancel(session: String) -> Result<()> {
        context::cancel(&session);
        match find(&session) {
            Some(agent) => agent.forget_queue().await,
            None => Ok(()),
        }
    }
}

//! The registry of live conversations. It queues their turns, runs each in its preset's realm, and
//! feeds their inboxes to the loop, which knows none of this.

mod agent;

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use cordis_sdk::{
    NoConfig, Result, context,
    events::Listen,
    fail,
    harness::{
        self, AgentOptions, GoOn, PRESET_NOTE, PRESET_REALM, PreStep, Said, TurnEnd, TurnStopping,
        agent_loop, note, sessions, set_note,
    },
    lifecycle, provide, within,
};

use self::agent::Agent;

cordis_sdk::plugin!(apply, {
    "description": "The live conversations and their inboxes",
    "skippable": true,
    "grants": {
        "provide": ["cordis:harness/agents"],
        "use": ["cordis:harness/agent-loop", "cordis:harness/sessions"],
        "guard": ["agent/pre-step", "agent/turn-stopping"],
    },
    "limits": { "memory": "1GiB", "message": "128MiB", "time": "24h", "calls": 16384 },
});
provide!(agents, Agents);

thread_local! {
    static LIVE: RefCell<BTreeMap<String, Rc<Agent>>> = RefCell::default();
}

async fn apply(_: NoConfig) -> Result<()> {
    // First, so that policies see what the inbox adds.
    let first = Listen { priority: i32::MAX, ..Listen::default() };
    first.clone().intercept(async |mut step: PreStep, next| {
        if let Some(agent) = find(&step.session) {
            let mut waiting = agent.claim().await?;
            // What was left from before comes first, and the turn's own text last.
            if step.step == 1 {
                std::mem::swap(&mut waiting, &mut step.messages);
            }
            step.messages.extend(waiting);
        }
        next.run(&step).await
    })?;
    first.answer(async |TurnStopping { session, .. }| match find(&session) {
        Some(agent) => Ok(agent.is_steered().await?.then(GoOn::default)),
        None => Ok(None),
    })?;
    Ok(())
}

fn find(session: &str) -> Option<Rc<Agent>> {
    LIVE.with_borrow(|live| live.get(session).cloned())
}

fn admit(session: &str) -> Rc<Agent> {
    let new = || Rc::new(Agent::new(session));
    LIVE.with_borrow_mut(|live| live.entry(session.into()).or_insert_with(new).clone())
}

/// Makes a conversation live. One that cannot be opened does not stay in the registry.
async fn open(session: &str) -> Result<Rc<Agent>> {
    let opened = sessions::open(session.into()).await;
    opened.inspect_err(|_| drop(LIVE.with_borrow_mut(|live| live.remove(session))))?;
    Ok(admit(session))
}

fn presets() -> Vec<String> {
    let name = |realm: String| realm.strip_prefix(PRESET_REALM).map(str::to_owned);
    lifecycle::bound_realms().into_iter().filter_map(name).collect()
}

/// A preset may hold policies, so a conversation does not run without its own.
fn realm_of(preset: &str) -> Result<String> {
    let known = presets();
    if !known.iter().any(|name| name == preset) {
        let others = if known.is_empty() { "none".into() } else { known.join(", ") };
        fail!("no entry has `realm: {PRESET_REALM}{preset}`. The presets are: {others}");
    }
    Ok(format!("{PRESET_REALM}{preset}"))
}

struct Agents;

impl provide::agents::Guest for Agents {
    async fn create(AgentOptions { preset, parent, fork }: AgentOptions) -> Result<String> {
        preset.as_deref().map(realm_of).transpose()?;
        let session = match fork {
            Some(from) => sessions::fork(from, None, parent).await?.session,
            None => sessions::create(parent).await?,
        };
        if let Some(preset) = preset {
            set_note(&session, PRESET_NOTE, &preset).await?;
        }
        admit(&session);
        Ok(session)
    }

    async fn open(session: String) -> Result<()> {
        open(&session).await.map(drop)
    }

    async fn close(session: String) -> Result<()> {
        let _place = admit(&session).queue().await;
        LIVE.with_borrow_mut(|live| live.remove(&session));
        sessions::close(session).await
    }

    async fn list() -> Result<Vec<harness::Agent>> {
        let describe = |(session, agent): (&String, &Rc<Agent>)| harness::Agent {
            session: session.clone(),
            running: agent.is_running(),
        };
        Ok(LIVE.with_borrow(|live| live.iter().map(describe).collect()))
    }

    async fn presets() -> Result<Vec<String>> {
        Ok(presets())
    }

    async fn run(session: String, text: String) -> Result<TurnEnd> {
        let _place = admit(&session).queue().await;
        if context::is_cancelled() {
            return Ok(TurnEnd::Cancelled);
        }
        within(&session.clone(), async move {
            open(&session).await?;
            let preset: Option<String> = note(&session, PRESET_NOTE).await?;
            match preset {
                Some(preset) => within(&realm_of(&preset)?, agent_loop::run(session, text)).await?,
                None => agent_loop::run(session, text).await,
            }
        })
        .await?
    }

    async fn steer(session: String, text: String) -> Result<bool> {
        match find(&session) {
            Some(agent) => agent.steer(Said::user(text)).await,
            None => Ok(false),
        }
    }

    async fn inject(session: String, source: String, text: String) -> Result<()> {
        open(&session).await?.inject(Said::by(&source, text)).await
    }

    async fn cancel(session: String) -> Result<()> {
        context::cancel(&session);
        Ok(())
    }
}

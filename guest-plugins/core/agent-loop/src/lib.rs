//! The turn: ask the model, run the tools that it calls, and ask again until it answers.

mod calls;
mod offer;
mod request;
mod stream;

use std::{cell::Cell, mem, pin::pin};

use cordis_sdk::{
    Error, Result, context, events,
    harness::{
        PreStep, StepEnded, StepStarted, TurnEnd, TurnStopping, UserMessage, append, sessions,
    },
    on_config, provide, scope, within,
};
use futures::future::{Either, select};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

cordis_sdk::plugin!(apply, {
    "description": "Runs a conversation's turns",
    "extensions": { SESSION_DELTAS: "cordis:harness/sessions", LLM_DELTAS: "cordis:harness/llm" },
    "grants": {
        "provide": ["cordis:harness/agent-loop"],
        "use": ["cordis:harness/sessions", "cordis:harness/prompt", "cordis:harness/llm", "cordis:harness/tools"],
        "dispatch": ["agent/*"],
    },
    "limits": { "memory": "1GiB", "message": "128MiB", "cpu": "1m", "time": "24h", "calls": 16384, "effects": 4096 },
});
provide!(agent_loop, Loop);

const SESSION_DELTAS: &str = "cordis:harness/session-deltas";
const LLM_DELTAS: &str = "cordis:harness/llm-deltas";
/// How long a cancelled turn waits for its tools and its model to stop before it abandons them.
const GRACE_MS: u32 = 40;

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// How many times one turn may ask the model, not counting retries.
    #[schemars(range(min = 1, max = u32::MAX))]
    max_steps: u32,
    /// How many safe tools may run at once.
    #[schemars(range(min = 1, max = 1000))]
    max_parallel: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { max_steps: 100, max_parallel: 10 }
    }
}

thread_local! {
    static CONFIG: Cell<Config> = Cell::default();
}

async fn apply(config: Config) -> Result<()> {
    CONFIG.set(config);
    on_config(async |config| {
        CONFIG.set(config);
        Ok(())
    })
    .map(drop)
}

struct Loop;

impl provide::agent_loop::Guest for Loop {
    async fn run(session: String, text: String) -> Result<TurnEnd> {
        within(&session.clone(), async move {
            let turn = sessions::begin_turn(&scope(), session.clone()).await?;
            let abandoned = context::cancelled(GRACE_MS);
            let ended = match select(pin!(steps(&session, turn, text)), pin!(abandoned)).await {
                Either::Left((ended, _)) => ended,
                Either::Right((waited, _)) => waited.and(Err(Error::Cancelled)),
            };
            let end = match ended {
                Ok(end) => end,
                Err(_) if context::is_cancelled() => TurnEnd::Cancelled,
                Err(error) => TurnEnd::Failed(error.message().into()),
            };
            sessions::end_turn(session, end.clone()).await?;
            Ok(end)
        })
        .await?
    }
}

/// Runs the steps of one turn. It may return with a step or a tool call still open in the log,
/// because `end-turn` closes those.
async fn steps(session: &str, turn: u32, text: String) -> Result<TurnEnd> {
    let mut messages = vec![UserMessage::user(text)];
    for step in 1..=CONFIG.get().max_steps {
        let (owned, messages_in) = (session.to_owned(), mem::take(&mut messages));
        let entering = PreStep { session: owned, turn, step, messages: messages_in, reject: None };
        let entering = events::waterfall(entering).await?;
        if let Some(reason) = entering.reject {
            return Ok(TurnEnd::Rejected(reason));
        }
        append(session, &StepStarted { turn, step }).await?;
        for message in &entering.messages {
            append(session, message).await?;
        }
        let (reply, tools) = request::ask(session, turn).await?;
        append(session, &reply).await?;
        let calls: Vec<_> = reply.content.tool_calls().collect();
        calls::run(session, &calls, &tools).await?;
        append(session, &StepEnded { turn, step }).await?;
        if calls.is_empty() {
            let stopping =
                TurnStopping { session: session.into(), turn, answer: reply.content.text() };
            match events::serial(&stopping).await? {
                Some(go_on) => messages = go_on.messages,
                None => return Ok(TurnEnd::Completed(stopping.answer)),
            }
        }
        go_on()?;
    }
    Ok(TurnEnd::MaxSteps)
}

fn go_on() -> Result<()> {
    if context::is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
}

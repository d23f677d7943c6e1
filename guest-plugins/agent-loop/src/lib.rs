//! The turn: ask the model, run the tools that it calls, and ask again until it answers.

mod stream;

use std::cell::Cell;

use cordis_sdk::{
    Error, Result, context, events,
    harness::{
        AgentRequest, Header, Invocation, Outcome, Said, Tool, ToolCall, ToolResult, ToolSchema,
        TurnEnd, llm, prompt, record, sessions, tools,
    },
    json, lifecycle, provide, scope, within,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;

cordis_sdk::plugin!(apply, {
    "description": "Runs a conversation's turns",
    "grants": {
        "provide": ["cordis:harness/agent-loop"],
        "use": ["cordis:harness/sessions", "cordis:harness/prompt", "cordis:harness/llm", "cordis:harness/tools"],
        "dispatch": ["agent/request"],
    },
    "limits": { "memory": "1GiB", "message": "128MiB", "cpu": "1m", "time": "24h", "calls": 4096, "effects": 4096 },
});
provide!(agent_loop, Loop);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// How many times one turn may ask the model.
    #[serde(default = "a_hundred")]
    #[schemars(range(min = 1, max = u32::MAX))]
    max_steps: u32,
}

fn a_hundred() -> u32 {
    100
}

thread_local! {
    static MAX_STEPS: Cell<u32> = const { Cell::new(0) };
}

async fn apply(config: Config) -> Result<()> {
    MAX_STEPS.set(config.max_steps);
    Ok(())
}

struct Loop;

impl provide::agent_loop::Guest for Loop {
    async fn run(session: String, text: String) -> Result<TurnEnd> {
        within(&session.clone(), async move {
            let turn = sessions::begin_turn(&scope(), session.clone()).await?;
            let end = match steps(&session, turn, text).await {
                Ok(end) => end,
                Err(Error::Cancelled) => TurnEnd::Cancelled,
                Err(error) => TurnEnd::Failed(error.message().into()),
            };
            sessions::end_turn(session, end.clone()).await?;
            Ok(end)
        })
        .await?
    }
}

/// Whatever this leaves open, `end-turn` closes.
async fn steps(session: &str, turn: u32, text: String) -> Result<TurnEnd> {
    let mut said = Some(Said { content: text });
    for step in 1..=MAX_STEPS.get() {
        let place = json!({ "turn": turn, "step": step });
        record(session, "step/start", &place).await?;
        if let Some(said) = said.take() {
            record(session, "user/message", &said).await?;
        }
        record(session, "request/header", &header(session).await?).await?;
        commit(session).await?;
        // The request is read back from the log, so nothing can be in it that is not on record.
        let reply = stream::chat(session, sessions::request(session.into()).await?).await?;
        record(session, "assistant/message", &reply).await?;
        if reply.tool_calls.is_empty() {
            return Ok(TurnEnd::Completed(reply.content));
        }
        for call in reply.tool_calls {
            call_tool(session, call).await?;
        }
        record(session, "step/end", &place).await?;
    }
    Ok(TurnEnd::MaxSteps)
}

async fn header(session: &str) -> Result<Header> {
    // Tools and sections may still be arriving.
    lifecycle::settled().await;
    let schema = |Tool { name, description, parameters }| {
        Ok(ToolSchema { name, description, parameters: RawValue::from_string(parameters)? })
    };
    let tools = tools::schemas().await?.into_iter().map(schema).collect::<Result<_>>()?;
    let header = Header { model: llm::model().await?, system: prompt::render().await?, tools };
    Ok(events::waterfall(&AgentRequest { session: session.into(), header }).await?.header)
}

async fn call_tool(session: &str, call: Invocation) -> Result<()> {
    record(session, "tool/call", &call).await?;
    commit(session).await?;
    let Invocation { id, name, arguments } = call;
    let ToolResult { content, is_error } =
        tools::execute(ToolCall { id: id.clone(), name: name.clone(), arguments }).await?;
    record(session, "tool/result", &Outcome { id, name, content, is_error }).await?;
    go_on()
}

/// Nothing happens in the world before it is on disk.
async fn commit(session: &str) -> Result<()> {
    sessions::sync(session.into()).await?;
    go_on()
}

fn go_on() -> Result<()> {
    if context::is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
}

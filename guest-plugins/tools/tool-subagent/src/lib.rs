//! The `subagent` tool. A subagent's turn runs inside its parent's realms, so it has the parent's
//! tools and policies, its approvals go to the same user, and it is cancelled with the parent.

use cordis_sdk::{
    Offer, Result, fail,
    harness::{self, AgentOptions, TurnEnd, agents},
};
use schemars::JsonSchema;
use serde::Deserialize;

cordis_sdk::plugin!(apply, {
    "description": "Lets the model hand a task to another conversation",
    "grants": { "use": ["cordis:harness/agents"] },
    "limits": { "message": "128MiB", "calls": 4096 },
});

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// How deep subagents may nest.
    #[serde(default = "two")]
    #[schemars(range(min = 1, max = 5))]
    max_depth: usize,
    /// A preset that subagents get, on top of all that their parent has.
    preset: Option<String>,
}

fn two() -> usize {
    2
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The task, with all that the agent must know and what its answer should hold.
    #[schemars(length(min = 1))]
    prompt: String,
    /// Let it see this conversation so far. By default it sees only the prompt.
    fork: Option<bool>,
}

async fn apply(config: Config) -> Result<()> {
    let description = format!(
        "Give a task to another agent, and wait for its final answer.\n\
         Use it for self-contained work whose details you do not need, such as a wide search. It \
         works in the same files with your tools, and cannot be asked a follow-up. Several calls in \
         one reply run at once, so do not let them edit the same files. Subagents can nest {} deep.",
        config.max_depth
    );
    let body = async move |arguments| delegate(&config, arguments).await;
    Offer::SAFE.tool("subagent", &description, body).await?;
    Ok(())
}

async fn delegate(config: &Config, Arguments { prompt, fork }: Arguments) -> Result<String> {
    if harness::lineage().len() > config.max_depth {
        fail!(
            "subagents may nest only {} deep (maxDepth). Do this task yourself",
            config.max_depth
        );
    }
    let parent = harness::conversation();
    let fork = parent.clone().filter(|_| fork == Some(true));
    let session =
        agents::create(AgentOptions { preset: config.preset.clone(), parent, fork }).await?;
    let end = agents::run(session.clone(), prompt).await;
    agents::close(session.clone()).await?;
    match end? {
        TurnEnd::Completed(answer) => Ok(answer),
        TurnEnd::Cancelled => Err(cordis_sdk::Error::Cancelled),
        TurnEnd::MaxSteps => fail!("the subagent {session} reached its step limit with no answer"),
        TurnEnd::Rejected(why) | TurnEnd::Failed(why) => {
            fail!("the subagent {session} stopped: {why}")
        }
    }
}

//! The `ask_user` tool. It raises an event, and whichever front end is running asks the user.

use cordis_sdk::{
    Error, NoConfig, Result, events,
    harness::{self, Question},
    tool,
};
use schemars::JsonSchema;
use serde::Deserialize;

cordis_sdk::plugin!(apply, {
    "description": "Lets the model ask the user a question",
    "grants": { "dispatch": ["user/question"] },
    "limits": { "calls": 4096 },
});

const DESCRIPTION: &str = "Ask the user a question, and wait for the answer.\n\
    Use it for a decision or a fact that only the user has, and not to get a call approved. It fails \
    if nobody is there to answer.";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// One question that can be understood by itself.
    #[schemars(length(min = 1))]
    question: String,
    /// Answers to suggest. The user may give another. Default none.
    options: Option<Vec<String>>,
}

async fn apply(_: NoConfig) -> Result<()> {
    tool("ask_user", DESCRIPTION, ask).await.map(drop)
}

async fn ask(Arguments { question, options }: Arguments) -> Result<String> {
    let question =
        Question { session: harness::root(), question, options: options.unwrap_or_default() };
    let answer = events::serial(&question).await?;
    answer.ok_or_else(|| {
        Error::failed("nobody answered. Decide for yourself, and say what you assumed")
    })
}

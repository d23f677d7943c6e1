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

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    #[schemars(length(min = 1))]
    question: String,
    options: Option<Vec<String>>,
}

async fn apply(_: NoConfig) -> Result<()> {
    tool("ask_user", "Ask the user a question, and wait for the answer.", ask).await.map(drop)
}

async fn ask(Arguments { question, options }: Arguments) -> Result<String> {
    let question =
        Question { session: harness::root(), question, options: options.unwrap_or_default() };
    let answer = events::serial(&question).await?;
    answer.ok_or_else(|| {
        Error::failed("nobody answered. Decide for yourself, and say what you assumed")
    })
}

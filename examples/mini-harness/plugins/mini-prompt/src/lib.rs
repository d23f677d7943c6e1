//! Adds the tools, and how to answer, to whatever the rest of `prompt/build` comes to.

use cordis_sdk::{NoConfig, Result, events};
use mini_bindings::{BuildPrompt, tools};

cordis_sdk::plugin!(apply, { "description": "Tells the model its tools", "grants": { "guard": ["prompt/build"] } });

const RULES: &str = r#"Reply with one line of JSON and nothing else.
To call a tool: {"tool": "NAME", "args": {…}}
When you are done: {"answer": "TEXT FOR THE USER"}"#;

async fn apply(_: NoConfig) -> Result<()> {
    events::intercept(async |build: BuildPrompt, next| {
        let BuildPrompt { prompt } = next.run(&build).await?;
        Ok(BuildPrompt {
            prompt: format!("{prompt}\n\nYour tools:\n{}\n\n{RULES}", tools::describe().await?),
        })
    })?;
    Ok(())
}

//! The system prompt, put together from sections that each belong to the plugin that added them.

use cordis_sdk::{Effect, Registry, Result, Scope, provide, provide::prompt::Guest, scope};
use schemars::JsonSchema;
use serde::Deserialize;

cordis_sdk::plugin!(apply, {
    "description": "The system prompt, as ordered sections",
    "grants": { "provide": ["cordis:harness/prompt"] },
});
provide!(prompt, Prompt);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// Who the model is told that it is. This is the section with order 0.
    #[serde(default)]
    persona: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Section {
    order: i32,
    name: String,
    text: String,
}

thread_local! {
    static SECTIONS: Registry<Section> = Registry::default();
}

async fn apply(config: Config) -> Result<()> {
    Prompt::section(&scope(), "persona".into(), 0, config.persona, None).await?;
    Ok(())
}

struct Prompt;

impl Guest for Prompt {
    async fn section(
        owner: &Scope,
        name: String,
        order: i32,
        text: String,
        realm: Option<String>,
    ) -> Result<Effect> {
        SECTIONS.with(|sections| {
            sections.add(
                owner,
                &format!("prompt section {name}"),
                realm,
                Section { order, name, text },
            )
        })
    }

    async fn render() -> Result<String> {
        let mut sections = SECTIONS.with(Registry::items);
        sections.sort();
        let texts =
            sections.iter().map(|section| section.text.trim()).filter(|text| !text.is_empty());
        Ok(texts.collect::<Vec<_>>().join("\n\n"))
    }
}

//! The system prompt, put together from sections that each belong to the plugin that added them.

use std::cell::RefCell;

use cordis_sdk::{Effect, Registry, Result, Scope, on_config, provide, provide::prompt::Guest};
use schemars::JsonSchema;
use serde::Deserialize;

cordis_sdk::plugin!(apply, {
    "description": "The system prompt, as ordered sections",
    "grants": { "provide": ["cordis:harness/prompt"] },
    "limits": { "calls": 4096 },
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
    static PERSONA: RefCell<String> = RefCell::default();
}

async fn apply(config: Config) -> Result<()> {
    PERSONA.set(config.persona);
    // Apply config changes without restarting, since a restart would wait for every running turn.
    on_config(async |config: Config| {
        PERSONA.set(config.persona);
        Ok(())
    })
    .map(drop)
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
        let text = PERSONA.with_borrow(String::clone);
        sections.push(Section { order: 0, name: "persona".into(), text }.into());
        sections.sort();
        let texts =
            sections.iter().map(|section| section.text.trim()).filter(|text| !text.is_empty());
        Ok(texts.collect::<Vec<_>>().join("\n\n"))
    }
}

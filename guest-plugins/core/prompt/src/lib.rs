//! The system prompt, put together from sections that each belong to the plugin that added them.

use std::{cell::RefCell, rc::Rc};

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
    /// Who the model is told that it is, and how it should work. This is the section with order 0.
    #[serde(default = "default_persona")]
    persona: String,
}

fn default_persona() -> String {
    include_str!("persona.md").into()
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Section {
    order: i32,
    name: String,
    text: String,
    owner: String,
    has_realm: bool,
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
        let label = format!("prompt section {name}");
        let section = Section { order, name, text, owner: owner.id(), has_realm: realm.is_some() };
        SECTIONS.with(|sections| sections.add(owner, &label, realm, section))
    }

    async fn render() -> Result<String> {
        let mut sections = SECTIONS.with(Registry::items);
        let (name, text) = ("persona".into(), PERSONA.with_borrow(String::clone));
        sections
            .push(Section { order: 0, name, text, owner: String::new(), has_realm: false }.into());
        Ok(join(sections))
    }
}

fn join(mut sections: Vec<Rc<Section>>) -> String {
    sections.sort();
    let is_replaced = |section: &Section| {
        let is_same =
            |other: &Section| (&other.owner, &other.name) == (&section.owner, &section.name);
        !section.has_realm && sections.iter().any(|other| other.has_realm && is_same(other))
    };
    let texts =
        sections.iter().filter(|section| !is_replaced(section)).map(|section| section.text.trim());
    texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
}

#[test]
fn a_section_for_a_realm_replaces_only_its_own_owners_section_of_that_name() {
    let section = |owner: &str, has_realm, text: &str| {
        Rc::new(Section {
            order: 1,
            name: "n".into(),
            text: text.into(),
            owner: owner.into(),
            has_realm,
        })
    };
    let sections = vec![
        section("a", false, "usual"),
        section("a", true, "here"),
        section("b", false, "other"),
    ];
    assert_eq!(join(sections), "here\n\nother");
    assert_eq!(join(vec![section("a", false, "usual"), section("a", true, "")]), "");
}

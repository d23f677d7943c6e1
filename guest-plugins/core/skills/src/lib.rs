//! Skills are folders that hold a SKILL.md. The prompt lists only what each skill is for. The model
//! loads a skill's instructions with the `skill` tool, so unused instructions cost no tokens.

mod discovery;
mod front_matter;
mod listing;
mod skill;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use cordis_sdk::{
    Offer, Result, events, fail,
    harness::{self, PreStep, UserMessage, in_each_workspace, prompt},
    scope, workspace,
};
use guidance::{Loaded, is_shown, places::is_in_workspace};
use schemars::JsonSchema;
use serde::Deserialize;

use self::{discovery::Skills, skill::Skill};

cordis_sdk::plugin!(apply, {
    "description": "Offers the project's and the user's skills",
    "skippable": true,
    "grants": {
        "use": ["cordis:harness/files", "cordis:harness/prompt", "cordis:harness/sessions"],
        "guard": ["agent/pre-step", "compaction/keep"],
        "listen": ["agent/workspace"],
        "fs": [
            { "path": "$home/skills", "optional": true, "followLinks": true, "hideSecrets": true },
            { "path": "$config.userFolders", "optional": true, "followLinks": true, "hideSecrets": true },
            { "path": "$workspace", "repository": true, "hideSecrets": true },
        ],
    },
    "limits": { "memory": "1GiB", "message": "128MiB", "calls": 4096, "effects": 4096 },
});

const LOAD_TOOL: &str = "skill";
const FILE_TOOL: &str = "skill_file";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// The folders that hold skills, in the workspace and in each folder above it in its
    /// repository. Of two skills with one name, the first is used.
    #[serde(default = "the_usual_places")]
    folders: Vec<String>,
    /// The folders that hold the user's skills for all projects, besides `skills` in `CORDIS_HOME`.
    #[serde(default = "the_users_usual_places")]
    #[expect(dead_code, reason = "the host turns it into grants")]
    user_folders: Vec<String>,
    /// The most characters that all descriptions together take in the prompt.
    #[serde(default = "about_eight_thousand_tokens")]
    max_list_chars: usize,
}

fn about_eight_thousand_tokens() -> usize {
    32_000
}

fn the_usual_places() -> Vec<String> {
    [".agents/skills", ".claude/skills", "skills"].map(String::from).into()
}

fn the_users_usual_places() -> Vec<String> {
    ["~/.agents/skills", "~/.claude/skills"].map(String::from).into()
}

#[derive(Deserialize, JsonSchema)]
struct LoadArguments {
    /// The skill's name, as the system prompt lists it.
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct FileArguments {
    /// The skill's name.
    name: String,
    /// The file, relative to the skill's folder.
    path: String,
}

struct Catalogue {
    /// The skills of each workspace, by its realm.
    found: RefCell<BTreeMap<Option<String>, Rc<Skills>>>,
    /// The tools that the program's workspace has, and that every other therefore has too.
    offered_everywhere: RefCell<BTreeSet<&'static str>>,
    loaded: Loaded,
    max_list_chars: usize,
}

async fn apply(Config { folders, max_list_chars, .. }: Config) -> Result<()> {
    let catalogue = Rc::new(Catalogue {
        found: RefCell::default(),
        offered_everywhere: RefCell::default(),
        loaded: Loaded::keep("skills", Some(LOAD_TOOL))?,
        max_list_chars,
    });
    let own = catalogue.clone();
    events::intercept(async move |mut step: PreStep, next| {
        // A subagent's messages are written by a model, which must not pass for the user.
        if harness::lineage().len() == 1 {
            own.add_requested(&mut step).await?;
        }
        next.pass(step).await
    })?;
    in_each_workspace(async move |realm| {
        catalogue.offer(discovery::find(&folders).await, realm).await
    })
    .await
}

impl Catalogue {
    /// Lists `skills` in the prompt of the workspace that has this `realm`, and offers the tools there.
    async fn offer(self: &Rc<Self>, skills: Skills, realm: Option<String>) -> Result<()> {
        let list = listing::list(&skills, self.max_list_chars);
        let is_any_outside = skills.values().any(|skill| !is_in_workspace(&skill.folder));
        self.found.borrow_mut().insert(realm.clone(), skills.into());

        if !list.is_empty() {
            let section = format!(
                "When a task fits one of these skills, first load it with the `skill` tool.{list}"
            );
            prompt::section(&scope(), "skills".into(), 300, section, realm.clone()).await?;
        } else if realm.is_some() {
            // An empty section hides the skills of the program's workspace.
            prompt::section(&scope(), "skills".into(), 300, String::new(), realm.clone()).await?;
        }
        let offer = Offer { realm, ..Offer::SAFE };
        if !list.is_empty() && self.claim(LOAD_TOOL, &offer) {
            let own = self.clone();
            let load = async move |LoadArguments { name }| own.load(&name).await;
            offer.clone().tool(LOAD_TOOL, "Load the instructions of a skill.", load).await?;
        }
        if is_any_outside && self.claim(FILE_TOOL, &offer) {
            let own = self.clone();
            let read = async move |FileArguments { name, path }| {
                own.for_model(&name).await?.file(&path).await
            };
            let description =
                "Read a text file of a skill that is outside the workspace, up to 1 MiB.";
            offer.tool(FILE_TOOL, description, read).await?;
        }
        Ok(())
    }

    /// Returns whether `tool` still has to be registered for the realm of `offer`.
    fn claim(&self, tool: &'static str, offer: &Offer) -> bool {
        let mut everywhere = self.offered_everywhere.borrow_mut();
        if offer.realm.is_none() { everywhere.insert(tool) } else { !everywhere.contains(tool) }
    }

    fn here(&self) -> Rc<Skills> {
        self.found.borrow().get(&workspace::realm()).cloned().unwrap_or_default()
    }

    /// Finds a skill that is listed in the prompt, or that the user has loaded in this conversation.
    async fn for_model(&self, name: &str) -> Result<Skill> {
        let loaded = match harness::conversation() {
            Some(session) => self.loaded.names(&session).await?,
            None => Vec::new(),
        };
        let skills = self.here();
        let allowed = skills.values().filter(|own| !own.is_manual || loaded.contains(&own.name));
        let Some(skill) = allowed.clone().find(|skill| skill.name == name) else {
            let names: Vec<&str> = allowed.map(|skill| skill.name.as_str()).collect();
            fail!("there is no skill `{name}`. The skills are: {}", names.join(", "));
        };
        Ok(skill.clone())
    }

    /// The body of the `skill` tool.
    async fn load(&self, name: &str) -> Result<String> {
        let instructions = self.for_model(name).await?.instructions().await?;
        if let Some(session) = harness::conversation() {
            if is_shown(&session, &instructions).await? {
                return Ok(format!("The skill `{name}` is already loaded. Its text is above."));
            }
            self.loaded.add(&session, name, titled(name, &instructions)).await?;
        }
        Ok(instructions)
    }

    /// Adds the skill that a message of the user names by starting with `$NAME` or `/NAME`.
    async fn add_requested(&self, step: &mut PreStep) -> Result<()> {
        let skills = self.here();
        let named = |message: &UserMessage| {
            let text = message.content.text();
            skills.get(text.split_whitespace().next()?.strip_prefix(['$', '/'])?)
        };
        let from_user = step.messages.iter().filter(|message| message.source.is_none());
        let requested: Vec<&Skill> = from_user.filter_map(named).collect();
        for skill in requested {
            let instructions = skill.instructions().await?;
            if !is_shown(&step.session, &instructions).await? {
                let text = titled(&skill.name, &instructions);
                self.loaded.add(&step.session, &skill.name, text.clone()).await?;
                step.messages.push(UserMessage::by("skills", text));
            }
        }
        Ok(())
    }
}

fn titled(name: &str, instructions: &str) -> String {
    format!("The instructions of the skill `{name}`:\n\n{instructions}")
}

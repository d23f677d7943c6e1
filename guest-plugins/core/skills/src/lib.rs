//! Skills are folders that hold a SKILL.md. The prompt lists only what each skill is for. The model
//! loads a skill's instructions with the `skill` tool, so unused instructions cost no tokens.

use std::{cell::RefCell, collections::BTreeMap};

use cordis_sdk::{
    Offer, Result, fail,
    harness::{FileRange, files, in_each_workspace, prompt},
    log, scope, text, workspace,
};
use schemars::JsonSchema;
use serde::Deserialize;
use yaml_rust2::parser::{Event, Parser};

cordis_sdk::plugin!(apply, {
    "description": "Offers the project's skills",
    "grants": { "use": ["cordis:harness/files", "cordis:harness/prompt"], "listen": ["agent/workspace"] },
    "limits": { "message": "64MiB", "calls": 4096, "effects": 4096 },
});

const MAX_BYTES: u32 = 1 << 20;
const MAX_DESCRIPTION: usize = 1024;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The folders in the workspace that hold skills. Of two with one name, the first is used.
    #[serde(default = "the_usual_places")]
    folders: Vec<String>,
}

fn the_usual_places() -> Vec<String> {
    [".agents/skills", ".claude/skills", "skills"].map(String::from).into()
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    name: String,
}

struct Skill {
    name: String,
    description: String,
    folder: String,
    body: String,
}

/// Each skill's description and folder, by its name.
type Skills = BTreeMap<String, (String, String)>;

thread_local! {
    /// The skills of each workspace, by its realm.
    static FOUND: RefCell<BTreeMap<Option<String>, Skills>> = RefCell::default();
}

async fn apply(Config { folders }: Config) -> Result<()> {
    in_each_workspace(async move |realm| offer(find(&folders).await, realm).await).await
}

async fn find(folders: &[String]) -> Skills {
    let mut skills = Skills::new();
    for folder in folders {
        let warn = |error: &cordis_sdk::Error| log!(Warn, "{}", error.message());
        for name in files::list(folder.clone()).await.inspect_err(warn).unwrap_or_default() {
            if let Ok(Some(skill)) = load(&format!("{folder}/{name}")).await.inspect_err(warn) {
                skills.entry(skill.name).or_insert((skill.description, skill.folder));
            }
        }
    }
    skills
}

/// Lists `skills` in the prompt of the workspace that has this `realm`, and offers the tool there.
async fn offer(skills: Skills, realm: Option<String>) -> Result<()> {
    let is_offered_everywhere = FOUND.with_borrow(|found| found.contains_key(&None));
    if skills.is_empty() {
        if is_offered_everywhere {
            // An empty section hides the skills of the program's workspace.
            prompt::section(&scope(), "skills".into(), 300, String::new(), realm).await?;
        }
        return Ok(());
    }
    let list: String =
        skills.iter().map(|(name, (purpose, _))| format!("\n- {name}: {purpose}")).collect();
    let section =
        format!("When a task fits one of these skills, first load it with the `skill` tool.{list}");
    prompt::section(&scope(), "skills".into(), 300, section, realm.clone()).await?;
    FOUND.with_borrow_mut(|found| found.insert(realm.clone(), skills));
    if !is_offered_everywhere {
        Offer { realm, ..Offer::SAFE }
            .tool("skill", "Load the instructions of a skill.", instructions)
            .await?;
    }
    Ok(())
}

async fn instructions(Arguments { name }: Arguments) -> Result<String> {
    let skills =
        FOUND.with_borrow(|found| found.get(&workspace::realm()).cloned()).unwrap_or_default();
    let Some((_, folder)) = skills.get(&name) else {
        fail!(
            "there is no skill `{name}`. The skills are: {}",
            skills.keys().cloned().collect::<Vec<_>>().join(", ")
        );
    };
    let Some(Skill { body, .. }) = load(folder).await? else {
        fail!("{folder} has no SKILL.md any more")
    };
    Ok(format!("{body}\n\n[The paths in this skill are relative to {folder}.]"))
}

/// Loads the skill in `folder`. Returns None if the folder has no SKILL.md.
async fn load(folder: &str) -> Result<Option<Skill>> {
    if !files::list(folder.into()).await?.iter().any(|name| name == "SKILL.md") {
        return Ok(None);
    }
    let path = format!("{folder}/SKILL.md");
    let Some(page) = files::read(path.clone(), FileRange::up_to(MAX_BYTES)).await? else {
        return Ok(None);
    };
    if cordis_secrets::holds_secrets(&page.path, page.text.as_bytes()) {
        fail!("{path} is not used, because {} holds secrets", page.path);
    }
    let text = text::plain(&page.text);
    let parts = text.trim_start().strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
    let (front, body) = parts.unwrap_or_default();
    let mut fields = match fields(front) {
        _ if page.more => {
            fail!("{path} is over {} MiB. Move some of it to other files", MAX_BYTES >> 20)
        }
        Ok(fields) => fields,
        Err(error) => fail!("{path}: {error}. Put a value that has `: ` in it in quotes"),
    };
    let Some(description) = fields.remove("description") else {
        fail!("{path} must start with `name` and `description`, between two lines of ---");
    };
    let one_line = |text: &str| {
        text::start(text, MAX_DESCRIPTION).split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let name =
        fields.get("name").map(String::as_str).or(folder.rsplit('/').next()).unwrap_or_default();
    Ok(Some(Skill {
        name: one_line(name),
        description: one_line(&description),
        folder: folder.into(),
        body: body.trim().into(),
    }))
}

/// The scalar fields at the top of a YAML map. It is read as events, so no alias is ever expanded.
fn fields(yaml: &str) -> Result<BTreeMap<String, String>, yaml_rust2::ScanError> {
    let (mut parser, mut fields) = (Parser::new_from_str(yaml), BTreeMap::new());
    let (mut depth, mut key) = (0, None);
    loop {
        match parser.next_token()?.0 {
            Event::StreamEnd => return Ok(fields),
            Event::MappingStart(..) | Event::SequenceStart(..) => (depth, key) = (depth + 1, None),
            Event::MappingEnd | Event::SequenceEnd => depth -= 1,
            Event::Scalar(text, ..) if depth == 1 => match key.take() {
                Some(key) => drop(fields.insert(key, text)),
                None => key = Some(text),
            },
            _ => key = None,
        }
    }
}

//! One skill: its SKILL.md, and the files beside that.

use std::{collections::VecDeque, path::Path};

use cordis_sdk::{Result, fail, fs, log};
use guidance::{places::is_in_workspace, reader};

use crate::front_matter;

/// A skill is in the first of these that its folder has.
pub const FILES: [&str; 2] = ["SKILL.md", "skill.md"];
/// Folders that hold neither skills nor their files.
pub const SKIPPED: [&str; 3] = [".git", "node_modules", "__pycache__"];
const MAX_BYTES: u32 = 1 << 20;
/// The specification's limits, in characters.
const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 1024;
/// How many of a skill's files and folders are looked at to list its files.
const MAX_LISTED: usize = 60;

#[derive(Clone)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub folder: String,
    /// Which of `FILES` it is in.
    file: &'static str,
    /// Whether only the user may load it.
    pub is_manual: bool,
}

impl Skill {
    /// Reads `file` in `folder`, and returns the skill and its instructions.
    pub async fn read(folder: &str, file: &'static str) -> Result<(Self, String)> {
        let path = format!("{folder}/{file}");
        let Some(text) = reader::read(&path, MAX_BYTES).await? else { fail!("{path} is missing") };
        if text.is_cut {
            fail!("{path} is over {} MiB. Move some of it to other files", MAX_BYTES >> 20);
        }
        let (fields, body) = front_matter::split(&text.content).unwrap_or_default();
        let field =
            |key: &str| fields.get(key).map(|text| one_line(text)).filter(|t| !t.is_empty());
        let Some(description) = field("description") else {
            fail!("{path} must start with `name` and `description`, between two lines of ---");
        };
        let name =
            field("name").unwrap_or_else(|| one_line(folder.rsplit('/').next().unwrap_or(folder)));
        if name.chars().count() > MAX_NAME {
            log!(Warn, "{path} has a name of over {MAX_NAME} characters. Shorten it");
        }
        // Any value but a clear no counts, since the field keeps the model from risky actions.
        let is_manual = field("disable-model-invocation")
            .is_some_and(|value| !["false", "no", "off", "0"].contains(&&*value.to_lowercase()));
        Ok((Self { name, description, folder: folder.into(), file, is_manual }, body.into()))
    }

    /// The instructions as they are on disk now, and how to reach the skill's other files.
    pub async fn instructions(&self) -> Result<String> {
        let (folder, (_, body)) = (&self.folder, Self::read(&self.folder, self.file).await?);
        let mut note = format!("The paths in this skill are relative to {folder}.");
        let files = self.files().await;
        if !files.is_empty() {
            note += &format!(" Its files: {}.", files.join(", "));
            if !is_in_workspace(folder) {
                note += " They are outside the workspace, so read them with `skill_file`.";
            }
        }
        Ok(format!("{body}\n\n[{note}]"))
    }

    /// The paths of the skill's other files, nearest first.
    async fn files(&self) -> Vec<String> {
        let (mut waiting, mut files) = (VecDeque::from([String::new()]), Vec::new());
        for _ in 0..MAX_LISTED {
            let Some(path) = waiting.pop_front() else { break };
            let Ok(names) = reader::list(&format!("{}{path}", self.folder)).await else { continue };
            let relative = path.trim_start_matches('/');
            if names.is_empty() && relative != self.file {
                files.push(relative.to_owned());
            }
            let names = names.into_iter().filter(|name| !SKIPPED.contains(&name.as_str()));
            waiting.extend(names.map(|name| format!("{path}/{name}")));
        }
        files.extend((!waiting.is_empty()).then(|| "and more".into()));
        files
    }

    /// Reads one of the skill's text files. Neither `path` nor a link may leave the skill's folder.
    pub async fn file(&self, path: &str) -> Result<String> {
        let Self { name, folder, .. } = self;
        let relative = Path::new(path).strip_prefix(folder).unwrap_or(Path::new(path));
        let full = format!("{folder}/{}", relative.display());
        let is_inside = !relative.has_root()
            && relative.iter().all(|part| part != "..")
            && Path::new(&fs::resolve(full.clone()).await?)
                .starts_with(fs::resolve(folder.clone()).await?);
        if !is_inside {
            fail!("{path} is outside the folder of the skill `{name}`");
        }
        let Some(text) = reader::read(&full, MAX_BYTES).await? else {
            fail!(
                "the skill `{name}` has no file {path}. It has: {}",
                self.files().await.join(", ")
            )
        };
        let cut = format!("\n[Only the first {} MiB is shown.]", MAX_BYTES >> 20);
        Ok(text.content + if text.is_cut { &cut } else { "" })
    }
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(MAX_DESCRIPTION).collect()
}

//! Finds the skills of the call's workspace.

use std::collections::BTreeMap;

use cordis_sdk::{Error, log};
use futures::{StreamExt, stream};
use guidance::{places, reader};

use crate::skill::{FILES, SKIPPED, Skill};

/// How far below a folder of skills a skill's own folder may be.
const MAX_DEPTH: usize = 4;
/// How many paths are looked at in one folder of skills.
const MAX_PATHS: usize = 2000;
const AT_ONCE: usize = 16;

/// Skills by name.
pub type Skills = BTreeMap<String, Skill>;

/// Looks in `folders` of the workspace, then in those of each folder above it in its repository,
/// and then in the user's folders. Of two skills with one name, the first is used.
pub async fn find(folders: &[String]) -> Skills {
    let mut roots = Vec::new();
    for above in places::of_project() {
        let applies = |folder: &&String| above.is_empty() || places::is_in_workspace(folder);
        let folders = folders.iter().filter(applies);
        roots.extend(folders.map(|folder| format!("{above}{}", folder.trim_end_matches('/'))));
    }
    roots.extend(places::of_user());
    let found: Vec<_> = stream::iter(roots).map(scan).buffered(AT_ONCE).concat().await;
    let mut skills = Skills::new();
    for skill in found {
        match skills.get(&skill.name) {
            // This is no warning, because installers copy each skill into several agents' folders.
            Some(first) => log!(Debug, "{} is used in place of {}", first.folder, skill.folder),
            None => drop(skills.insert(skill.name.clone(), skill)),
        }
    }
    skills
}

/// The skills below `root`, nearest first. A folder without a SKILL.md is taken for a category.
async fn scan(root: String) -> Vec<Skill> {
    let (mut skills, mut level, mut left) = (Vec::new(), vec![root.clone()], MAX_PATHS);
    for depth in 0..=MAX_DEPTH {
        if level.len() > left {
            log!(
                Warn,
                "only {MAX_PATHS} paths in {root} are searched for skills. Narrow `folders`"
            );
            level.truncate(left);
        }
        left -= level.len();
        let visits = stream::iter(level).map(|folder| visit(folder, depth > 0));
        let (found, below): (Vec<_>, Vec<_>) = visits.buffered(AT_ONCE / 4).unzip().await;
        skills.extend(found.into_iter().flatten());
        level = below.concat();
        if left == 0 {
            break;
        }
    }
    skills
}

/// Returns the skill in `folder`, or else the paths in it.
async fn visit(folder: String, may_be_skill: bool) -> (Option<Skill>, Vec<String>) {
    let warn = |error: &Error| log!(Warn, "{}", error.message());
    let mut names = reader::list(&folder).await.inspect_err(warn).unwrap_or_default();
    if may_be_skill
        && let Some(file) = FILES.into_iter().find(|file| names.iter().any(|name| name == file))
    {
        let skill = Skill::read(&folder, file).await.inspect_err(warn).ok();
        return (skill.map(|(skill, _)| skill), Vec::new());
    }
    names.retain(|name| !SKIPPED.contains(&name.as_str()));
    (None, names.iter().map(|name| format!("{folder}/{name}")).collect())
}

//! Gives the model the user's and the project's AGENTS.md files. Those from the repository's root
//! down to the workspace become a prompt section, after the user's own. A file in a subfolder is
//! added as a message once a tool has touched a file in that folder.

mod file;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    rc::Rc,
};

use cordis_sdk::{
    Effect, Result, events, fs,
    harness::{self, Finished, PerConversation, PreStep, UserMessage, prompt},
    scope, workspace,
};
use futures::lock::Mutex;
use guidance::{Loaded, is_shown, places};
use schemars::JsonSchema;
use serde::Deserialize;

use self::file::File;

cordis_sdk::plugin!(apply, {
    "description": "Reads the user's and the project's AGENTS.md",
    "skippable": true,
    "grants": {
        "use": ["cordis:harness/files", "cordis:harness/prompt", "cordis:harness/sessions"],
        "guard": ["agent/pre-step", "compaction/keep"],
        "listen": ["tools/result", "session/closed"],
        "fs": [
            { "path": "$config.userFiles", "optional": true, "followLinks": true, "hideSecrets": true },
            { "path": "$home/AGENTS.md", "optional": true, "followLinks": true, "hideSecrets": true },
            { "path": "$workspace", "repository": true, "hideSecrets": true },
        ],
    },
    "limits": { "memory": "1GiB", "message": "128MiB", "calls": 4096, "effects": 4096 },
});

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// The user's instructions for all projects, besides AGENTS.md in `CORDIS_HOME`.
    #[serde(default = "the_usual_file")]
    #[expect(dead_code, reason = "the host turns it into grants")]
    user_files: Vec<String>,
}

fn the_usual_file() -> Vec<String> {
    vec!["~/.agents/AGENTS.md".into()]
}

/// The subfolders in which one conversation has touched a file. Each ends in `/`.
#[derive(Default)]
struct Nested {
    known: BTreeSet<String>,
    unread: Vec<String>,
}

/// A prompt section's text, and the effect that removes it.
type Section = (String, Option<Effect>);

/// The prompt section of each workspace, by its realm.
#[derive(Default)]
struct Top(Mutex<BTreeMap<Option<String>, Section>>);

async fn apply(_: Config) -> Result<()> {
    let (top, nested) = (Rc::new(Top::default()), PerConversation::<Nested>::new()?);
    let loaded = Loaded::keep("instructions", None)?;
    top.refresh(true).await?;
    let touched = nested.clone();
    events::on(async move |Finished { call, is_error, .. }| {
        if let Some(path) = call.arguments["file_path"].as_str().filter(|_| !is_error) {
            touched.with(|nested| nested.touch(path));
        }
        Ok(())
    })?;
    events::intercept(async move |mut step: PreStep, next| {
        // Refresh only at the start of a top-level turn. Changing the prompt in the middle of a
        // turn would invalidate the provider's prompt cache.
        top.refresh(step.step == 1 && harness::lineage().len() == 1).await?;
        events::flush().await;
        for folder in nested.with(|nested| std::mem::take(&mut nested.unread)) {
            // A resumed conversation may have the file already.
            if let Some(File { path, text, .. }) = File::of_folder(&folder).await
                && !is_shown(&step.session, &text).await?
            {
                loaded.add(&step.session, &folder, text.clone()).await?;
                step.messages.push(UserMessage::by(&path, text));
            }
        }
        next.run(&step).await
    })?;
    Ok(())
}

impl Top {
    /// Reads the files of the call's workspace, if they have not been read or `again` is set.
    async fn refresh(&self, again: bool) -> Result<()> {
        let (mut sections, realm) = (self.0.lock().await, workspace::realm());
        if !again && sections.contains_key(&realm) {
            return Ok(());
        }
        let text = section().await;
        if sections.get(&realm).is_some_and(|(old, _)| *old == text) {
            return Ok(());
        }
        if let Some((_, Some(old))) = sections.remove(&realm) {
            old.dispose().await;
        }
        // In another workspace, an empty section hides the files of the program's workspace.
        let effect = if text.is_empty() && realm.is_none() {
            None
        } else {
            let name = "AGENTS.md".into();
            Some(prompt::section(&scope(), name, 200, text.clone(), realm.clone()).await?)
        };
        sections.insert(realm, (text, effect));
        Ok(())
    }
}

/// Joins the files that apply to the whole workspace, from the most general to the most specific.
async fn section() -> String {
    let mut files = Vec::new();
    for path in places::of_user() {
        files.extend(File::of_user(&path).await);
    }
    for folder in places::of_project().iter().rev() {
        files.extend(File::of_folder(folder).await);
    }
    // Several of the paths may be links to one file.
    let mut seen = BTreeSet::new();
    files.retain(|file| seen.insert(file.real.clone()));
    let mut texts: Vec<&str> = files.iter().map(|file| file.text.as_str()).collect();
    if texts.len() > 1 {
        texts.insert(0, "Where the following instructions disagree, the later ones apply.");
    }
    texts.join("\n\n")
}

impl Nested {
    fn touch(&mut self, path: &str) {
        let (path, workspace) = (Path::new(path), fs::workspace());
        let inside = path.strip_prefix(&workspace).or(path.strip_prefix(".")).unwrap_or(path);
        if inside.has_root() || inside.iter().any(|part| part == "..") {
            return;
        }
        let folders = inside.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
        let mut new: Vec<String> = folders.map(|folder| format!("{}/", folder.display())).collect();
        new.retain(|folder| self.known.insert(folder.clone()));
        self.unread.extend(new.into_iter().rev());
    }
}

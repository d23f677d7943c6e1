//! Gives the model the project's AGENTS.md files. The top-level file becomes a prompt section. A
//! file in a subfolder is added as a message once a tool has touched a file in that folder.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    rc::Rc,
};

use cordis_sdk::{
    Effect, NoConfig, Result, events, fs,
    harness::{self, FileRange, Finished, PerConversation, PreStep, UserMessage, files, prompt},
    log, scope, text, workspace,
};
use futures::lock::Mutex;

cordis_sdk::plugin!(apply, {
    "description": "Reads the project's AGENTS.md",
    "skippable": true,
    "grants": {
        "use": ["cordis:harness/files", "cordis:harness/prompt"],
        "guard": ["agent/pre-step"],
        "listen": ["tools/result", "session/closed"],
    },
    "limits": { "memory": "1GiB", "message": "128MiB", "calls": 4096, "effects": 4096 },
});

const NAME: &str = "AGENTS.md";
const MAX_BYTES: u32 = 64 << 10;

/// The AGENTS.md files in subfolders that apply to one conversation.
#[derive(Default)]
struct Nested {
    known: BTreeSet<String>,
    unread: Vec<String>,
}

/// The prompt section of each workspace, by its realm: the text, and the effect that removes it.
#[derive(Default)]
struct Top(Mutex<BTreeMap<Option<String>, (String, Option<Effect>)>>);

async fn apply(_: NoConfig) -> Result<()> {
    let (top, nested) = (Rc::new(Top::default()), PerConversation::<Nested>::new()?);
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
        for path in nested.with(|nested| std::mem::take(&mut nested.unread)) {
            step.messages.extend(load(&path).await.map(|text| UserMessage::by(&path, text)));
        }
        next.run(&step).await
    })?;
    Ok(())
}

impl Top {
    /// Reads the file of the call's workspace, if it has not been read or `again` is set.
    async fn refresh(&self, again: bool) -> Result<()> {
        let (mut sections, realm) = (self.0.lock().await, workspace::realm());
        if !again && sections.contains_key(&realm) {
            return Ok(());
        }
        let text = load(NAME).await.unwrap_or_default();
        if sections.get(&realm).is_some_and(|(old, _)| *old == text) {
            return Ok(());
        }
        if let Some((_, Some(old))) = sections.remove(&realm) {
            old.dispose().await;
        }
        // In another workspace, an empty section hides the file of the program's workspace.
        let effect = if text.is_empty() && realm.is_none() {
            None
        } else {
            Some(prompt::section(&scope(), NAME.into(), 200, text.clone(), realm.clone()).await?)
        };
        sections.insert(realm, (text, effect));
        Ok(())
    }
}

impl Nested {
    fn touch(&mut self, path: &str) {
        let (path, workspace) = (Path::new(path), fs::workspace());
        let inside = path.strip_prefix(&workspace).or(path.strip_prefix(".")).unwrap_or(path);
        if inside.is_absolute() || inside.iter().any(|part| part == "..") {
            return;
        }
        let folders = inside.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
        let mut new: Vec<String> =
            folders.map(|folder| folder.join(NAME).display().to_string()).collect();
        new.retain(|path| self.known.insert(path.clone()));
        self.unread.extend(new.into_iter().rev());
    }
}

/// Reads an instructions file. If it cannot be read, logs a warning and returns None.
async fn load(path: &str) -> Option<String> {
    let page = files::read(path.into(), FileRange::up_to(MAX_BYTES)).await;
    let page = page.inspect_err(|error| log!(Warn, "{}", error.message())).ok()??;
    if cordis_secrets::holds_secrets(&page.path, page.text.as_bytes()) {
        log!(Warn, "{path} is not used, because {} holds secrets", page.path);
        return None;
    }
    let shown = text::start(&page.text, MAX_BYTES as usize);
    let cut = if page.more || shown.len() < page.text.len() {
        "\n[Read the file for the rest.]"
    } else {
        ""
    };
    let shown = text::plain(shown);
    (!shown.trim().is_empty())
        .then(|| format!("The project's instructions, from {path}:\n\n{}{cut}", shown.trim()))
}

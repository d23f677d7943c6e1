//! Gives the model the project's AGENTS.md files. The top-level file becomes a prompt section. A
//! file in a subfolder is added as a message once a tool has touched a file in that folder.

use std::{collections::BTreeSet, path::Path, rc::Rc};

use cordis_sdk::{
    Effect, NoConfig, Result, events, fs,
    harness::{self, FileRange, Finished, PerConversation, PreStep, UserMessage, files, prompt},
    log, scope, text,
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
    "limits": { "memory": "1GiB", "message": "128MiB", "calls": 4096 },
});

const NAME: &str = "AGENTS.md";
const MAX_BYTES: u32 = 64 << 10;

/// The AGENTS.md files in subfolders that apply to one conversation.
#[derive(Default)]
struct Nested {
    known: BTreeSet<String>,
    unread: Vec<String>,
}

#[derive(Default)]
struct Top(Mutex<Option<(String, Effect)>>);

async fn apply(_: NoConfig) -> Result<()> {
    let (top, nested) = (Rc::new(Top::default()), PerConversation::<Nested>::new()?);
    top.refresh().await?;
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
        if step.step == 1 && harness::lineage().len() == 1 {
            top.refresh().await?;
        }
        events::flush().await;
        for path in nested.with(|nested| std::mem::take(&mut nested.unread)) {
            step.messages.extend(load(&path).await.map(|text| UserMessage::by(&path, text)));
        }
        next.run(&step).await
    })?;
    Ok(())
}

impl Top {
    async fn refresh(&self) -> Result<()> {
        let (mut section, now) = (self.0.lock().await, load(NAME).await);
        if now.as_ref() != section.as_ref().map(|(text, _)| text) {
            if let Some((_, old)) = section.take() {
                old.dispose().await;
            }
            if let Some(text) = now {
                *section = Some((
                    text.clone(),
                    prompt::section(&scope(), NAME.into(), 200, text, None).await?,
                ));
            }
        }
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

//! The scripts of one conversation.

use std::{cell::RefCell, collections::BTreeMap};

use cordis_sdk::{
    Effect, Result, fail,
    harness::tools,
    json,
    lifecycle::{self, State},
    propose, scope,
};

use crate::stored::{self, Script};

const MAX_SCRIPTS: usize = 16;
const MAX_NAME: usize = 40;

pub struct Mounts {
    session: String,
    mounted: RefCell<BTreeMap<String, Mounted>>,
}

struct Mounted {
    effect: Effect,
    script: Script,
    tools: Vec<String>,
}

impl Mounts {
    pub fn new(session: String) -> Self {
        Self { session, mounted: RefCell::default() }
    }

    /// Mounts the scripts that are recorded in the log. Returns a message for the model about each
    /// one that failed to mount.
    pub async fn restore(&self) -> Result<Vec<String>> {
        let mut failures = Vec::new();
        for (name, script) in stored::all(&self.session).await? {
            if let Err(error) = self.start(&name, script).await {
                failures.push(format!("Your plugin `{name}` is not mounted: {}", error.message()));
            }
        }
        Ok(failures)
    }

    pub async fn mount(&self, name: String, script: Script) -> Result<String> {
        if !(1..=MAX_NAME).contains(&name.len())
            || !name.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_".contains(&c))
        {
            fail!("a plugin's name must be 1 to {MAX_NAME} letters, digits, `_` or `-`");
        }
        let old = self.stop(&name).await;
        if self.mounted.borrow().len() >= MAX_SCRIPTS {
            fail!("you have {MAX_SCRIPTS} plugins. Unmount one first");
        }
        let started = async {
            self.start(&name, script.clone()).await?;
            stored::set(&self.session, &name, Some(&script)).await
        };
        if let Err(error) = started.await {
            self.stop(&name).await;
            if let Some(old) = old {
                let _ = self.start(&name, old).await;
            }
            return Err(error);
        }
        Ok(format!("Mounted {}", self.describe(&name)))
    }

    pub async fn unmount(&self, name: &str) -> Result<String> {
        let is_stored = stored::all(&self.session).await?.iter().any(|(stored, _)| stored == name);
        if self.stop(name).await.is_none() && !is_stored {
            fail!("you have no plugin `{name}`");
        }
        stored::set(&self.session, name, None).await.map(|()| format!("Unmounted {name}."))
    }

    pub fn list(&self) -> String {
        let lines: Vec<String> =
            self.mounted.borrow().keys().map(|name| self.describe(name)).collect();
        if lines.is_empty() { "You have mounted no plugin.".into() } else { lines.join("\n") }
    }

    pub async fn close(&self) {
        for mounted in self.mounted.take().into_values() {
            mounted.effect.dispose().await;
        }
    }

    fn id(&self, name: &str) -> String {
        format!("{}/{name}", self.session)
    }

    async fn start(&self, name: &str, script: Script) -> Result<()> {
        let before = tools::schemas().await?;
        let Script { source, grants } = &script;
        let entry = json!({ "id": self.id(name), "name": format!("{name}.js"), "realm": self.session, "source": source, "grants": grants });
        let effect = propose(entry.to_string()).await?;
        let mut tools = tools::schemas().await.unwrap_or_default();
        tools.retain(|tool| !before.contains(tool));
        let tools = tools.into_iter().map(|tool| tool.name).collect();
        self.mounted.borrow_mut().insert(name.into(), Mounted { effect, script, tools });
        Ok(())
    }

    async fn stop(&self, name: &str) -> Option<Script> {
        let Mounted { effect, script, .. } = self.mounted.borrow_mut().remove(name)?;
        effect.dispose().await;
        Some(script)
    }

    fn describe(&self, name: &str) -> String {
        let tools = self
            .mounted
            .borrow()
            .get(name)
            .map(|mounted| mounted.tools.join(", "))
            .unwrap_or_default();
        match lifecycle::lookup(&format!("{}/{}", scope().id(), self.id(name)))
            .map(|entry| entry.state)
        {
            Some(State::Pending) => format!("{name}, which waits for a service in its `inject`."),
            Some(State::Failed) | None => format!("{name}, which has failed."),
            _ if tools.is_empty() => {
                format!("{name}, with no new tool. A name that is taken stays with its owner.")
            }
            _ => format!("{name}, with the tools: {tools}"),
        }
    }
}

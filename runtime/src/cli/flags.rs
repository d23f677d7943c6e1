//! What the command line's flags do to the config.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::args::{Agent, Layers, Mount, Sessions, Tool};
use crate::{
    capabilities::Home,
    loader::{Base, CONFIG, Override, Patch, Sources},
};

/// The id of the entry that talks to the user.
pub(super) const FRONT_END: &str = "cli";
const MODELS: [&str; 2] = ["builtin:llm-openai", "builtin:llm-anthropic"];

impl Layers {
    pub fn sources(self, config: Option<PathBuf>, home: &Home) -> Sources {
        let base = match config {
            Some(file) => Base::Named(file),
            None if Path::new(CONFIG).symlink_metadata().is_ok() => Base::Found(CONFIG.into()),
            None => Base::Shipped,
        };
        let required = |path| Patch { path, optional: false };
        let profile =
            self.profile.map(|name| required(home.data.join(format!("profiles/{name}.yml"))));
        let user = Patch { path: home.data.join("patch.yml"), optional: true };
        let patches = profile.into_iter().chain([user]).chain(self.patch.into_iter().map(required));
        Sources { base, patches: patches.collect(), plugins: self.plugin, ..Sources::default() }
    }
}

impl Mount {
    pub fn sources(self, home: &Home) -> Sources {
        Sources { unwatched: true, ..self.layers.sources(self.config, home) }
    }
    /// The config with another front end in the place of the chat.
    fn fronted(
        self,
        flag: &'static str,
        names: &'static [&'static str],
        keys: impl IntoIterator<Item = (&'static str, Value)>,
        home: &Home,
    ) -> Sources {
        let change =
            |(key, value)| Override { flag, id: FRONT_END, names, key, value, voids: None };
        Sources { overrides: keys.into_iter().map(change).collect(), ..self.sources(home) }
    }
}

impl Sessions {
    pub fn sources(self, home: &Home) -> Sources {
        let (mount, action, id, turn, json) = match self {
            Self::List { json, mount } => (mount, "list", String::new(), None, json),
            Self::Show { id, json, mount } => (mount, "show", id, None, json),
            Self::Fork { id, turn, mount } => (mount, "fork", id, turn, false),
            Self::Replay { id, turn, mount } => (mount, "replay", id, turn, false),
        };
        let keys = [
            ("action", Value::from(action)),
            ("session", id.into()),
            ("turn", turn.into()),
            ("json", json.into()),
        ];
        mount.fronted("`runtime sessions`", &["builtin:sessions-cli"], keys, home)
    }
}

impl Tool {
    pub fn sources(self, home: &Home) -> Sources {
        let (mount, name, arguments, yes) = match self {
            Self::List { mount } => (mount, None, None, false),
            Self::Call { name, arguments, yes, mount } => (mount, Some(name), Some(arguments), yes),
        };
        let keys =
            [("name", Value::from(name)), ("arguments", arguments.into()), ("yes", yes.into())];
        mount.fronted("`runtime tool`", &["builtin:tool-cli"], keys, home)
    }
}

impl Agent {
    pub fn sources(self, config: Option<PathBuf>, home: &Home) -> Sources {
        let llm = |flag, key, value: Option<String>| {
            Some(Override { names: &MODELS, ..set(flag, "llm", key, value)? })
        };
        let overrides = [
            set("--resume", FRONT_END, "resume", self.resume),
            set("--continue", FRONT_END, "continue", self.r#continue.then_some(true)),
            set("--preset", FRONT_END, "preset", self.preset),
            set("--yes", FRONT_END, "yes", self.yes.then_some(true)),
            set("--max-steps", "loop", "maxSteps", self.max_steps),
            // The file's key was meant for the file's endpoint.
            llm("--base-url", "baseUrl", self.base_url).map(|o| Override {
                voids: Some("apiKeyEnv"),
                names: &MODELS[..1],
                ..o
            }),
            llm("--model", "model", self.model),
            llm("--api-key-env", "apiKeyEnv", self.api_key_env),
        ];
        Sources {
            overrides: overrides.into_iter().flatten().collect(),
            ..self.layers.sources(config, home)
        }
    }

    pub fn one_turn(
        self,
        config: Option<PathBuf>,
        prompt: String,
        json: bool,
        home: &Home,
    ) -> Sources {
        let mut sources = Sources { unwatched: true, ..self.sources(config, home) };
        sources.overrides.extend(set("`runtime run`", FRONT_END, "prompt", Some(prompt)));
        sources.overrides.extend(set("--json", FRONT_END, "json", json.then_some(true)));
        sources
    }
}

fn set(
    flag: &'static str,
    id: &'static str,
    key: &'static str,
    value: Option<impl Into<Value>>,
) -> Option<Override> {
    Some(Override { flag, id, names: &[], key, value: value?.into(), voids: None })
}

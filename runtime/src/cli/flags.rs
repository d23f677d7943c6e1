//! What the command line's flags do to the config.

use crate::catalog::DEFAULT_CONFIG;
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;

use super::{
    args::{Agent, Layers, Model, Mount, Server, Sessions, Tool},
    model::Choice,
};
use cordis_host::{
    capabilities::Home,
    loader::{Base, CONFIG, Override, Patch, Sources},
};

/// The id of the entry that talks to the user.
pub(super) const FRONT_END: &str = "cli";
/// Each is the name of a profile, and the id of the entry that it adds.
pub(super) const WEB: &str = "web";
pub(super) const MCP: &str = "mcp";
/// The shipped entries that `runtime mcp` keeps when it is given no config.
const BARE: [&str; 4] = ["tools", "approval", "redact", "hmr"];
pub(super) const ROUTER: &str = "builtin:llm-router";

impl Layers {
    pub fn is_empty(&self) -> bool {
        self.profile.is_none() && self.patch.is_empty() && self.plugin.is_empty()
    }
    pub fn sources(self, config: Option<PathBuf>, home: &Home) -> Sources {
        let base = match config {
            Some(file) => Base::Named(file),
            None if Path::new(CONFIG).symlink_metadata().is_ok() => Base::Found(CONFIG.into()),
            None => Base::Shipped(DEFAULT_CONFIG),
        };
        let mut sources = Sources { base, plugins: self.plugin, ..Sources::default() };
        self.profile.inspect(|name| add_profile(&mut sources, name, home));
        sources.patches.push(Patch { path: home.data.join("patch.yml"), optional: true });
        sources.patches.extend(self.patch.into_iter().map(|path| Patch { path, optional: false }));
        // Commands that have no flags for the model still get the default one.
        Model::default().over(sources, home)
    }
}

/// The user's file of that name goes on top of a shipped profile, and before all other patches.
fn add_profile(sources: &mut Sources, name: &str, home: &Home) {
    let (shipped, path) =
        (crate::catalog::profile(name), home.data.join(format!("profiles/{name}.yml")));
    sources.profiles.extend(shipped);
    sources.patches.insert(0, Patch { path, optional: shipped.is_some() });
}

impl Server {
    pub fn web(self, config: Option<PathBuf>, model: Model, home: &Home) -> Sources {
        model.over(self.sources(WEB, config, home), home)
    }

    pub fn mcp(self, config: Option<PathBuf>, http: bool, home: &Home) -> Sources {
        let (is_bare, http) = (config.is_none(), http || self.port.is_some());
        let mut sources = self.sources(MCP, config, home);
        if is_bare {
            // A client may start us in any folder, so a `cordis.yml` there is not meant.
            (sources.base, sources.only) = (Base::Shipped(DEFAULT_CONFIG), &BARE);
        }
        sources.overrides.extend(set("--http", MCP, "http", http.then_some(true)));
        sources
    }

    fn sources(self, id: &'static str, config: Option<PathBuf>, home: &Home) -> Sources {
        let mut sources = self.layers.sources(config, home);
        add_profile(&mut sources, id, home);
        let flags = [
            set("--port", id, "port", self.port),
            set("--yes", id, "yes", self.yes.then_some(true)),
        ];
        sources.overrides.extend(flags.into_iter().flatten());
        sources
    }
}

impl Mount {
    pub fn sources(self, home: &Home) -> Sources {
        Sources { one_job: true, ..self.layers.sources(self.config, home) }
    }
    /// The config with another front end in the place of the chat.
    fn fronted(
        self,
        flag: &'static str,
        names: &'static [&'static str],
        keys: impl IntoIterator<Item = (&'static str, Value)>,
        home: &Home,
    ) -> Sources {
        let change = |(key, value)| Override {
            flag,
            id: FRONT_END.into(),
            names,
            key,
            value,
            voids: &[],
            is_optional: false,
        };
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

impl Model {
    pub fn is_chosen(&self) -> bool {
        self.base_url.is_some() || self.model.is_some()
    }

    /// Returns `sources` with these flags applied.
    pub fn over(self, mut sources: Sources, home: &Home) -> Sources {
        sources.overrides.extend(set("--max-steps", "loop", "maxSteps", self.max_steps));
        sources.rules = vec![Arc::new(Choice::new(self, home))];
        sources
    }
}

impl Agent {
    pub fn sources(self, config: Option<PathBuf>, home: &Home) -> Sources {
        let moves_resumed = self.model.is_chosen() && (self.resume.is_some() || self.r#continue);
        let overrides = [
            set_in_router("--model", "overrideFirst", moves_resumed.then_some(true)),
            set("--resume", FRONT_END, "resume", self.resume),
            set("--continue", FRONT_END, "continue", self.r#continue.then_some(true)),
            set("--preset", FRONT_END, "preset", self.preset),
            set("--yes", FRONT_END, "yes", self.yes.then_some(true)),
        ];
        let overrides = overrides.into_iter().flatten().collect();
        self.model.over(Sources { overrides, ..self.layers.sources(config, home) }, home)
    }

    pub fn one_turn(
        self,
        config: Option<PathBuf>,
        prompt: String,
        images: Vec<String>,
        json: bool,
        home: &Home,
    ) -> Sources {
        let mut sources = Sources { one_job: true, ..self.sources(config, home) };
        sources.overrides.extend(set("`runtime run`", FRONT_END, "prompt", Some(prompt)));
        let images = Some(images).filter(|images| !images.is_empty());
        sources.overrides.extend(set("--attach", FRONT_END, "images", images));
        sources.overrides.extend(set("--json", FRONT_END, "json", json.then_some(true)));
        sources
    }
}

/// A config need not have the built-in router.
pub(super) fn set_in_router(
    flag: &'static str,
    key: &'static str,
    value: Option<impl Into<Value>>,
) -> Option<Override> {
    let plain = set(flag, "router", key, value)?;
    Some(Override { names: &[ROUTER], is_optional: true, ..plain })
}

pub(super) fn set(
    flag: &'static str,
    id: &str,
    key: &'static str,
    value: Option<impl Into<Value>>,
) -> Option<Override> {
    Some(Override {
        flag,
        id: id.into(),
        names: &[],
        key,
        value: value?.into(),
        voids: &[],
        is_optional: false,
    })
}

//! Applies the default model and the flags that name a model to the config's entries.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use model_catalog::Model as Listed;
use serde_json::{Value, json};

use super::{Endpoint, LLM, Protocol, REGISTRY, SCRIPTED, provider_ids, split};
use crate::cli::{
    args::Model,
    flags::{ROUTER, set, set_in_router},
};
use cordis_host::{
    capabilities::Home,
    loader::{Change, Override, Rule, Written},
};

/// The variable that holds a script for the scripted model, to be used if no model is set.
const SCRIPT_VARIABLE: &str = "CORDIS_SCRIPT";
/// What `--model` calls the scripted model.
const SCRIPTED_NAME: &str = "scripted";
const SETUP: &str = "`runtime setup`";
/// The config keys that were meant for one server, and must not follow the entry to another.
const OF_SERVER: &[&str] = &["apiKeyEnv", "apiKeyFile", "headers", "provider"];

type Read<'a> = &'a mut dyn FnMut() -> Result<Option<Vec<u8>>>;

/// The layer of the config that decides on the model.
pub(in crate::cli) struct Choice {
    flags: Model,
    home: Home,
    file: PathBuf,
}

impl Rule for Choice {
    fn file(&self) -> &Path {
        &self.file
    }

    fn changes(&self, entries: &[Written], read: Read) -> Result<Vec<Change>> {
        let Model { base_url, model, api_key_env, .. } = &self.flags;
        let models: Vec<&Written> = entries.iter().filter(|entry| is_model(entry)).collect();
        // The flags are for the `llm` entry, unless only another entry has a server.
        let servers = models.iter().filter(|entry| entry.config["baseUrl"].is_string());
        let server = servers.min_by_key(|entry| entry.id != LLM).filter(|_| base_url.is_none());
        let id = server.map_or(LLM, |entry| &entry.id);

        let mut changes = match (model.as_deref(), base_url, server) {
            (Some(SCRIPTED_NAME), None, _) => return self.scripted(&models),
            (_, Some(url), _) => self.at_url(url, &models, read)?,
            (Some(name), None, Some(_)) => setting("--model", id, "model", Some(name), &[]),
            (Some(name), None, None) => {
                vec![replace("--model", self.named(name, &models, read)?.entry())]
            }
            (None, None, _) => self.unnamed(&models, read)?,
        };
        changes.extend(setting(
            "--api-key-env",
            id,
            "apiKeyEnv",
            api_key_env.as_deref(),
            &["apiKeyFile"],
        ));
        changes.extend(self.flags.is_chosen().then(|| go_first(id)).flatten());
        Ok(changes)
    }
}

impl Choice {
    pub fn new(flags: Model, home: &Home) -> Self {
        Self { flags, home: home.clone(), file: Endpoint::file(home) }
    }

    /// The stored default. Its file is read only for a config that has a place for it, so that no
    /// other config depends on that file.
    fn stored(&self, models: &[&Written], read: Read) -> Result<Option<Endpoint>> {
        if !models.iter().any(|entry| is_placeholder(entry)) {
            return Ok(None);
        }
        read()?.map(|bytes| Endpoint::parse(&bytes)).transpose().with_context(|| {
            format!(
                "run {SETUP} again, as the default model in {} is unusable",
                self.file.display()
            )
        })
    }

    /// No flag names a model or a server.
    fn unnamed(&self, models: &[&Written], read: Read) -> Result<Vec<Change>> {
        let has_own = models.iter().any(|entry| !is_placeholder(entry));
        let script = std::env::var(SCRIPT_VARIABLE).ok().filter(|script| !script.is_empty());
        Ok(match (self.stored(models, read)?, script) {
            // The config's own model wins, even if it comes after the place of the default.
            (Some(_), _) if has_own => {
                vec![replace(SETUP, json!({ "id": LLM, "name": SCRIPTED, "disabled": true }))]
            }
            // As the chosen model, it is noted in each log. A later default then cannot draw a
            // conversation to another server.
            (Some(default), _) => {
                let chosen = set_in_router(SETUP, "chosen", Some(LLM)).map(Change::Set);
                [replace(SETUP, default.entry())].into_iter().chain(chosen).collect()
            }
            (None, _) if self.flags.api_key_env.is_some() && !has_own => {
                bail!("--api-key-env needs a model. Add --model PROVIDER/NAME, or --base-url")
            }
            (None, Some(script)) if models.iter().any(|entry| is_placeholder(entry)) => {
                let script: Value =
                    script.parse().context(format!("{SCRIPT_VARIABLE} is not JSON"))?;
                setting(SCRIPT_VARIABLE, LLM, "script", Some(script), &[])
            }
            (None, _) => Vec::new(),
        })
    }

    /// `--model scripted`. An entry that has a script keeps it.
    fn scripted(&self, models: &[&Written]) -> Result<Vec<Change>> {
        ensure!(self.flags.api_key_env.is_none(), "the scripted model takes no --api-key-env");
        let is_there = models.iter().any(|entry| entry.id == LLM && entry.name == SCRIPTED);
        let entry = (!is_there).then(|| replace("--model", json!({ "id": LLM, "name": SCRIPTED })));
        Ok(entry.into_iter().chain(go_first(LLM)).collect())
    }

    /// `--base-url`. The default's protocol, model and key apply only at the default's own URL.
    fn at_url(&self, url: &str, models: &[&Written], read: Read) -> Result<Vec<Change>> {
        let Model { protocol, model, .. } = &self.flags;
        let mut changes = match self.stored(models, read)?.filter(|default| default.is_at(url)) {
            Some(default) => {
                let protocol = protocol.unwrap_or(default.protocol);
                let name = model.clone().unwrap_or(default.model.clone());
                vec![replace(SETUP, Endpoint { protocol, ..default }.with_model(&name).entry())]
            }
            None => {
                let names = protocol.unwrap_or(Protocol::Chat).plugin();
                let moved = |plain| Change::Set(Override { names, voids: OF_SERVER, ..plain });
                Vec::from_iter(set("--base-url", LLM, "baseUrl", Some(url)).map(moved))
            }
        };
        changes.extend(setting("--model", LLM, "model", model.as_deref(), &[]));
        Ok(changes)
    }

    /// `--model NAME`, for a config that has no server of its own.
    fn named(&self, name: &str, models: &[&Written], read: Read) -> Result<Endpoint> {
        let default = self.stored(models, read)?;
        let hosted = split(name).filter(|_| !default.as_ref().is_some_and(|own| serves(own, name)));
        Ok(match (hosted, default) {
            // The default knows which variable or file the user wants for this provider's key.
            (Some((provider, model)), Some(default)) if default.is_at(provider.base_url) => {
                default.with_model(model)
            }
            (Some((provider, model)), _) => Endpoint::hosted(provider, model, &self.home),
            (None, Some(default)) => default.with_model(name),
            (None, None) => bail!(
                "--model {name} does not say where that model is. Write PROVIDER/NAME, add \
                 --base-url, or run {SETUP}. The providers are {}",
                provider_ids()
            ),
        })
    }
}

/// Whether `name` is for the server of `default`, even if it starts like `PROVIDER/`.
fn serves(default: &Endpoint, name: &str) -> bool {
    // A server that the user named by its URL gets every name.
    let (Some(host), Some((other, model))) = (default.host(), split(name)) else { return true };
    let has_slashes = host.default_model.contains('/');
    let is_of_other = other.id == host.id || Listed::find(Some(other), model).is_some();
    Listed::find(Some(host), name).is_some() || (has_slashes && !is_of_other)
}

/// Whether the entry provides a model to every conversation. A plugin that is not built in must
/// list the registry in its grants, or copy the grants of a built-in model.
fn is_model(Written { name, grants, has_realm, .. }: &Written) -> bool {
    let is_built_in = |name: &str| name.starts_with("builtin:llm-") && name != ROUTER;
    let mut uses = grants["use"].as_array().into_iter().flatten().filter_map(Value::as_str);
    !has_realm
        && (is_built_in(name)
            || grants["like"].as_str().is_some_and(is_built_in)
            || uses.any(|service| service.starts_with(REGISTRY)))
}

fn is_placeholder(Written { id, name, config, .. }: &Written) -> bool {
    id == LLM
        && name == SCRIPTED
        && config.as_object().map_or(config.is_null(), |keys| keys.is_empty())
}

/// The model on the command line goes before the one that is first in the file.
fn go_first(id: &str) -> Option<Change> {
    set_in_router("--model", "chosen", Some(id)).map(Change::Set)
}

fn replace(label: &'static str, entry: Value) -> Change {
    Change::Replace { label, entry }
}

fn setting(
    flag: &'static str,
    id: &str,
    key: &'static str,
    value: Option<impl Into<Value>>,
    voids: &'static [&'static str],
) -> Vec<Change> {
    Vec::from_iter(set(flag, id, key, value).map(|plain| Change::Set(Override { voids, ..plain })))
}

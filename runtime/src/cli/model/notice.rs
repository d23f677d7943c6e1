//! Tells the user when the scripted model answers only because no model is set.

use std::{
    cmp::Reverse,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use serde_json::Value;

use super::{REGISTRY, SCRIPTED};
use crate::cli::flags::ROUTER;
use cordis_host::loader::Config;
use cordis_kernel::Spec;

/// The exit code of `runtime run` for a turn that no real model worked on.
const NO_MODEL: u8 = 2;

pub(in crate::cli) struct Notice {
    /// The realm of the preset that conversations start with.
    realm: Option<String>,
    is_given: AtomicBool,
}

impl Notice {
    pub fn new(preset: Option<&str>) -> Self {
        Self { realm: preset.map(|name| format!("preset/{name}")), is_given: false.into() }
    }

    /// Warns if a new conversation would go to a scripted model that nobody asked for.
    pub fn give(&self, config: &Config) {
        let specs = || config.entries.iter().map(|entry| &*entry.spec);
        let has = |spec: &Spec, key: &str| {
            spec.config.parse::<Value>().is_ok_and(|config| !config[key].is_null())
        };
        // This is the order in which the router picks a model.
        let first = specs()
            .filter(|spec| spec.imports.iter().any(|import| import.name == REGISTRY))
            .filter(|spec| spec.realms.iter().all(|realm| Some(realm) == self.realm.as_ref()))
            .min_by_key(|spec| Reverse(spec.realms.len()));
        if first.is_some_and(|spec| spec.name == SCRIPTED && !has(spec, "script"))
            && !specs().any(|spec| spec.name == ROUTER && has(spec, "chosen"))
        {
            self.is_given.store(true, Relaxed);
            tracing::warn!(
                "no model is set, so the answers are scripted. To connect one, run `runtime setup` \
                 or add --model PROVIDER/NAME"
            );
        }
    }

    /// The exit code for a turn that ended with `code`. The script's success is not the task's.
    pub fn exit_code(&self, code: u8) -> u8 {
        if code != 0 || !self.is_given.load(Relaxed) {
            return code;
        }
        tracing::error!(
            "no model worked on the prompt. Run `runtime setup`, or ask for the script with \
             --model scripted"
        );
        NO_MODEL
    }
}

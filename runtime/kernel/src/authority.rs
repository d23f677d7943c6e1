//! What a plugin may do to other plugins. Access to services and events needs a grant like any
//! other capability, because a plugin that can call the shell service, for example, has in effect
//! left its sandbox.

use super::{Error, Result};

/// The services and events that a plugin has been granted, by name. A name that ends in `*` matches
/// every name that starts with the text before the `*`.
#[derive(Clone, Debug, Default)]
pub struct Authority {
    /// Whether the plugin is built in or holds any grant. The services of such a plugin are
    /// *closed*: importing one needs a `use` grant, unless the plugin's spec lists it as open.
    pub privileged: bool,
    /// Closed services that it may import.
    pub uses: Vec<String>,
    /// `cordis:*` services that it may export, and services that it may wrap.
    pub provides: Vec<String>,
    /// Events that it hears from `emit` and `parallel`.
    pub listens: Vec<String>,
    /// Events that it hears from `serial` and `waterfall`.
    pub guards: Vec<String>,
    /// Events that it may dispatch.
    pub dispatches: Vec<String>,
}

impl Authority {
    /// Whether `serial` and `waterfall` dispatches of `event` go through this plugin.
    pub fn is_guarding(&self, event: &str) -> bool {
        covers(&self.guards, event)
    }

    /// Fails unless this authority grants the use of `service`. `id` names the entry in the error.
    pub fn may_use(&self, id: &str, service: &str) -> Result<()> {
        if covers(&self.uses, service) {
            return Ok(());
        }
        Err(Error::Denied(refusal(id, &format!("use `{service}`"), &format!("use: [{service}]"))))
    }

    pub(super) fn may_dispatch(&self, id: &str, event: &str) -> Result<()> {
        if covers(&self.dispatches, event) {
            return Ok(());
        }
        let action = format!("dispatch `{event}`");
        Err(Error::Denied(refusal(id, &action, &format!("dispatch: [{event}]"))))
    }

    pub(super) fn may_hear(&self, id: &str, event: &str) -> Result<()> {
        if covers(&self.listens, event) || self.is_guarding(event) {
            return Ok(());
        }
        let line = format!("listen: [{event}]   # or `guard:`, for serial and waterfall");
        Err(Error::Denied(refusal(id, &format!("listen to `{event}`"), &line)))
    }
}

/// Whether any of the `patterns` matches `name`.
pub fn covers(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| match pattern.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix),
        None => name == pattern,
    })
}

/// Whether `outer` covers every name that `inner` does.
pub fn covers_all(outer: &[String], inner: &[String]) -> bool {
    inner.iter().all(|pattern| match pattern.strip_suffix('*') {
        Some(prefix) => outer
            .iter()
            .filter_map(|outer| outer.strip_suffix('*'))
            .any(|outer| prefix.starts_with(outer)),
        None => covers(outer, pattern),
    })
}

/// Builds the message which says that the entry `id` may not do `action`, and shows the `line` to
/// add to its grants to allow it.
pub fn refusal(id: &str, action: &str, line: &str) -> String {
    format!("`{id}` may not {action}. To allow it, add to its entry:\n  grants:\n    {line}")
}

//! A plugin's manifest, which declares its config schema, dependencies, grants and limits.

use std::collections::BTreeMap;

use cordis_kernel::Interface;
use cordis_schema::Violation;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::yaml::{Node, Shape};

/// The result of a plugin's `manifest` export, which `wit/kernel` describes.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Manifest {
    /// A one-line description for users.
    pub description: String,
    /// The JSON Schema of the plugin's config.
    pub config: Option<Value>,
    /// Imports that the plugin can run without.
    pub optional: Vec<String>,
    /// Imports that are connected only if the plugin's entry has the `use` grant for them.
    /// Otherwise the plugin runs without them.
    pub if_granted: Vec<String>,
    /// Maps each imported or exported [extension](Interface::extensions) to the service that it
    /// extends.
    pub extensions: BTreeMap<String, String>,
    /// Services that the plugin waits for before it starts, in addition to its imports.
    pub inject: Vec<String>,
    /// Exports that other plugins may import without a `use` grant.
    pub open: Vec<String>,
    /// Whether the events that the plugin guards may go ahead when the plugin is not running. This
    /// suits a plugin that only answers requests, where getting no answer already means no.
    pub skippable: bool,
    /// The grants that the plugin wants. A built-in receives them by default. For any other plugin
    /// they are only a request, and its entry must grant them.
    pub grants: Map<String, Value>,
    /// The limits that the plugin wants. As with `grants`, only a built-in receives them by
    /// default.
    pub limits: Map<String, Value>,
    /// If set, the plugin cannot be mounted, and this is the reason.
    pub error: Option<String>,
}

impl Manifest {
    /// Moves each of `interfaces` that extends another of them into that service's `extensions`.
    pub(super) fn nest_extensions(&self, mut interfaces: Vec<Interface>) -> Vec<Interface> {
        for (extension, service) in self.extensions.iter().filter(|(own, service)| own != service) {
            if interfaces.iter().any(|own| own.name == *service) {
                let nested =
                    interfaces.extract_if(.., |own| own.name == *extension).collect::<Vec<_>>();
                let extended = interfaces.iter_mut().filter(|own| own.name == *service);
                extended.for_each(|service| service.extensions.extend(nested.clone()));
            }
        }
        interfaces
    }

    /// Returns the `written` config with the schema's defaults filled in, after checking it against
    /// the schema.
    pub(super) fn configure(&self, written: Option<&Node>) -> Result<Value, Violation> {
        let mut config = written.map_or_else(|| json!({}), Node::value);
        let Some(schema) = &self.config else { return Ok(config) };
        cordis_schema::fill_defaults(schema, &mut config);
        while let Err(violation) = cordis_schema::check(schema, &config) {
            // A variable whose value looks like a number or a boolean was parsed as one. If the
            // schema expects a string there, convert the value back and check again.
            let guessed = written.is_some_and(|node| {
                matches!(node.nearest(&violation.path).shape, Shape::Guessed(_))
            });
            let pointer: String = violation
                .path
                .iter()
                .map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1")))
                .collect();
            let is_mistyped = |value: &&mut Value| {
                guessed && !value.is_string() && violation.message.contains("expected string")
            };
            match config.pointer_mut(&pointer).filter(is_mistyped) {
                Some(value) => *value = value.to_string().into(),
                None => return Err(violation),
            }
        }
        Ok(config)
    }
}

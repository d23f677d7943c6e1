//! What a plugin says about itself.

use cordis_schema::Violation;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::yaml::{Node, Shape};

/// The result of a plugin's `manifest` export, which `wit/kernel` describes.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Manifest {
    /// One line for people.
    pub description: String,
    /// The JSON Schema of its config.
    pub config: Option<Value>,
    /// Imports that it can run without.
    pub optional: Vec<String>,
    /// Imports that it does without, unless its entry has their `use` grant.
    pub if_granted: Vec<String>,
    /// More services to wait for.
    pub inject: Vec<String>,
    /// Exports that need no `use` grant.
    pub open: Vec<String>,
    /// Whether the events that it guards may go ahead without it.
    pub skippable: bool,
    /// A built-in has these. For anyone else they are a request.
    pub grants: Map<String, Value>,
    /// Like `grants`.
    pub limits: Map<String, Value>,
    /// Why it cannot be mounted at all.
    pub error: Option<String>,
}

impl Manifest {
    /// Fills in the defaults of `config`, and checks it.
    pub(super) fn configure(&self, written: Option<&Node>) -> Result<Value, Violation> {
        let mut config = written.map_or_else(|| json!({}), Node::value);
        let Some(schema) = &self.config else { return Ok(config) };
        cordis_schema::fill_defaults(schema, &mut config);
        while let Err(violation) = cordis_schema::check(schema, &config) {
            // A variable that looks like a number may have been meant as text.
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

//! What a plugin says about itself.

use serde::Deserialize;
use serde_json::{Map, Value, json};

/// The result of a plugin's `manifest` export, which `wit/kernel` describes.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Manifest {
    /// One line for people.
    pub description: String,
    /// The JSON Schema of its config.
    pub config: Option<Value>,
    /// Imports that the file need not provide.
    pub optional: Vec<String>,
    /// Exports that need no `use` grant.
    pub open: Vec<String>,
    /// Whether the events that it guards may go ahead without it.
    pub skippable: bool,
    /// A built-in has these. For anyone else they are a request.
    pub grants: Map<String, Value>,
    /// Like `grants`.
    pub limits: Map<String, Value>,
}

impl Manifest {
    /// Fills in the defaults of `config`, and checks it.
    pub(super) fn configure(
        &self,
        config: Option<Value>,
    ) -> Result<Value, cordis_schema::Violation> {
        let mut config = config.unwrap_or_else(|| json!({}));
        if let Some(schema) = &self.config {
            cordis_schema::fill_defaults(schema, &mut config);
            cordis_schema::check(schema, &config)?;
        }
        Ok(config)
    }
}

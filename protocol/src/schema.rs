//! What a generator needs beside the derived schemas: the rows of the two tables of events, and the
//! shapes that cannot be derived.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::Value;

/// Adds a type to a generator's definitions, and returns a schema that refers to it.
pub type SchemaOf = fn(&mut SchemaGenerator) -> Schema;

/// One row of [`EVENTS`](crate::EVENTS).
pub struct EventRow {
    /// Such as `tools/execute`.
    pub name: &'static str,
    /// `emit`, `parallel`, `serial` or `waterfall`.
    pub dispatch: &'static str,
    /// What a listener receives.
    pub payload: SchemaOf,
    /// What a listener returns. It is null for `emit` and `parallel`.
    pub answer: SchemaOf,
}

/// One row of [`LOG_EVENTS`](crate::LOG_EVENTS).
pub struct LogEventRow {
    /// The event's `type`, such as `turn/start`.
    pub kind: &'static str,
    /// The event's `data`.
    pub data: SchemaOf,
}

/// A call whose arguments may have failed their check.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
pub(crate) struct RequestedCall {
    /// Ties the call to its result.
    id: String,
    /// The tool.
    name: String,
    /// Usually an object. Arguments that are not JSON are here as a string.
    arguments: Value,
}

pub(crate) fn consent(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "oneOf": [
            { "const": true, "description": "Run this call." },
            {
                "const": "always",
                "description": "Run this call, and later calls of its tool in this conversation.",
            },
            { "const": false, "description": "Do not run it." },
        ],
    })
}

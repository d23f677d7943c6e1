//! Collects the JSON Schemas of the protocol.
//!
//! A type has two schemas. A field with a default is required in what a plugin receives, since it
//! is always written, and is optional in what a plugin returns.

use cordis_protocol::{EVENTS, LOG_EVENTS, Replayed, Request, Response, Stage};
use schemars::{SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

/// The name of the union of the agent's own log events.
pub const LOG_EVENT: &str = "LogEvent";

/// The schemas of what plugins receive, by name.
pub fn received() -> Map<String, Value> {
    let mut generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    for event in EVENTS {
        (event.payload)(&mut generator);
        // A listener receives a waterfall's answer from `next`.
        if event.dispatch == "waterfall" {
            (event.answer)(&mut generator);
        }
    }
    generator.subschema_for::<Request>();
    generator.subschema_for::<Replayed>();
    generator.subschema_for::<Stage>();
    let log_event = log_event(&mut generator);
    let mut schemas = generator.take_definitions(false);
    schemas.insert(LOG_EVENT.into(), log_event);
    schemas
}

/// The schemas of what plugins return, by name.
pub fn returned() -> Map<String, Value> {
    let mut generator = SchemaSettings::draft2020_12().for_deserialize().into_generator();
    for event in EVENTS {
        (event.answer)(&mut generator);
    }
    generator.subschema_for::<Response>();
    generator.take_definitions(false)
}

fn log_event(generator: &mut SchemaGenerator) -> Value {
    let cases = LOG_EVENTS.iter().map(|event| {
        json!({
            "type": "object",
            "properties": {
                "seq": { "type": "integer" },
                "type": { "const": event.kind },
                "time": { "type": "integer" },
                "data": (event.data)(generator),
            },
            "required": ["seq", "type", "time", "data"],
        })
    });
    json!({
        "description": "An `AnyLogEvent` of one of the agent's own types. Its `type` decides its `data`.",
        "oneOf": cases.collect::<Vec<_>>(),
    })
}

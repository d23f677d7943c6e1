//! All that the generated files describe: the events, the log's events and the named types.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result, ensure};
use cordis_protocol::{EVENTS, LOG_EVENTS, schema::SchemaOf};
use schemars::SchemaGenerator;
use serde_json::{Map, Value};

use crate::{
    schemas,
    types::{Documented, Type},
};

pub type Definitions = BTreeMap<String, Documented>;

pub struct Protocol {
    pub events: Vec<Event>,
    /// Each `type` of log event, and its `data`.
    pub log_events: Vec<(&'static str, Type)>,
    pub definitions: Definitions,
}

pub struct Event {
    pub name: &'static str,
    pub dispatch: &'static str,
    pub payload: Type,
    /// An `emit` or a `parallel` event has none.
    pub answer: Option<Type>,
}

impl Protocol {
    /// A type that plugins both receive and return is defined twice if its two forms differ. The
    /// form that they return then has `Input` after its name.
    pub fn read() -> Result<Self> {
        let mut definitions = read_all(&schemas::received())?;
        let returned = read_all(&schemas::returned())?;
        let differing = differing(&definitions, &returned);
        let use_inputs = |shape: &mut Type| {
            let names = shape.names_mut().into_iter();
            names.filter(|name| differing.contains(*name)).for_each(|name| name.push_str("Input"));
        };

        for (mut name, mut definition) in returned {
            use_inputs(&mut definition.shape);
            if differing.contains(&name) {
                definition.doc =
                    format!("`{name}` as a plugin may return it. What has a default is optional.");
                name.push_str("Input");
                ensure!(!definitions.contains_key(&name), "two types would be called `{name}`");
            }
            definitions.entry(name).or_insert(definition);
        }

        let mut events = Vec::new();
        for row in EVENTS {
            let (payload, mut answer) = (type_of(row.payload)?, type_of(row.answer)?);
            use_inputs(&mut answer);
            let answer = (answer != Type::Null).then_some(answer);
            events.push(Event { name: row.name, dispatch: row.dispatch, payload, answer });
        }
        let log_events = LOG_EVENTS.iter().map(|row| Ok((row.kind, type_of(row.data)?)));
        Ok(Self { events, log_events: log_events.collect::<Result<_>>()?, definitions })
    }
}

fn type_of(schema: SchemaOf) -> Result<Type> {
    Type::read(schema(&mut SchemaGenerator::default()).as_value())
}

fn read_all(schemas: &Map<String, Value>) -> Result<Definitions> {
    let definitions = schemas.iter().map(|(name, schema)| {
        Ok((name.clone(), Documented::read(schema).with_context(|| format!("in `{name}`"))?))
    });
    definitions.collect()
}

/// The names of the types whose two forms differ, either in themselves or in a type that they hold.
fn differing(received: &Definitions, returned: &Definitions) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    while let Some((name, _)) = returned.iter().find(|(name, lenient)| {
        let holds_one = lenient.shape.names().iter().any(|inner| found.contains(inner));
        let differs = received.get(*name).is_some_and(|exact| exact != *lenient || holds_one);
        differs && !found.contains(*name)
    }) {
        found.insert(name.clone());
    }
    found
}

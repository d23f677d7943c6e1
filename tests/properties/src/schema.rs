//! The checker of JSON Schema. Its own tests compare it with a full validator.

use cordis_schema::fill_defaults;
use serde_json::{Map, Value, json};

use crate::Choices;

const KEYS: [&str; 32] = [
    "a",
    "b",
    "type",
    "properties",
    "items",
    "prefixItems",
    "required",
    "enum",
    "const",
    "not",
    "allOf",
    "anyOf",
    "oneOf",
    "if",
    "then",
    "else",
    "minimum",
    "maximum",
    "multipleOf",
    "minLength",
    "pattern",
    "minItems",
    "uniqueItems",
    "contains",
    "additionalProperties",
    "patternProperties",
    "propertyNames",
    "dependentRequired",
    "dependentSchemas",
    "default",
    "$defs",
    "$ref",
];

fn value(choices: &mut Choices, depth: usize) -> Value {
    match choices.below(if depth == 0 { 4 } else { 8 }) {
        0 => choices.pick(&[None, Some(true), Some(false)]).into(),
        1 => choices.pick(&[0, 1, -1, 2, i64::MAX]).into(),
        2 => choices.pick(&[0.5, 1.0, 1e300]).into(),
        3 => choices
            .pick(&[
                "a",
                "",
                "é",
                "object",
                "integer",
                "string",
                "^a+$",
                "(",
                "#/$defs/a",
                "#/properties/b",
            ])
            .into(),
        4 => (0..choices.below(4)).map(|_| value(choices, depth - 1)).collect(),
        _ => {
            let field = |_| (choices.pick(&KEYS).to_owned(), value(choices, depth - 1));
            (0..3).map(field).collect::<Map<_, _>>().into()
        }
    }
}

pub fn check(input: &[u8]) {
    let mut choices = Choices::new(input);
    let written = serde_json::from_slice::<(Value, Value)>(input).ok();
    let (schema, mut instance) =
        written.unwrap_or_else(|| (value(&mut choices, 4), value(&mut choices, 3)));
    let fits = |schema: &Value| cordis_schema::check(schema, &instance).is_ok();
    let verdict = fits(&schema);

    // A reference would point elsewhere once the schema is wrapped.
    if !schema.to_string().contains("$ref")
        && input.len() < 200
        && (schema.is_object() || schema.is_boolean())
    {
        assert_eq!(fits(&json!({ "not": schema })), !verdict, "{instance} against {schema}");
        assert_eq!(
            fits(&json!({ "allOf": [schema, true] })),
            verdict,
            "{instance} against {schema}"
        );
        assert_eq!(
            fits(&json!({ "anyOf": [false, schema] })),
            verdict,
            "{instance} against {schema}"
        );
        assert!(!fits(&json!({ "oneOf": [schema, schema] })), "{instance} against {schema}");
    }
    assert!(fits(&json!({ "const": instance })) && fits(&json!({ "enum": [0, instance] })));

    // Defaults add to a value, and take nothing away.
    let before = instance.clone();
    fill_defaults(&schema, &mut instance);
    let is_kept =
        |(key, old): (&String, &Value)| old.is_object() || old.is_array() || instance[key] == *old;
    assert!(before.as_object().into_iter().flatten().all(is_kept), "{before} became {instance}");
}

use serde_json::{Value, json};

use crate::{check, fill_defaults};

#[test]
fn agrees_with_a_full_validator() {
    let leaves = json!([
        true, false, {"type": "integer"}, {"type": ["number", "null"]}, {"const": 1},
        {"enum": ["a", [1], {"a": 1}]}, {"minimum": 1, "exclusiveMaximum": 3},
        {"maximum": 1.5, "exclusiveMinimum": 0}, {"multipleOf": 0.5}, {"minLength": 2, "maxLength": 2},
        {"pattern": "^a{1,2}$"}, {"minItems": 1, "maxItems": 2}, {"uniqueItems": true},
        {"required": ["a"]}, {"minProperties": 1, "maxProperties": 1}, {"dependentRequired": {"a": ["b"]}}
    ]);
    let values = json!([
        null, true, 0, 1, 1.0, 1.5, 1.7, 3, "", "a", "aa", "éé", "abc", [], [1], [1.0], [1, 1.0], ["a", 2],
        [1, 2, 3], {}, {"a": 1}, {"a": "aa", "b": 2}, {"b": null}, {"aa": [1]}
    ]);
    let leaves = leaves.as_array().unwrap();
    let pairs = leaves.iter().flat_map(|a| leaves.iter().map(move |b| (a, b)));
    let schemas = pairs.flat_map(|(a, b)| {
        [
            json!({"allOf": [a], "not": b}),
            json!({"anyOf": [a, b]}),
            json!({"oneOf": [a, b]}),
            json!({"if": a, "then": b, "else": {"type": "string"}}),
            json!({"prefixItems": [a], "items": b}),
            json!({"contains": a, "maxContains": 1, "propertyNames": b}),
            json!({"properties": {"a": a}, "additionalProperties": b}),
            json!({"patternProperties": {"^a": {"$ref": "#/$defs/a"}}, "additionalProperties": b, "$defs": {"a": a}}),
        ]
    });
    for schema in schemas {
        let reference = jsonschema::validator_for(&schema).unwrap();
        for value in values.as_array().unwrap() {
            assert_eq!(
                check(&schema, value).is_ok(),
                reference.is_valid(value),
                "{value} against {schema}"
            );
        }
    }
}

#[test]
fn a_violation_names_the_field_and_the_fix() {
    let schema = json!({
        "properties": {"maxSteps": {"type": "integer"}, "inner": {"items": {"required": ["deep"]}}},
        "additionalProperties": false,
    });
    let error = |value| check(&schema, &value).unwrap_err().to_string();
    assert_eq!(error(json!({"maxSteps": "9"})), "maxSteps: expected integer, found string");
    assert_eq!(error(json!({"max_steps": 9})), "max_steps: unknown key. Did you mean `maxSteps`?");
    assert_eq!(error(json!({"inner": [{}]})), "inner.0.deep: is required");
}

#[test]
fn defaults_are_filled_at_every_depth() {
    let schema = json!({
        "properties": {"a": {"default": 1}, "b": {"default": 2}, "inner": {"$ref": "#/$defs/inner", "default": {}}},
        "$defs": {"inner": {"properties": {"deep": {"default": true}}}},
    });
    let mut value = json!({"b": 5});
    fill_defaults(&schema, &mut value);
    assert_eq!(value, json!({"a": 1, "b": 5, "inner": {"deep": true}}));
}

#[test]
fn a_schema_that_would_take_for_ever_is_refused() {
    let doubling = (0..40).map(|n| {
        let next = json!({"$ref": format!("#/$defs/{}", n + 1)});
        (n.to_string(), json!({"anyOf": [next, next]}))
    });
    let defs: Value = doubling.chain([("40".into(), json!(false))]).collect();
    for schema in [json!({"not": {"$ref": "#/$defs/0"}, "$defs": defs}), json!({"$ref": "#"})] {
        assert!(check(&schema, &json!(1)).unwrap_err().message.contains("too costly"));
    }
}

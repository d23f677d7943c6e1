//! Reads an argument that a model has written in the wrong JSON type, where its meaning is plain.

use cordis_sdk::Value;

/// The largest whole number that a float holds exactly.
const EXACT: f64 = (1u64 << 53) as f64;

/// Changes `"2"` and `2.0` to `2` where `schema` wants a whole number. Likewise, a number, a boolean,
/// a list or an object that was written as a string is parsed, unless a string is allowed there.
pub fn coerce(schema: &Value, value: &mut Value) {
    let wants = |kind: &str| allows(schema, kind);
    if let Value::String(text) = value
        && !wants("string")
        && let Ok(parsed) = text.parse::<Value>()
        && kinds(&parsed).iter().any(|kind| wants(kind))
    {
        *value = parsed;
    }
    match value {
        Value::Number(number) if number.is_f64() && wants("integer") => {
            let whole = number.as_f64().filter(|float| float.fract() == 0. && float.abs() <= EXACT);
            whole.into_iter().for_each(|float| *number = (float as i64).into());
        }
        Value::Array(items) => items.iter_mut().for_each(|item| coerce(&schema["items"], item)),
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(name, field)| coerce(&schema["properties"][name], field))
        }
        _ => {}
    }
}

/// Whether `schema`, or a branch of its `anyOf`, names the type `kind`.
fn allows(schema: &Value, kind: &str) -> bool {
    let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
    schema["type"] == kind
        || list("type").any(|own| own == kind)
        || list("anyOf").any(|branch| allows(branch, kind))
}

fn kinds(value: &Value) -> &'static [&'static str] {
    match value {
        Value::Number(_) => &["integer", "number"],
        Value::Bool(_) => &["boolean"],
        Value::Array(_) => &["array"],
        Value::Object(_) => &["object"],
        Value::Null | Value::String(_) => &[],
    }
}

#[test]
fn only_a_value_whose_meaning_is_plain_is_changed() {
    use cordis_sdk::json;
    let integer = json!({ "type": "integer" });
    for (schema, given, expected) in [
        (integer.clone(), json!("2"), "2"),
        (integer.clone(), json!("2.0"), "2"),
        (integer.clone(), json!(2.0), "2"),
        (integer.clone(), json!(2.5), "2.5"),
        (integer.clone(), json!("two"), "\"two\""),
        (integer.clone(), json!("true"), "\"true\""),
        (json!({ "anyOf": [integer, { "type": "null" }] }), json!("2"), "2"),
        (json!({ "type": ["integer", "string"] }), json!("2"), "\"2\""),
        (json!({}), json!("2"), "\"2\""),
        (
            json!({ "type": "array", "items": { "properties": { "n": integer } } }),
            json!("[{\"n\":\"2\"}]"),
            "[{\"n\":2}]",
        ),
    ] {
        let mut value = given.clone();
        coerce(&schema, &mut value);
        assert_eq!(value.to_string(), expected, "{given} as {schema}");
    }
}

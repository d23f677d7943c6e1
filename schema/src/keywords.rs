//! What each keyword asks of a value.

use regex_lite::RegexBuilder;
use serde_json::{Map, Value};

use crate::{VISIT, Violation, Walk, unknown_key};

/// The memory that one compiled `pattern` may take, which also bounds its work for each byte.
const PATTERN_SIZE: usize = 32 << 10;

type Outcome = Result<(), Violation>;

fn require(holds: bool, message: impl FnOnce() -> String) -> Outcome {
    if holds { Ok(()) } else { Err(Violation::new(message())) }
}

fn each<'a>(schema: &'a Value, keyword: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    schema[keyword].as_array().into_iter().flatten()
}

impl Walk<'_> {
    pub(crate) fn check(&mut self, schema: &Value, value: &Value) -> Outcome {
        self.descend(|walk| {
            require(*schema != false, || "nothing is allowed here".into())?;
            if let Some(referenced) = walk.referenced(schema)? {
                walk.check(referenced, value)?;
            }
            walk.identity(schema, value)?;
            match value {
                Value::Number(number) => bounds(schema, number.as_f64().unwrap_or_default()),
                Value::String(text) => walk.string(schema, text),
                Value::Array(items) => walk.array(schema, items),
                Value::Object(object) => walk.object(schema, object),
                Value::Null | Value::Bool(_) => Ok(()),
            }?;
            walk.logic(schema, value)
        })
    }

    fn identity(&mut self, schema: &Value, value: &Value) -> Outcome {
        self.spend(weight(&schema["type"]) + weight(&schema["const"]) + weight(&schema["enum"]))?;
        let types = schema["type"].as_str().into_iter();
        let types: Vec<&str> =
            types.chain(each(schema, "type").filter_map(Value::as_str)).collect();
        let found = type_of(value);
        let fits = |wanted: &&str| *wanted == found || (*wanted, found) == ("number", "integer");
        require(types.is_empty() || types.iter().any(fits), || {
            format!("expected {}, found {found}", types.join(" or "))
        })?;
        if let Some(only) = schema.get("const") {
            require(equal(only, value), || format!("expected {only}"))?;
        }
        if let Some(choices) = schema["enum"].as_array() {
            let fits = choices.iter().any(|choice| equal(choice, value));
            require(fits, || format!("expected one of {}", schema["enum"]))?;
        }
        Ok(())
    }

    fn logic(&mut self, schema: &Value, value: &Value) -> Outcome {
        each(schema, "allOf").try_for_each(|part| self.check(part, value))?;
        for keyword in ["anyOf", "oneOf"] {
            let outcomes = each(schema, keyword).map(|part| self.check(part, value));
            let (passed, failed): (Vec<_>, Vec<_>) = outcomes.partition(Result::is_ok);
            require(keyword == "anyOf" || passed.len() < 2, || "fits more than one choice".into())?;
            // The choice that got furthest into the value is the one that was probably meant.
            let nearest =
                failed.into_iter().rev().filter_map(Result::err).max_by_key(|v| v.path.len());
            nearest.filter(|_| passed.is_empty()).map_or(Ok(()), Err)?;
        }
        if let Some(forbidden) = schema.get("not") {
            require(self.check(forbidden, value).is_err(), || "this value is ruled out".into())?;
        }
        if let Some(condition) = schema.get("if") {
            let branch = if self.check(condition, value).is_ok() { "then" } else { "else" };
            self.check(&schema[branch], value)?;
        }
        Ok(())
    }

    fn string(&mut self, schema: &Value, text: &str) -> Outcome {
        if schema.get("minLength").or(schema.get("maxLength")).is_some() {
            self.spend(text.len() / 16)?;
            count(schema, ["minLength", "maxLength"], text.chars().count(), "characters")?;
        }
        let Some(pattern) = schema["pattern"].as_str() else { return Ok(()) };
        require(self.matches(pattern, text)?.unwrap_or(true), || {
            format!("does not match /{pattern}/")
        })
    }

    /// None if the pattern cannot be used.
    fn matches(&mut self, pattern: &str, text: &str) -> Result<Option<bool>, Violation> {
        // Counted repetitions make a program much longer than its text.
        let states = if pattern.contains('{') { PATTERN_SIZE / 32 } else { pattern.len() };
        self.spend(states.max(pattern.len()).saturating_mul(text.len() + 8))?;
        let regex = RegexBuilder::new(pattern).size_limit(PATTERN_SIZE).build();
        Ok(regex.ok().map(|regex| regex.is_match(text)))
    }

    fn array(&mut self, schema: &Value, items: &[Value]) -> Outcome {
        count(schema, ["minItems", "maxItems"], items.len(), "items")?;
        let rest = schema.get("items").into_iter().cycle();
        for ((index, item), part) in
            items.iter().enumerate().zip(each(schema, "prefixItems").chain(rest))
        {
            self.check(part, item).map_err(|violation| violation.inside(index))?;
        }
        if let Some(wanted) = schema.get("contains") {
            let found = items.iter().filter(|item| self.check(wanted, item).is_ok()).count();
            require(found > 0 || schema["minContains"] == 0, || "lacks a required item".into())?;
            count(schema, ["minContains", "maxContains"], found, "matching items")?;
        }
        for (index, item) in items.iter().enumerate().filter(|_| schema["uniqueItems"] == true) {
            self.spend(weight(item).saturating_mul(index + 1))?;
            let repeats = items[..index].iter().any(|earlier| equal(earlier, item));
            require(!repeats, || "is a repeat".into())
                .map_err(|violation| violation.inside(index))?;
        }
        Ok(())
    }

    fn object(&mut self, schema: &Value, object: &Map<String, Value>) -> Outcome {
        count(schema, ["minProperties", "maxProperties"], object.len(), "keys")?;
        // Unknown keys go first: a misspelt key is also a missing one, and this says more.
        for (key, value) in object {
            self.property(schema, key, value).map_err(|violation| violation.inside(key))?;
        }
        self.spend(weight(&schema["required"]) + weight(&schema["dependentRequired"]))?;
        let dependent = object.keys().flat_map(|key| each(&schema["dependentRequired"], key));
        for key in each(schema, "required").chain(dependent).filter_map(Value::as_str) {
            require(object.contains_key(key), || "is required".into())
                .map_err(|v| v.inside(key))?;
        }
        Ok(())
    }

    fn property(&mut self, schema: &Value, key: &str, value: &Value) -> Outcome {
        self.spend(key.len() + 1)?;
        if let Some(names) = schema.get("propertyNames") {
            self.check(names, &key.into())?;
        }
        let mut parts: Vec<&Value> = schema["properties"].get(key).into_iter().collect();
        for (pattern, part) in schema["patternProperties"].as_object().into_iter().flatten() {
            parts.extend(
                self.matches(pattern, key)?.map_or(Some(&Value::Null), |hit| hit.then_some(part)),
            );
        }
        if parts.is_empty() && schema["additionalProperties"] == false {
            let known = schema["properties"].as_object().into_iter().flat_map(Map::keys);
            self.spend(known.clone().map(|key| key.len() + 10 * VISIT).sum())?;
            return Err(Violation::new(unknown_key(key, known.map(String::as_str))));
        }
        if parts.is_empty() {
            parts.extend(schema.get("additionalProperties"));
        }
        parts.into_iter().try_for_each(|part| self.check(part, value))
    }
}

fn bounds(schema: &Value, number: f64) -> Outcome {
    type Rule = (&'static str, &'static str, fn(f64, f64) -> bool);
    const RULES: [Rule; 5] = [
        ("minimum", "at least", |n, bound| n >= bound),
        ("maximum", "at most", |n, bound| n <= bound),
        ("exclusiveMinimum", "more than", |n, bound| n > bound),
        ("exclusiveMaximum", "less than", |n, bound| n < bound),
        ("multipleOf", "a multiple of", |n, step| (n / step - (n / step).round()).abs() < 1e-9),
    ];
    RULES.iter().try_for_each(|(keyword, words, holds)| {
        let bound = &schema[keyword];
        require(bound.as_f64().is_none_or(|b| holds(number, b)), || {
            format!("must be {words} {bound}")
        })
    })
}

fn count(schema: &Value, [least, most]: [&str; 2], found: usize, unit: &str) -> Outcome {
    let (least, most, found) = (&schema[least], &schema[most], Some(found as u64));
    require(least.as_u64() <= found, || format!("needs at least {least} {unit}"))?;
    require(most.as_u64().or(found) >= found, || format!("takes at most {most} {unit}"))
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.as_f64().is_some_and(|n| n.fract() == 0.0) => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// Unlike `==`, this holds for `1` and `1.0`.
fn equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| equal(a, b)))
        }
        _ => a == b,
    }
}

/// What it costs to compare, copy or print `value`.
pub(crate) fn weight(value: &Value) -> usize {
    4 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(object) => object.iter().map(|(key, value)| key.len() + weight(value)).sum(),
        _ => 0,
    }
}

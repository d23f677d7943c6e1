//! WIT values as JSON, and their types as JSON Schema. Field names are in snake_case.
//!
//! | WIT | JSON |
//! |---|---|
//! | `record` | an object, without its `option`s that are none |
//! | `list`, `tuple`, `flags` | an array |
//! | `map` | an array of pairs |
//! | `enum`, and a `variant`'s case with no payload | its name |
//! | `variant`, `result` | `{"case": payload}` |
//! | `option` | its value, or null |

use heck::ToSnakeCase;
use serde_json::{Map, Value, json};
use wasmtime::component::{Type, Val};

type Result<T> = std::result::Result<T, String>;

/// The schema of an object with these fields, such as a function's parameters.
pub fn object_schema<'a>(fields: impl Iterator<Item = (&'a str, Type)>) -> Result<Value> {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for (name, ty) in fields {
        let ty = match ty {
            Type::Option(option) => option.ty(),
            ty => (required.push(name.to_snake_case()), ty).1,
        };
        properties.insert(name.to_snake_case(), schema(&ty)?);
    }
    Ok(
        json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false }),
    )
}

/// Returns the JSON Schema of `ty`. Fails for a type that has no JSON form.
pub fn schema(ty: &Type) -> Result<Value> {
    let integer = |min: i64, max: u64| json!({ "type": "integer", "minimum": min, "maximum": max });
    let array = |items: Value| json!({ "type": "array", "items": items });
    let tuple = |items: Vec<Value>| json!({ "type": "array", "minItems": items.len(), "maxItems": items.len(), "prefixItems": items, "items": {} });
    Ok(match ty {
        Type::Bool => json!({ "type": "boolean" }),
        Type::S8 => integer(i8::MIN.into(), 127),
        Type::U8 => integer(0, u8::MAX.into()),
        Type::S16 => integer(i16::MIN.into(), 32_767),
        Type::U16 => integer(0, u16::MAX.into()),
        Type::S32 | Type::S64 => json!({ "type": "integer" }),
        Type::U32 | Type::U64 => json!({ "type": "integer", "minimum": 0 }),
        Type::Float32 | Type::Float64 => json!({ "type": "number" }),
        Type::Char => json!({ "type": "string", "minLength": 1, "maxLength": 1 }),
        Type::String => json!({ "type": "string" }),
        Type::List(list) => array(schema(&list.ty())?),
        Type::Map(map) => array(tuple(vec![schema(&map.key())?, schema(&map.value())?])),
        Type::Tuple(types) => tuple(types.types().map(|ty| schema(&ty)).collect::<Result<_>>()?),
        Type::Record(record) => object_schema(record.fields().map(|field| (field.name, field.ty)))?,
        Type::Enum(cases) => json!({ "type": "string", "enum": cases.names().collect::<Value>() }),
        Type::Flags(flags) => {
            array(json!({ "type": "string", "enum": flags.names().collect::<Value>() }))
        }
        Type::Option(option) => json!({ "anyOf": [schema(&option.ty())?, { "type": "null" }] }),
        Type::Variant(_) | Type::Result(_) => {
            let case = |(name, payload): (String, Option<Type>)| match payload {
                Some(ty) => Ok(
                    json!({ "type": "object", "properties": { &name: schema(&ty)? }, "required": [name], "additionalProperties": false }),
                ),
                None => Ok(json!({ "type": "string", "enum": [name] })),
            };
            json!({ "anyOf": cases(ty).into_iter().map(case).collect::<Result<Value>>()? })
        }
        _ => {
            return Err("it has a resource, a stream or another type that is not plain data".into());
        }
    })
}

fn cases(ty: &Type) -> Vec<(String, Option<Type>)> {
    match ty {
        Type::Variant(variant) => variant.cases().map(|case| (case.name.into(), case.ty)).collect(),
        Type::Result(result) => vec![("ok".into(), result.ok()), ("err".into(), result.err())],
        _ => Vec::new(),
    }
}

/// Reads each of `fields` from the JSON `object`, as a value of that field's type.
pub fn fields<'a>(
    fields: impl Iterator<Item = (&'a str, Type)>,
    object: &Value,
) -> Result<Vec<(String, Val)>> {
    let field = |(name, ty): (&str, Type)| {
        let key = name.to_snake_case();
        Ok((name.to_owned(), read(&ty, &object[&key]).map_err(|why| format!("{key}: {why}"))?))
    };
    fields.map(field).collect()
}

/// The value of type `ty` that `json` stands for.
pub fn read(ty: &Type, json: &Value) -> Result<Val> {
    let wrong = || format!("{json} does not fit its type");
    let items = || json.as_array().ok_or_else(wrong);
    let text = || json.as_str().ok_or_else(wrong);
    // A number such as 3.0 is an integer to JSON Schema.
    let whole = || json.as_f64().filter(|number| number.fract() == 0.).map(|number| number as i128);
    let integer = || json.as_number().and_then(serde_json::Number::as_i128).or_else(whole);
    macro_rules! integer {
        ($case:ident) => {
            Val::$case(
                integer()
                    .ok_or_else(wrong)?
                    .try_into()
                    .map_err(|_| format!("{json} is out of range"))?,
            )
        };
    }
    Ok(match ty {
        Type::Bool => Val::Bool(json.as_bool().ok_or_else(wrong)?),
        Type::S8 => integer!(S8),
        Type::U8 => integer!(U8),
        Type::S16 => integer!(S16),
        Type::U16 => integer!(U16),
        Type::S32 => integer!(S32),
        Type::U32 => integer!(U32),
        Type::S64 => integer!(S64),
        Type::U64 => integer!(U64),
        Type::Float32 => Val::Float32(json.as_f64().ok_or_else(wrong)? as f32),
        Type::Float64 => Val::Float64(json.as_f64().ok_or_else(wrong)?),
        Type::Char => Val::Char(text()?.parse().map_err(|_| wrong())?),
        Type::String => Val::String(text()?.into()),
        Type::List(list) => {
            let ty = list.ty();
            Val::List(items()?.iter().map(|item| read(&ty, item)).collect::<Result<_>>()?)
        }
        Type::Map(map) => {
            let pair =
                |pair: &Value| Ok((read(&map.key(), &pair[0])?, read(&map.value(), &pair[1])?));
            Val::Map(items()?.iter().map(pair).collect::<Result<_>>()?)
        }
        Type::Tuple(tuple) => Val::Tuple(
            tuple
                .types()
                .enumerate()
                .map(|(at, ty)| read(&ty, &json[at]))
                .collect::<Result<_>>()?,
        ),
        Type::Record(record) => {
            Val::Record(fields(record.fields().map(|field| (field.name, field.ty)), json)?)
        }
        Type::Enum(cases) => {
            Val::Enum(cases.names().find(|name| json == name).ok_or_else(wrong)?.into())
        }
        Type::Flags(flags) => {
            let flag = |item: &Value| {
                flags.names().find(|name| item == name).map(String::from).ok_or_else(wrong)
            };
            Val::Flags(items()?.iter().map(flag).collect::<Result<_>>()?)
        }
        Type::Option(_) if json.is_null() => Val::Option(None),
        Type::Option(option) => Val::Option(Some(read(&option.ty(), json)?.into())),
        Type::Variant(_) | Type::Result(_) => {
            let is_meant = |(name, _): &(String, _)| json == name || json.get(name).is_some();
            let (name, payload) = cases(ty).into_iter().find(is_meant).ok_or_else(wrong)?;
            let payload = payload.map(|ty| read(&ty, &json[&name]).map(Box::new)).transpose()?;
            match ty {
                Type::Result(_) => {
                    Val::Result(if name == "ok" { Ok(payload) } else { Err(payload) })
                }
                _ => Val::Variant(name, payload),
            }
        }
        _ => return Err(wrong()),
    })
}

/// Converts a WIT value to JSON. Resource handles, NaN and infinities become null.
pub fn write(value: Val) -> Value {
    let case = |name: String, payload: Option<Box<Val>>| match payload {
        Some(payload) => Map::from_iter([(name, write(*payload))]).into(),
        None => name.into(),
    };
    match value {
        Val::Bool(value) => value.into(),
        Val::S8(value) => value.into(),
        Val::U8(value) => value.into(),
        Val::S16(value) => value.into(),
        Val::U16(value) => value.into(),
        Val::S32(value) => value.into(),
        Val::U32(value) => value.into(),
        Val::S64(value) => value.into(),
        Val::U64(value) => value.into(),
        // Convert through the shortest decimal text, so that 0.1 does not become
        // 0.10000000149011612.
        Val::Float32(value) => value.to_string().parse::<f64>().ok().into(),
        Val::Float64(value) => value.into(),
        Val::Char(value) => value.to_string().into(),
        Val::String(text) | Val::Enum(text) => text.into(),
        Val::List(items) | Val::Tuple(items) | Val::FixedLengthList(items) => {
            items.into_iter().map(write).collect()
        }
        Val::Map(pairs) => {
            pairs.into_iter().map(|(key, value)| json!([write(key), write(value)])).collect()
        }
        Val::Record(fields) => {
            let given = fields.into_iter().filter(|(_, value)| !matches!(value, Val::Option(None)));
            given.map(|(name, value)| (name.to_snake_case(), write(value))).collect()
        }
        Val::Flags(names) => names.into(),
        Val::Option(value) => value.map_or(Value::Null, |value| write(*value)),
        Val::Variant(name, payload) => case(name, payload),
        Val::Result(Ok(payload)) => case("ok".into(), payload),
        Val::Result(Err(payload)) => case("err".into(), payload),
        _ => Value::Null,
    }
}

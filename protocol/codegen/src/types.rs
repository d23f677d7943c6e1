//! A model of the JSON shapes that the protocol uses, read from JSON Schema.

use anyhow::{Context as _, Result, bail};
use serde_json::Value;

/// The shape of a JSON value.
#[derive(Clone, PartialEq)]
pub enum Type {
    Any,
    Null,
    Boolean,
    Integer,
    Number,
    String,
    /// Exactly this string or boolean.
    Literal(Value),
    /// The definition with this name.
    Named(String),
    List(Box<Type>),
    /// An object with any keys, whose values have this type.
    Map(Box<Type>),
    Object(Object),
    Union(Vec<Documented>),
}

/// An object with known keys.
#[derive(Clone, PartialEq)]
pub struct Object {
    /// The name of a definition whose fields the object has as well.
    pub base: Option<String>,
    pub fields: Vec<Field>,
}

#[derive(Clone, PartialEq)]
pub struct Field {
    pub name: String,
    pub is_required: bool,
    pub doc: String,
    pub shape: Type,
}

/// A definition, or one case of a union.
#[derive(Clone, PartialEq)]
pub struct Documented {
    /// The doc comment, on one line. It is empty if there is none.
    pub doc: String,
    pub shape: Type,
}

impl Documented {
    pub fn read(schema: &Value) -> Result<Self> {
        Ok(Self { doc: doc(schema), shape: Type::read(schema)? })
    }
}

impl Type {
    /// Fails for a shape that the model lacks, so that it is not silently printed as `any`.
    pub fn read(schema: &Value) -> Result<Self> {
        let bare = |shape| Documented { doc: String::new(), shape };
        if let Some(value) = schema.get("const") {
            return Ok(Self::Literal(value.clone()));
        }
        if let Some(values) = schema["enum"].as_array() {
            return Ok(Self::Union(values.iter().cloned().map(Self::Literal).map(bare).collect()));
        }
        if let Some(cases) = schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
            return cases.iter().map(Documented::read).collect::<Result<_>>().map(Self::Union);
        }
        match &schema["type"] {
            Value::Array(kinds) => {
                let cases = kinds.iter().map(|kind| Self::of_kind(kind, schema).map(bare));
                cases.collect::<Result<_>>().map(Self::Union)
            }
            Value::Null if schema.get("allOf").is_none() => {
                Ok(reference(schema).map_or(Self::Any, Self::Named))
            }
            kind => Self::of_kind(kind, schema),
        }
    }

    fn of_kind(kind: &Value, schema: &Value) -> Result<Self> {
        Ok(match kind.as_str() {
            Some("null") => Self::Null,
            Some("boolean") => Self::Boolean,
            Some("integer") => Self::Integer,
            Some("number") => Self::Number,
            Some("string") => Self::String,
            Some("array") => Self::List(Self::read(&schema["items"])?.into()),
            Some("object") => match schema.get("additionalProperties") {
                None | Some(Value::Bool(false)) => Self::Object(Object::read(schema)?),
                Some(values) => Self::Map(Self::read(values)?.into()),
            },
            _ => bail!("the generator does not know this kind of schema: {schema}"),
        })
    }

    fn without_null(self) -> Self {
        let Self::Union(mut cases) = self else { return self };
        cases.retain(|case| case.shape != Self::Null);
        match &cases[..] {
            [only] => only.shape.clone(),
            _ => Self::Union(cases),
        }
    }

    /// The names of the definitions that this type refers to, to be read or replaced.
    pub fn names_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::Named(name) => vec![name],
            Self::List(inner) | Self::Map(inner) => inner.names_mut(),
            Self::Object(Object { base, fields }) => {
                let in_fields = fields.iter_mut().flat_map(|field| field.shape.names_mut());
                base.iter_mut().chain(in_fields).collect()
            }
            Self::Union(cases) => {
                cases.iter_mut().flat_map(|case| case.shape.names_mut()).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The names of the definitions that this type refers to.
    pub fn names(&self) -> Vec<String> {
        self.clone().names_mut().into_iter().map(std::mem::take).collect()
    }
}

impl Object {
    fn read(schema: &Value) -> Result<Self> {
        let mut fields = Vec::new();
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            let required = schema["required"].as_array();
            let is_required = required.is_some_and(|names| names.iter().any(|key| key == name));
            let shape = Type::read(property).with_context(|| format!("in the field `{name}`"))?;
            // An optional field is left out, and is never written as null.
            let shape = if is_required { shape } else { shape.without_null() };
            fields.push(Field { name: name.clone(), is_required, doc: doc(property), shape });
        }
        Ok(Self { base: reference(schema), fields })
    }
}

fn reference(schema: &Value) -> Option<String> {
    Some(schema["$ref"].as_str()?.strip_prefix("#/$defs/")?.into())
}

/// The description on one line, without the brackets of rustdoc's links.
fn doc(schema: &Value) -> String {
    let words: Vec<_> = schema["description"].as_str().unwrap_or("").split_whitespace().collect();
    words.join(" ").replace("[`", "`").replace("`]", "`")
}

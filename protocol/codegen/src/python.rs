//! Prints `cordis_protocol.py`, laid out as `ruff format` would leave it.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result, bail, ensure};
use heck::ToUpperCamelCase as _;
use serde_json::Value;

use crate::{
    NOTICE,
    protocol::{Definitions, Protocol},
    text::{WIDTH, join, wrap},
    types::{Documented, Field, Object, Type},
};

const INDENT: &str = "    ";
/// Python's lower-case keywords. A class cannot declare a field with such a name.
const KEYWORDS: &str = "and as assert async await break class continue def del elif else except \
    finally for from global if import in is lambda nonlocal not or pass raise return try while with yield";

pub fn file(protocol: &Protocol) -> Result<String> {
    let head = format!(
        "# {NOTICE}\n\"\"\"The agent's messages, log events and event payloads, as types.\"\"\"\n\n\
         from typing import Any, Literal, NotRequired, TypedDict\n"
    );
    let definitions = &protocol.definitions;
    let mut module = Module { definitions, seen: BTreeSet::new(), statements: vec![head] };
    for name in definitions.keys() {
        module.define(name).with_context(|| format!("cannot write `{name}` in Python"))?;
    }
    Ok(module.statements.join("\n\n"))
}

struct Module<'a> {
    definitions: &'a Definitions,
    seen: BTreeSet<String>,
    statements: Vec<String>,
}

impl Module<'_> {
    /// Adds a definition after those that it refers to, since Python evaluates them in order.
    fn define(&mut self, name: &str) -> Result<()> {
        if !self.seen.insert(name.into()) {
            return Ok(());
        }
        let Documented { doc, shape } = self.definitions.get(name).context("it has no schema")?;
        shape.names().iter().try_for_each(|inner| self.define(inner))?;
        let statement = match shape {
            Type::Object(object) => typed_dict(name, doc, object)?,
            Type::Union(cases) => self.union(name, cases)? + &docstring("", doc),
            _ => format!("{name} = {}\n{}", annotation(shape)?, docstring("", doc)),
        };
        self.statements.push(statement);
        Ok(())
    }

    fn union(&mut self, name: &str, cases: &[Documented]) -> Result<String> {
        let (mut literals, mut members) = (Vec::new(), Vec::new());
        for case in cases {
            match &case.shape {
                Type::Literal(value) => literals.push((literal(value), &case.doc)),
                _ => members.push(self.member(name, case)?),
            }
        }
        if members.is_empty() {
            let lines =
                literals.iter().map(|(value, doc)| format!("{}{INDENT}{value},\n", comment(doc)));
            return Ok(format!("{name} = Literal[\n{}]\n", join(lines, "")));
        }
        if !literals.is_empty() {
            let values = literals.into_iter().map(|(value, _)| value);
            members.push(format!("Literal[{}]", join(values, ", ")));
        }
        let line = members.join(" | ");
        Ok(if name.len() + " = ".len() + line.len() <= WIDTH {
            format!("{name} = {line}\n")
        } else if INDENT.len() + line.len() <= WIDTH {
            format!("{name} = (\n{INDENT}{line}\n)\n")
        } else {
            format!("{name} = (\n{INDENT}{}\n)\n", members.join(&format!("\n{INDENT}| ")))
        })
    }

    /// Python has no anonymous objects. So an object in a union becomes a class, which is named
    /// after the union and the object's tag, or else its first field.
    fn member(&mut self, union: &str, Documented { doc, shape }: &Documented) -> Result<String> {
        let Type::Object(object) = shape else { return annotation(shape) };
        let tag = object.fields.iter().find_map(|field| match &field.shape {
            Type::Literal(Value::String(tag)) => Some(tag),
            _ => None,
        });
        let first = object.fields.first().map(|field| &field.name);
        let label = tag.or(first).context("one of its cases has no fields")?;
        let name = format!("{union}{}", label.to_upper_camel_case());
        let is_free = !self.definitions.contains_key(&name) && self.seen.insert(name.clone());
        ensure!(is_free, "two types would be called `{name}`");
        self.statements.push(typed_dict(&name, doc, object)?);
        Ok(name)
    }
}

fn typed_dict(name: &str, doc: &str, object: &Object) -> Result<String> {
    if object.fields.iter().any(|field| KEYWORDS.split(' ').any(|word| word == field.name)) {
        return Ok(typed_dict_call(name, object)? + &docstring("", doc));
    }
    let mut fields = String::new();
    for field in &object.fields {
        fields += &format!("{INDENT}{}: {}\n", field.name, field_annotation(field)?);
        fields += &docstring(INDENT, &field.doc);
    }
    let body = [docstring(INDENT, doc), fields].into_iter().filter(|part| !part.is_empty());
    let base = object.base.as_deref().unwrap_or("TypedDict");
    Ok(format!("class {name}({base}):\n{}", join(body, "\n")))
}

/// The form of a `TypedDict` that allows any key.
fn typed_dict_call(name: &str, object: &Object) -> Result<String> {
    ensure!(object.base.is_none(), "a type with a keyword for a field cannot extend another");
    let mut fields = String::new();
    for field in &object.fields {
        fields += &wrap("        # ", &field.doc);
        fields += &format!("        \"{}\": {},\n", field.name, field_annotation(field)?);
    }
    Ok(format!("{name} = TypedDict(\n    \"{name}\",\n    {{\n{fields}    }},\n)\n"))
}

fn field_annotation(field: &Field) -> Result<String> {
    let inner = annotation(&field.shape)?;
    Ok(if field.is_required { inner } else { format!("NotRequired[{inner}]") })
}

fn annotation(shape: &Type) -> Result<String> {
    Ok(match shape {
        Type::Any => "Any".into(),
        Type::Null => "None".into(),
        Type::Boolean => "bool".into(),
        Type::Integer => "int".into(),
        Type::Number => "float".into(),
        Type::String => "str".into(),
        Type::Literal(value) => format!("Literal[{}]", literal(value)),
        Type::Named(name) => name.clone(),
        Type::List(item) => format!("list[{}]", annotation(item)?),
        Type::Map(value) => format!("dict[str, {}]", annotation(value)?),
        Type::Object(_) => bail!("an object inside another needs a name"),
        Type::Union(cases) => {
            let members = cases.iter().map(|case| annotation(&case.shape));
            members.collect::<Result<Vec<_>>>()?.join(" | ")
        }
    })
}

fn literal(value: &Value) -> String {
    match value {
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        _ => value.to_string(),
    }
}

fn comment(doc: &str) -> String {
    wrap(&format!("{INDENT}# "), doc)
}

fn docstring(indent: &str, doc: &str) -> String {
    let line = format!("{indent}\"\"\"{doc}\"\"\"");
    if doc.is_empty() {
        String::new()
    } else if line.len() <= WIDTH {
        line + "\n"
    } else {
        format!("{indent}\"\"\"\n{}{indent}\"\"\"\n", wrap(indent, doc))
    }
}

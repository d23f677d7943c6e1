//! Prints `protocol.d.ts`.

use crate::{
    NOTICE,
    protocol::Protocol,
    text::{WIDTH, join, wrap},
    types::{Documented, Field, Object, Type},
};

pub fn file(protocol: &Protocol) -> String {
    let events = &protocol.events;
    let payloads = events.iter().map(|event| (event.name, &event.payload));
    let answers = events.iter().filter_map(|event| Some((event.name, event.answer.as_ref()?)));
    let head = [
        format!("// {NOTICE}\n"),
        table("Payloads", "What a listener receives, by the event's name.", payloads),
        table("Answers", "What a listener answers a `serial` or `waterfall` event with.", answers),
    ];
    let definitions = protocol.definitions.iter().map(|(name, item)| definition(name, item));
    join(head.into_iter().chain(definitions), "\n")
}

fn table<'a>(name: &str, doc: &str, rows: impl Iterator<Item = (&'a str, &'a Type)>) -> String {
    let rows = rows.map(|(event, shape)| format!("  '{event}': {}\n", inline(shape)));
    format!("{}export interface {name} {{\n{}}}\n", comment("", doc), join(rows, ""))
}

/// An object is an alias, because an interface could not be passed as a `Record<string, unknown>`.
fn definition(name: &str, Documented { doc, shape }: &Documented) -> String {
    let body = match shape {
        Type::Union(cases) => join(cases.iter().map(case), ""),
        _ => format!(" {}", expanded("", shape)),
    };
    format!("{}export type {name} ={body}\n", comment("", doc))
}

fn case(Documented { doc, shape }: &Documented) -> String {
    format!("\n{}  | {}", comment("  ", doc), expanded("    ", shape))
}

/// Gives each field of an object a line of its own, if any of them has a comment.
fn expanded(indent: &str, shape: &Type) -> String {
    match shape {
        Type::Object(object) if object.fields.iter().any(|field| !field.doc.is_empty()) => {
            let inner = format!("{indent}  ");
            let line = |it: &Field| format!("{}{inner}{}\n", comment(&inner, &it.doc), field(it));
            let lines = join(object.fields.iter().map(line), "");
            format!("{{\n{lines}{indent}}}{}", base(object))
        }
        _ => inline(shape),
    }
}

fn inline(shape: &Type) -> String {
    match shape {
        Type::Any => "any".into(),
        Type::Null => "null".into(),
        Type::Boolean => "boolean".into(),
        Type::Integer | Type::Number => "number".into(),
        Type::String => "string".into(),
        Type::Literal(value) => value.to_string().replace('"', "'"),
        Type::Named(name) => name.clone(),
        Type::List(item) if matches!(**item, Type::Union(_)) => format!("({})[]", inline(item)),
        Type::List(item) => format!("{}[]", inline(item)),
        Type::Map(value) => format!("Record<string, {}>", inline(value)),
        Type::Object(object) if object.fields.is_empty() => format!("{{}}{}", base(object)),
        Type::Object(object) => {
            format!("{{ {} }}{}", join(object.fields.iter().map(field), "; "), base(object))
        }
        Type::Union(cases) => join(cases.iter().map(|case| inline(&case.shape)), " | "),
    }
}

fn field(Field { name, is_required, shape, .. }: &Field) -> String {
    format!("{name}{}: {}", if *is_required { "" } else { "?" }, inline(shape))
}

fn base(object: &Object) -> String {
    object.base.as_ref().map(|name| format!(" & {name}")).unwrap_or_default()
}

fn comment(indent: &str, doc: &str) -> String {
    let line = format!("{indent}/** {doc} */");
    if doc.is_empty() {
        String::new()
    } else if line.len() <= WIDTH {
        line + "\n"
    } else {
        format!("{indent}/**\n{}{indent} */\n", wrap(&format!("{indent} * "), doc))
    }
}

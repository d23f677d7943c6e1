//! Prints `docs/protocol.md`.

use crate::{
    NOTICE,
    protocol::{Event, Protocol},
    schemas::LOG_EVENT,
    text::{join, wrap},
    types::{Documented, Field, Type},
};

pub fn file(protocol: &Protocol) -> String {
    let events = join(protocol.events.iter().map(event), "");
    let log_events = protocol.log_events.iter();
    let log_events = log_events.map(|(kind, data)| format!("| `{kind}` | {} |\n", inline(data)));
    // The table of log events says all that their union would.
    let types = protocol.definitions.iter().filter(|(name, _)| *name != LOG_EVENT);
    format!(
        include_str!("protocol.md.in"),
        notice = NOTICE,
        events = events,
        log_events = join(log_events, ""),
        types = join(types.map(|(name, item)| definition(name, item)), "\n").trim_end(),
    )
}

fn event(Event { name, dispatch, payload, answer }: &Event) -> String {
    let answer = answer.as_ref().map(inline).unwrap_or_default();
    format!("| `{name}` | `{dispatch}` | {} | {answer} |\n", inline(payload))
}

fn definition(name: &str, Documented { doc, shape }: &Documented) -> String {
    let body = match shape {
        Type::Object(object) if object.fields.is_empty() => "It has no fields.\n".into(),
        Type::Object(object) => {
            let row =
                |it: &Field| format!("| {} | {} | {} |\n", key(it), inline(&it.shape), it.doc);
            let rows = join(object.fields.iter().map(row), "");
            format!("| Field | Type | Meaning |\n|---|---|---|\n{rows}")
        }
        Type::Union(cases) => {
            format!("| One of | Meaning |\n|---|---|\n{}", join(cases.iter().map(case), ""))
        }
        _ => format!("{}\n", inline(shape)),
    };
    format!("### {name}\n\n{}\n{body}", wrap("", doc))
}

fn case(Documented { doc, shape }: &Documented) -> String {
    let mut meaning = doc.clone();
    if let Type::Object(object) = shape {
        for field in object.fields.iter().filter(|field| !field.doc.is_empty()) {
            meaning += &format!(" `{}`: {}", field.name, field.doc);
        }
    }
    format!("| {} | {meaning} |\n", inline(shape))
}

fn key(field: &Field) -> String {
    format!("`{}{}`", field.name, if field.is_required { "" } else { "?" })
}

fn inline(shape: &Type) -> String {
    match shape {
        Type::Any => "any JSON".into(),
        Type::Null => "null".into(),
        Type::Boolean => "boolean".into(),
        Type::Integer => "integer".into(),
        Type::Number => "number".into(),
        Type::String => "string".into(),
        Type::Literal(value) => format!("`{value}`"),
        Type::Named(name) => format!("[{name}](#{})", name.to_lowercase()),
        Type::List(item) => format!("list of {}", inline(item)),
        Type::Map(value) if **value == Type::Any => "object".into(),
        Type::Map(value) => format!("map from string to {}", inline(value)),
        Type::Object(object) => {
            let fields =
                object.fields.iter().map(|it| format!("{}: {}", key(it), inline(&it.shape)));
            let base = object.base.iter().cloned().map(Type::Named);
            let base = base.map(|base| format!("the fields of {}", inline(&base)));
            format!("{{{}}}", join(fields.chain(base), ", "))
        }
        Type::Union(cases) => join(cases.iter().map(|case| inline(&case.shape)), " or "),
    }
}

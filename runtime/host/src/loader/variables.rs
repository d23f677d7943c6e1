//! Expands the environment variables `${VAR}` and `${VAR:-default}` in the values of a config file.
//! `$${` is the escape for a literal `${`.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use serde_json::Value;

use super::yaml::{Node, Shape};

/// Expands each string in `node` that was written in a file, and adds the names it read to `used`.
pub(super) fn expand(node: &mut Node, used: &mut BTreeSet<String>) -> Result<()> {
    match &mut node.shape {
        Shape::List(items) => items.iter_mut().try_for_each(|item| expand(item, used)),
        Shape::Map(fields) => fields.iter_mut().try_for_each(|(_, field)| expand(field, used)),
        Shape::Value(Value::String(text)) if node.place.is_in_file() && text.contains("${") => {
            let is_whole = text
                .strip_prefix("${")
                .and_then(reference)
                .is_some_and(|(.., rest)| rest.is_empty());
            let text = match substitute(text, used) {
                Ok(text) => text,
                Err(name) => bail!(
                    "{}: the variable {name} is not set. Set it, give a default as in ${{{name}:-value}}, or write $${{ for a plain ${{",
                    node.place
                ),
            };
            let typed = text
                .parse::<Value>()
                .ok()
                .filter(|value| is_whole && (value.is_number() || value.is_boolean()));
            node.shape = typed
                .filter(|value| *value.to_string() == text)
                .map_or(Shape::Value(text.into()), Shape::Guessed);
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Replaces each variable in `text` with its value. The error is the name of a variable that is not
/// set and has no default.
fn substitute(mut text: &str, used: &mut BTreeSet<String>) -> Result<String, String> {
    let mut done = String::new();
    while let Some((before, after)) = text.split_once("${") {
        let escaped = before.strip_suffix('$');
        done += escaped.unwrap_or(before);
        let Some((name, default, rest)) = reference(after).filter(|_| escaped.is_none()) else {
            done += "${";
            text = after;
            continue;
        };
        used.insert(name.to_owned());
        let value = std::env::var(name).ok().filter(|value| !value.is_empty() || default.is_none());
        done += value.as_deref().or(default).ok_or(name)?;
        text = rest;
    }
    Ok(done + text)
}

/// Splits what follows a `${` into the name, the default, and the text after the `}`.
fn reference(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let (name, after) = text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?);
    let (default, rest) = match after.strip_prefix(":-") {
        Some(after) => after.split_once('}').map(|(default, rest)| (Some(default), rest))?,
        None => (None, after.strip_prefix('}')?),
    };
    name.starts_with(|c: char| !c.is_ascii_digit()).then_some((name, default, rest))
}

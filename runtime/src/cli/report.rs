//! Describes configs and plugins for people.

use std::fmt::Write;

use serde_json::{Map, Value};

use crate::{
    kernel::Interface,
    loader::{Config, Inspected, Resolved},
};

/// What `runtime check` prints, and whether every entry has the providers that it needs.
pub(super) fn check(config: &Config) -> (String, bool) {
    let (mut text, mut complete) = (String::new(), true);
    for (Resolved { spec, manifest, grants }, providers) in
        config.entries.iter().zip(&config.providers)
    {
        let _ = writeln!(text, "{} ({})", spec.id, spec.name);
        rows(&mut text, "provides", spec.exports.iter().map(|export| export.key()));
        let injects = spec.imports.iter().zip(providers).map(|(import, provider)| match provider {
            Some(id) => format!("{} from {id}", import.key()),
            None if spec.optional.contains(&import.name) => {
                format!("{}, optional and absent", import.key())
            }
            None => {
                complete = false;
                format!("{}, which no entry provides: it would stay pending", import.key())
            }
        });
        rows(&mut text, "injects", injects);
        let given = grants.given();
        rows(&mut text, "grants", lines(&given));
        let mut refused = manifest.grants.clone();
        refused.retain(|key, _| !given.contains_key(key));
        rows(&mut text, "asks for", lines(&refused));
    }
    (text, complete)
}

/// What `runtime inspect` prints.
pub(super) fn inspect(name: &str, Inspected { digest, code, manifest }: &Inspected) -> String {
    let mut text = format!("{name}\n");
    let service = |service: &Interface| {
        let functions =
            service.functions.iter().map(|(name, signature)| format!("  {name}: {signature}"));
        [service.key()].into_iter().chain(functions).collect::<Vec<_>>()
    };
    rows(&mut text, "says", manifest.description.lines().map(str::to_owned));
    rows(&mut text, "sha256", [digest.clone()].into_iter());
    rows(&mut text, "provides", code.exports.iter().flat_map(service));
    rows(&mut text, "injects", code.imports.iter().flat_map(service));
    rows(&mut text, "imports", code.host_imports().into_iter());
    rows(
        &mut text,
        "config",
        manifest.config.iter().filter_map(|c| c["properties"].as_object()).flat_map(lines),
    );
    rows(&mut text, "asks for", lines(&manifest.grants));
    rows(&mut text, "limits", lines(&manifest.limits));
    text
}

/// Each key as a line that can be pasted under `grants:` or `limits:`.
fn lines(fields: &Map<String, Value>) -> impl Iterator<Item = String> {
    fields.iter().map(|(key, value)| format!("{}: {value}", key.escape_debug()))
}

fn rows(text: &mut String, label: &str, values: impl Iterator<Item = String>) {
    for (value, label) in values.zip([label].into_iter().chain(std::iter::repeat(""))) {
        let _ = writeln!(text, "  {label:<9} {value}");
    }
}

//! Describes configs and plugins for people.

use std::{collections::HashMap, fmt::Write};

use serde_json::{Map, Value};

use cordis_host::loader::{Config, Inspected, Requested, Resolved};
use cordis_kernel::{Id, Interface};

/// What `runtime check` prints, and whether every entry has the providers that it needs.
pub(super) fn check(config: &Config) -> (String, bool) {
    let (mut text, pending) = (String::new(), pending(config));
    for (Resolved { spec, wanted, grants }, providers) in
        config.entries.iter().zip(&config.providers)
    {
        let _ = writeln!(text, "{} ({})", spec.id, spec.name);
        rows(&mut text, "provides", spec.exports.iter().map(|export| export.key()));
        let injects = spec.imports.iter().zip(providers).map(|(import, provider)| match provider {
            Some(id) => format!("{} from {id}", import.key()),
            None if spec.optional.contains(&import.name) => {
                format!("{}, optional and absent", import.key())
            }
            None => format!("{}, which no entry provides", import.key()),
        });
        rows(&mut text, "injects", injects);
        rows(&mut text, "pending", pending.get(&spec.id).cloned().into_iter());
        rows(
            &mut text,
            "config",
            [spec.config.to_string()].into_iter().filter(|config| config != "{}"),
        );
        let given = grants.given();
        rows(&mut text, "grants", lines(&given));
        let mut refused = wanted.clone();
        refused.retain(|key, value| {
            !given.contains_key(key) && !value.as_array().is_some_and(Vec::is_empty)
        });
        rows(&mut text, "asks for", lines(&refused));
    }
    (text, pending.is_empty())
}

/// What the user is shown before being asked to trust a config.
pub(super) fn requested(entries: &[Requested]) -> String {
    let mut text = String::new();
    for Requested { id, name, config, grants } in entries {
        let _ = writeln!(text, "{id} ({name})");
        let mut config = config.clone();
        // The files of `--attach` would push everything else off the screen.
        if let Some(Value::Array(images)) =
            config.get_mut("images").filter(|_| name == "builtin:cli")
        {
            images.fill("…".into());
        }
        rows(&mut text, "config", (!config.is_null()).then(|| config.to_string()).into_iter());
        rows(&mut text, "grants", grants.as_object().into_iter().flat_map(lines));
    }
    text
}

/// Why each entry that would never start would not.
fn pending(config: &Config) -> HashMap<&Id, String> {
    let (mut pending, mut dependents) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
    for (Resolved { spec, .. }, providers) in config.entries.iter().zip(&config.providers) {
        let imports = spec.imports.iter().zip(providers);
        for (import, provider) in
            imports.filter(|(import, _)| !spec.optional.contains(&import.name))
        {
            let isolated =
                if spec.isolate.contains_key(&import.name) { " inside its `isolate`" } else { "" };
            match provider {
                Some(provider) => dependents.entry(provider).or_default().push(&spec.id),
                None => {
                    _ = pending.insert(
                        &spec.id,
                        format!("because no entry provides `{}`{isolated}", import.name),
                    )
                }
            }
        }
    }
    let mut queue: Vec<&Id> = config
        .entries
        .iter()
        .map(|entry| &entry.spec.id)
        .filter(|id| pending.contains_key(id))
        .collect();
    while let Some(provider) = queue.pop() {
        for id in dependents.remove(provider).unwrap_or_default() {
            pending.entry(id).or_insert_with(|| format!("because `{provider}` would be"));
            queue.push(id);
        }
    }
    pending
}

/// What `runtime inspect` prints.
pub(super) fn inspect(
    name: &str,
    Inspected { digest, code, manifest, source }: &Inspected,
) -> String {
    let mut text = format!("{name}\n");
    let service = |service: &Interface| {
        let functions =
            service.functions.iter().map(|(name, signature)| format!("  {name}: {signature}"));
        [service.key()].into_iter().chain(functions).collect::<Vec<_>>()
    };
    rows(&mut text, "says", manifest.description.lines().map(str::to_owned));
    rows(&mut text, "sha256", [digest.clone()].into_iter());
    rows(&mut text, "provides", code.exports.iter().flat_map(service));
    rows(&mut text, "cannot", code.unfit.iter().cloned());
    let own = code.functions.values().filter(|function| function.interface.is_none());
    rows(&mut text, "exports", own.map(|function| function.name.clone()));
    // What the engine imports says nothing of a script.
    if source.is_some() {
        rows(&mut text, "injects", manifest.inject.iter().cloned());
    } else {
        rows(&mut text, "injects", code.imports.iter().flat_map(service));
        rows(&mut text, "imports", code.host_imports().into_iter());
    }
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

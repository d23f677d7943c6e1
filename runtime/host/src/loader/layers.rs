//! Merges the config file, profiles, patches and command-line flags into one list of entries.

use std::{
    collections::HashMap,
    fmt::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, bail, ensure};
use bytesize::ByteSize;
use serde_json::{Value, json};

use super::{
    entry::Entry,
    groups::{self, Reader, rows},
    inputs::Inputs,
    library,
    sources::{Base, Change, Override, PLUGIN_FLAG, Patch, Profile, Rule, Sources, Written},
    yaml::{self, Location, Node, Shape},
};
use crate::capabilities::folder::normalize;

const MAX_RULE_FILE: ByteSize = ByteSize::mib(1);

impl Profile {
    fn apply(self, entries: &mut Vec<Entry>, reader: &mut Reader, workspace: &Path) -> Result<()> {
        let place = Location::new(format!("the profile {}", self.name), workspace);
        for row in rows(&yaml::parse(self.text.as_bytes(), place)?)? {
            let id = row.get("id").and_then(Node::text).unwrap_or_default();
            if let Some(list) = row.get("insert") {
                let mut new = reader.list(list)?;
                new.retain(|entry| groups::find(entries, &entry.id).is_none());
                entries.extend(new);
            } else if groups::find(entries, id).is_some() {
                patch(entries, row, reader)?;
            }
        }
        Ok(())
    }
}

impl Sources {
    /// Applies every layer, expands variables, and returns all entries, still nested in their
    /// groups.
    pub(super) fn layered(&self, inputs: &mut Inputs, workspace: &Path) -> Result<Vec<Entry>> {
        let from = |label: &str| Location::new(label.into(), workspace);
        let config = if let Base::Named(file) = &self.base { Some(file) } else { None };
        let named = self.patches.iter().map(|patch| &patch.path).chain(&self.plugins).chain(config);
        inputs.named = named.filter(|path| path.starts_with("/dev")).cloned().collect();
        let base = match &self.base {
            Base::Empty => Node::of(json!([]), &from("")),
            Base::Shipped(text) => yaml::parse(text.as_bytes(), from("the default config"))?,
            Base::Named(file) | Base::Found(file) => inputs.yaml(file, workspace)?,
        };
        let mut reader = Reader::new(inputs, workspace);
        let mut entries = reader.list(&base)?;
        for entry in entries.iter_mut().filter(|_| !self.only.is_empty()) {
            entry.disabled |= !self.only.contains(&entry.id.as_str());
        }
        self.profiles
            .iter()
            .try_for_each(|profile| profile.apply(&mut entries, &mut reader, workspace))?;
        for Patch { path, optional } in &self.patches {
            match reader.inputs.yaml(path, workspace) {
                Err(_) if *optional && !workspace.join(path).exists() => {}
                list => rows(&list?)?
                    .iter()
                    .try_for_each(|row| patch(&mut entries, row, &mut reader))?,
            }
        }
        for file in &self.plugins {
            let mut entry = Entry::named(&file.display().to_string(), from(PLUGIN_FLAG));
            while groups::find(&mut entries, &entry.id).is_some() {
                entry.id += "-plugin";
            }
            entries.push(entry);
        }
        entries.extend(reader.list(&Node::of(json!(self.entries), &from("mount")))?);
        for rule in &self.rules {
            apply_rule(&**rule, &mut entries, inputs, workspace)?;
        }
        self.overrides
            .iter()
            .try_for_each(|change| change.apply(&mut entries, from(change.flag)))?;
        refuse_twins(&entries)?;
        groups::expand(&mut entries, inputs)?;
        Ok(entries)
    }

    /// The enabled plugins, in file order.
    pub(super) fn plugins(&self, inputs: &mut Inputs, workspace: &Path) -> Result<Vec<Entry>> {
        let mut plugins = Vec::new();
        let entries = self.layered(inputs, workspace)?;
        // Record the plugin files of disabled entries too. They are not read, but a tool must not
        // be able to change one unnoticed before its entry is enabled.
        let names = groups::walk(&entries).filter(|entry| !entry.name().starts_with("cordis:"));
        let files = names.map(|entry| PathBuf::from(library::key(entry.name(), &entry.name.place)));
        for file in files.filter(|file| file.is_absolute()) {
            inputs.files.entry(file).or_default();
        }
        groups::flatten(entries, &Default::default(), &mut plugins)?;

        // Work out which files belong to the config: all of them except the patches, the rules'
        // files, and the plugins that a patch or a flag names.
        let is_patch = |place: &Location| {
            self.patches.iter().any(|patch| patch.path == Path::new(place.label()))
        };
        let given = plugins
            .iter()
            .map(|entry| &entry.name)
            .filter(|name| !name.place.is_in_file() || is_patch(&name.place));
        let given =
            given.map(|name| library::key(name.text().unwrap_or_default(), &name.place).into());
        let patches = self.patches.iter().map(|patch| normalize(&workspace.join(&patch.path)));
        let of_rules = self.rules.iter().map(|rule| rule.file().to_owned());
        let given: Vec<PathBuf> = given.chain(patches).chain(of_rules).collect();
        inputs.of_config =
            inputs.files.keys().filter(|file| !given.contains(file)).cloned().collect();
        Ok(plugins)
    }
}

fn apply_rule(
    rule: &dyn Rule,
    entries: &mut Vec<Entry>,
    inputs: &mut Inputs,
    workspace: &Path,
) -> Result<()> {
    let from = |label: &str| Location::new(label.into(), workspace);
    let mut read = || match inputs.read(rule.file(), MAX_RULE_FILE) {
        Err(_) if !rule.file().exists() => Ok(None),
        read => read.map(|(bytes, _)| Some(bytes)),
    };
    for change in rule.changes(&written(entries, false), &mut read)? {
        match change {
            Change::Set(change) => change.apply(entries, from(change.flag))?,
            Change::Replace { label, entry } => {
                let new = Entry::parse(&Node::of(entry, &from(label)))?;
                match groups::find(entries, &new.id) {
                    Some(old) => *old = new,
                    None => entries.push(new),
                }
            }
        }
    }
    Ok(())
}

/// Describes the enabled plugins among `entries`, in file order.
fn written(entries: &[Entry], in_realm: bool) -> Vec<Written> {
    let describe = |entry: &Entry| {
        let field = |key: &str| entry.fields.get(key).map_or(Value::Null, Node::value);
        let has_realm = in_realm || entry.fields.contains_key("realm");
        if let Some(children) = &entry.children {
            return written(children, has_realm);
        }
        let (id, name) = (entry.id.clone(), entry.name().to_owned());
        vec![Written { id, name, config: field("config"), grants: field("grants"), has_realm }]
    };
    entries.iter().filter(|entry| !entry.disabled).flat_map(describe).collect()
}

fn refuse_twins(entries: &[Entry]) -> Result<()> {
    let mut places = HashMap::new();
    for Entry { id, place, .. } in groups::walk(entries) {
        if let Some(earlier) = places.insert(id, place) {
            bail!(
                "{place}: the id `{id}` is already used at {earlier}. Give one of them another `id`"
            );
        }
    }
    Ok(())
}

fn patch(entries: &mut Vec<Entry>, row: &Node, reader: &mut Reader) -> Result<()> {
    let place = &row.place;
    if let (Some(list), Shape::Map(fields)) = (row.get("insert"), &row.shape) {
        ensure!(fields.len() == 1, "{place}: `insert` must be the only key of its item");
        return reader.list(list).map(|inserted| entries.extend(inserted));
    }
    let id = row.get("id").and_then(Node::text);
    let id = id.with_context(|| format!("{place}: expected `id: ENTRY` or `insert: [entries]`"))?;
    let Some(entry) = groups::find(entries, id) else {
        let hint = match cordis_schema::closest(id, groups::walk(entries).map(|entry| &*entry.id)) {
            Some(meant) => format!("Did you mean `{meant}`?"),
            None => "To add one, put it under `insert:`".into(),
        };
        bail!("{place}: there is no entry `{id}` to patch. {hint}");
    };
    entry.patch(row)?;
    // Read the children again only if the patch could have changed them. Reading them again would
    // discard what earlier patches did to them.
    if entry.children.is_none() || row.get("name").or(row.get("config")).is_some() {
        reader.fill(entry)?;
    }
    Ok(())
}

impl Override {
    fn apply(&self, entries: &mut Vec<Entry>, place: Location) -> Result<()> {
        let Self { flag, id, names, key, value, voids, is_optional } = self;
        let mut id = id.as_str();
        let found;
        if *is_optional {
            let is_meant = |entry: &&Entry| names.contains(&entry.name()) && !entry.disabled;
            let Some(entry) = groups::walk(entries).find(is_meant) else { return Ok(()) };
            found = entry.id.clone();
            id = &found;
        }
        if let Some(name) = names.first() {
            let fresh = Entry { id: id.into(), ..Entry::named(name, place.clone()) };
            match groups::find(entries, id) {
                Some(entry) if names.contains(&entry.name()) && !entry.disabled => {}
                Some(entry) => *entry = fresh,
                None => entries.push(fresh),
            }
        }
        let entry = groups::find(entries, id).filter(|entry| !entry.disabled);
        let entry =
            entry.with_context(|| format!("{flag} needs an enabled entry with the id `{id}`"))?;
        let config =
            entry.fields.entry("config".into()).or_insert_with(|| Node::of(json!({}), &place));
        let changed = config.get(key).is_none_or(|old| old.value() != *value);
        if let Shape::Map(fields) = &mut config.shape {
            fields
                .retain(|(field, _)| field != key && !(changed && voids.contains(&field.as_str())));
            fields.push(((*key).into(), Node::of(value.clone(), &place)));
        }
        Ok(())
    }
}

/// Writes `entries` as YAML, with a comment on each line that says where the value was set. An
/// include is shown as a group.
pub(super) fn show(entries: &[Entry], indent: &str, text: &mut String) {
    for entry in entries {
        let _ = writeln!(text, "{indent}- id: {}  # {}", json!(entry.id), entry.place);
        let name = if entry.children.is_some() { json!(groups::GROUP) } else { entry.name.value() };
        let _ = writeln!(text, "{indent}  name: {name}  # {}", entry.name.place);
        for (key, node) in &entry.fields {
            match entry.children.as_ref().filter(|_| key == "config") {
                Some(children) => {
                    let _ = writeln!(text, "{indent}  config:  # {}", node.place);
                    show(children, &format!("{indent}    "), text);
                }
                None => _ = writeln!(text, "{indent}  {key}: {}  # {}", node.value(), node.place),
            }
        }
    }
}

//! Stacks the config file, its patches and the command line into one list of entries.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::Value;

use super::{
    entry::Entry,
    library,
    yaml::{self, Inputs, Node, Place, Shape},
};

/// The `cordis.yml` that the program ships with.
pub const DEFAULT_CONFIG: &str = include_str!("../../../cordis.yml");

/// The file that is used if the workspace has one and no other is named.
pub const CONFIG: &str = "cordis.yml";

/// What to load. Paths are relative to the workspace. Later layers win.
#[derive(Clone, Default)]
pub struct Sources {
    /// The list of entries. None stands for [`DEFAULT_CONFIG`].
    pub config: Option<PathBuf>,
    /// Whether `config` was only found in the workspace. Its content must then be trusted.
    pub found: bool,
    /// Lists of `{id, fields…}` and `{insert: [entries]}`.
    pub patches: Vec<PathBuf>,
    /// Components to mount at the end, with no config and no grants.
    pub plugins: Vec<PathBuf>,
    /// Changes asked for by flags.
    pub overrides: Vec<Override>,
    /// Whether to leave out the entries that watch files.
    pub unwatched: bool,
}

/// A flag's change to one entry.
#[derive(Clone)]
pub struct Override {
    /// The flag, for messages.
    pub flag: &'static str,
    /// The id of the entry.
    pub id: &'static str,
    /// The plugin that the entry must be. An entry that is missing or is another is made anew.
    pub name: Option<&'static str>,
    /// The config key to set.
    pub key: &'static str,
    /// Its value.
    pub value: Value,
    /// A config key that is dropped if this one changes.
    pub voids: Option<&'static str>,
}

impl Sources {
    pub(super) fn entries(&self, inputs: &mut Inputs, workspace: &Path) -> Result<Vec<Entry>> {
        let base = match &self.config {
            Some(file) => inputs.yaml(file, workspace)?,
            None => yaml::parse(
                DEFAULT_CONFIG.as_bytes(),
                Place::new("the default config".into(), workspace),
            )?,
        };
        let mut list = List::default();
        list.insert(&base)?;
        let named =
            list.entries.iter().map(|entry| library::key(entry.name(), &entry.name.place).into());
        inputs.of_config = inputs.paths().into_iter().chain(named).collect();
        for file in &self.patches {
            rows(&inputs.yaml(file, workspace)?)?.iter().try_for_each(|row| list.patch(row))?;
        }
        for file in &self.plugins {
            let place = Place::new("--plugin".into(), workspace);
            let mut entry = Entry::named(&file.display().to_string(), place);
            while list.index.contains_key(&entry.id) {
                entry.id += "-plugin";
            }
            list.push(entry)?;
        }
        self.overrides.iter().try_for_each(|change| list.set(change, workspace))?;
        list.entries.retain(|entry| !(self.unwatched && entry.name() == super::hmr::NAME));
        Ok(list.entries)
    }
}

#[derive(Default)]
struct List {
    entries: Vec<Entry>,
    index: HashMap<String, usize>,
}

fn rows(node: &Node) -> Result<&[Node]> {
    let Shape::List(rows) = &node.shape else {
        bail!("{}: expected a list. Start each item with `- `", node.place);
    };
    Ok(rows)
}

impl List {
    fn insert(&mut self, node: &Node) -> Result<()> {
        rows(node)?.iter().try_for_each(|row| self.push(Entry::parse(row)?))
    }

    fn push(&mut self, entry: Entry) -> Result<()> {
        if let Some(earlier) = self.index.insert(entry.id.clone(), self.entries.len()) {
            let (place, id, earlier) = (&entry.place, &entry.id, &self.entries[earlier].place);
            bail!(
                "{place}: the id `{id}` is already used at {earlier}. Give one of them another `id`"
            );
        }
        self.entries.push(entry);
        Ok(())
    }

    fn patch(&mut self, row: &Node) -> Result<()> {
        let place = &row.place;
        if let (Some(entries), Shape::Map(fields)) = (row.get("insert"), &row.shape) {
            ensure!(fields.len() == 1, "{place}: `insert` must be the only key of its item");
            return self.insert(entries);
        }
        let id = row.get("id").and_then(Node::text);
        let id =
            id.with_context(|| format!("{place}: expected `id: ENTRY` or `insert: [entries]`"))?;
        let Some(&at) = self.index.get(id) else {
            let hint = match cordis_schema::closest(id, self.index.keys().map(String::as_str)) {
                Some(meant) => format!("Did you mean `{meant}`?"),
                None => "To add one, put it under `insert:`".into(),
            };
            bail!("{place}: there is no entry `{id}` to patch. {hint}");
        };
        self.entries[at].patch(row)
    }

    fn set(&mut self, change: &Override, workspace: &Path) -> Result<()> {
        let Override { flag, id, name, key, value, voids } = change;
        let place = Place::new((*flag).into(), workspace);
        if let Some(name) = name {
            let fresh = Entry { id: (*id).into(), ..Entry::named(name, place.clone()) };
            match self.index.get(*id).map(|&at| &mut self.entries[at]) {
                Some(entry) if entry.name() == *name => entry.disabled = false,
                Some(entry) => *entry = fresh,
                None => self.push(fresh)?,
            }
        }
        let entry =
            self.index.get(*id).map(|&at| &mut self.entries[at]).filter(|entry| !entry.disabled);
        let entry =
            entry.with_context(|| format!("{flag} needs an enabled entry with the id `{id}`"))?;
        let node = |shape| Node { place: place.clone(), shape };
        let config =
            entry.fields.entry("config".into()).or_insert_with(|| node(Shape::Map(Vec::new())));
        let changed = config.get(key).is_none_or(|old| old.value() != *value);
        if let Shape::Map(fields) = &mut config.shape {
            fields
                .retain(|(field, _)| field != key && !(changed && Some(field.as_str()) == *voids));
            fields.push(((*key).into(), node(Shape::Value(value.clone()))));
        }
        Ok(())
    }
}

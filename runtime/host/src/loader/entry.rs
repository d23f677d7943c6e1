//! One entry of `cordis.yml` as the user wrote it, before its plugin is loaded.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use anyhow::{Result, anyhow, bail, ensure};
use cordis_schema::Violation;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    groups::Placement,
    variables,
    yaml::{Location, Node, Shape, convert},
};

const KEYS: [&str; 12] = [
    "id",
    "name",
    "config",
    "disabled",
    "grants",
    "limits",
    "inject",
    "isolate",
    "intercept",
    "realm",
    "expose",
    "sha256",
];

/// A parsed entry. Each field records its own [`Location`], because a patch in another file may
/// have replaced that field.
pub(super) struct Entry {
    pub id: String,
    pub place: Location,
    pub name: Node,
    pub disabled: bool,
    /// Every field except `id` and `name`.
    pub fields: BTreeMap<String, Node>,
    /// The nested entries, if this entry is a group or an include.
    pub children: Option<Vec<Entry>>,
    /// Filled in when the groups are flattened.
    pub placement: Placement,
}

impl Entry {
    /// An entry with nothing but a name.
    pub fn named(name: &str, place: Location) -> Self {
        let (id, name) =
            (id_for(name), Node { place: place.clone(), shape: Shape::Value(name.into()) });
        let (disabled, fields, children, placement) = Default::default();
        Self { id, place, name, disabled, fields, children, placement }
    }

    pub fn parse(row: &Node) -> Result<Self> {
        let place = &row.place;
        ensure!(
            matches!(row.shape, Shape::Map(_)),
            "{place}: expected an entry, such as `- name: ./tool.wasm`"
        );
        let name = row.get("name");
        let mut entry = Self::named(name.and_then(Node::text).unwrap_or_default(), place.clone());
        if let Some(id) = row.get("id") {
            entry.id = id.text().map_or_else(|| id.value().to_string(), str::to_owned);
        }
        entry.patch(row)?;
        ensure!(
            name.is_some(),
            "{}: it has no `name`. Give it builtin:NAME or a .wasm or .js file",
            entry.at(row)
        );
        let plain = |c: char| c.is_alphanumeric() || "-_./:@ ".contains(c);
        ensure!(
            !entry.id.is_empty() && entry.id.chars().all(plain),
            "{}: write an `id` of letters, digits and - _ . / : @",
            entry.at(row)
        );
        Ok(entry)
    }

    /// Overwrites this entry's fields with those in `row`. A null value removes an optional field
    /// such as `config`.
    pub fn patch(&mut self, row: &Node) -> Result<()> {
        let Shape::Map(fields) = &row.shape else { return Ok(()) };
        for (key, node) in fields {
            let wrong = |what: &str| anyhow!("{}: {key}: {what}", self.at(node));
            match (key.as_str(), &node.shape) {
                ("id", _) => {}
                ("name", Shape::Value(Value::String(_))) => self.name = node.clone(),
                ("name", _) => {
                    bail!(wrong("expected builtin:NAME or the path of a .wasm or .js file"))
                }
                ("disabled", _) => {
                    let mut node = node.clone();
                    variables::expand(&mut node, &mut BTreeSet::new())?;
                    self.disabled =
                        node.value().as_bool().ok_or_else(|| wrong("expected true or false"))?;
                    self.fields.insert(key.clone(), node);
                }
                (key, _) if !KEYS.contains(&key) => {
                    bail!(wrong(&cordis_schema::unknown_key(key, KEYS)))
                }
                (_, Shape::Value(Value::Null)) => drop(self.fields.remove(key)),
                _ => drop(self.fields.insert(key.clone(), node.clone())),
            }
        }
        Ok(())
    }

    pub fn name(&self) -> &str {
        self.name.text().unwrap_or_default()
    }

    /// Deserializes the field `key`, or returns the default value if the entry has no such field.
    pub fn field<T: DeserializeOwned + Default>(&self, key: &str) -> Result<T> {
        let value = self.fields.get(key).map(|node| convert(node.value())).transpose();
        Ok(value.map_err(|violation| self.refuse(key, violation))?.unwrap_or_default())
    }

    /// Returns `grants.like`, which names a built-in plugin whose grants this entry copies.
    pub fn like(&self) -> Option<&Node> {
        self.fields.get("grants")?.get("like")
    }

    /// The plugins that must be loaded for this entry, each with the node that names it.
    pub fn plugins(&self) -> impl Iterator<Item = (&str, &Node)> {
        [&self.name].into_iter().chain(self.like()).filter_map(|node| Some((node.text()?, node)))
    }

    /// Returns the prefix for an error message about `node`: the node's location and this entry's
    /// id.
    pub fn at(&self, node: &Node) -> String {
        format!("{}: entry `{}`", node.place, self.id)
    }

    /// The error for a `violation` inside the field `key`.
    pub fn refuse(&self, key: &str, mut violation: Violation) -> anyhow::Error {
        let node = self.fields.get(key).map_or(&self.name, |field| field.nearest(&violation.path));
        violation.path.insert(0, key.to_owned());
        let reads_as_other = node
            .text()
            .is_some_and(|text| text.parse::<Value>().is_ok_and(|value| !value.is_string()));
        let hint = match (violation.message.split_once(", found "), &node.shape) {
            (Some(("expected string", _)), Shape::Value(value)) if !value.is_null() => {
                ". Put it in quotes"
            }
            (Some(("expected array", _)), Shape::Value(_)) => ". Write a list, as in [a, b]",
            (Some((_, "string")), _) if reads_as_other => ". Write it without quotes",
            _ => "",
        };
        anyhow!("{}: {violation}{hint}", self.at(node))
    }
}

/// Derives an id from the plugin's name, for an entry that has no `id`. For example,
/// `builtin:tracer` gives `tracer`, and `./my/date.wasm` gives `date`.
fn id_for(name: &str) -> String {
    let stem = Path::new(name.trim_start_matches("builtin:").trim_start_matches("cordis:"))
        .file_stem()
        .unwrap_or_default();
    stem.to_string_lossy().replace(|c: char| !c.is_alphanumeric() && !"_.".contains(c), "-")
}

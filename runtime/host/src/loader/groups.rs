//! Groups and includes, which are entries that contain other entries, and the settings that the
//! nested entries inherit from them.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, bail, ensure};
use cordis_schema::Violation;
use serde::Deserialize;
use serde_json::Value;

use super::{
    entry::Entry,
    grants::unversioned,
    inputs::Inputs,
    variables,
    yaml::{Node, Shape, convert},
};
use crate::capabilities::folder::{normalize, resolve};
use cordis_kernel::Json;

pub(super) const GROUP: &str = "cordis:group";
const INCLUDE: &str = "cordis:include";
const MAX_ENTRIES: usize = 100_000;
const MAX_INCLUDES: usize = 16;

/// Parses lists of entries, descending into groups and included files.
pub(super) struct Reader<'a> {
    pub inputs: &'a mut Inputs,
    workspace: &'a Path,
    /// The includes that are being read, outermost first.
    open: Vec<PathBuf>,
    entries: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Include {
    path: PathBuf,
}

pub(super) fn rows(node: &Node) -> Result<&[Node]> {
    let Shape::List(rows) = &node.shape else {
        bail!("{}: expected a list. Start each item with `- `", node.place)
    };
    Ok(rows)
}

impl<'a> Reader<'a> {
    pub fn new(inputs: &'a mut Inputs, workspace: &'a Path) -> Self {
        Self { inputs, workspace, open: Vec::new(), entries: 0 }
    }

    pub fn list(&mut self, node: &Node) -> Result<Vec<Entry>> {
        let read = |row: &Node| {
            self.entries += 1;
            ensure!(
                self.entries <= MAX_ENTRIES,
                "{}: there are more than {MAX_ENTRIES} entries",
                row.place
            );
            let mut entry = Entry::parse(row)?;
            self.fill(&mut entry).map(|()| entry)
        };
        rows(node)?.iter().map(read).collect()
    }

    /// Reads the children of a group or an include, replacing any that `entry` already had. The
    /// file of a disabled include is not opened.
    pub fn fill(&mut self, entry: &mut Entry) -> Result<()> {
        entry.children = match (entry.name(), entry.fields.get("config")) {
            (GROUP, Some(list)) => Some(self.list(list)?),
            (GROUP, None) => Some(Vec::new()),
            (INCLUDE, _) if entry.disabled => None,
            (INCLUDE, _) => Some(self.include(entry)?),
            _ => None,
        };
        Ok(())
    }

    fn include(&mut self, entry: &Entry) -> Result<Vec<Entry>> {
        let config = entry.fields.get("config").cloned();
        let mut config = config.with_context(|| {
            format!("{}: give it `config: {{ path: FILE }}`", entry.at(&entry.name))
        })?;
        variables::expand(&mut config, &mut self.inputs.variables)?;
        let Include { path } =
            convert(config.value()).map_err(|violation| entry.refuse("config", violation))?;
        let path = normalize(&config.place.folder().join(path));
        let shown = path.strip_prefix(self.workspace).unwrap_or(&path);
        ensure!(
            !self.open.contains(&resolve(&path)),
            "{}: {} includes itself",
            entry.at(&config),
            shown.display()
        );
        ensure!(
            self.open.len() < MAX_INCLUDES,
            "{}: includes are nested more than {MAX_INCLUDES} deep",
            entry.at(&config)
        );
        let list = self.inputs.yaml(shown, self.workspace).with_context(|| entry.at(&config))?;
        self.open.push(resolve(&path));
        let entries = self.list(&list);
        self.open.pop();
        entries
    }
}

/// An entry's `inject`, `isolate`, `intercept` and `realm` settings, combined with those of the
/// groups that enclose it.
#[derive(Clone, Debug, Default)]
pub(super) struct Placement {
    pub inject: Vec<String>,
    pub isolate: BTreeMap<String, String>,
    pub intercept: BTreeMap<String, Vec<Json>>,
    pub realms: Vec<String>,
}

impl Placement {
    pub fn of(entry: &Entry, outer: &Self) -> Result<Self> {
        let mut placement = outer.clone();
        placement.realms.extend(entry.field::<Option<String>>("realm")?);
        placement.inject.extend(
            entry.field::<Vec<String>>("inject")?.iter().map(|service| unversioned(service)),
        );
        for (service, slot) in entry.field::<BTreeMap<String, Value>>("isolate")? {
            // The `entry` and `label` prefixes keep the two kinds of slot name apart, so that a
            // label cannot refer to another entry's private slot.
            match slot {
                Value::Bool(true) => {
                    placement.isolate.insert(unversioned(&service), format!("entry {}", entry.id))
                }
                Value::String(label) => {
                    placement.isolate.insert(unversioned(&service), format!("label {label}"))
                }
                _ => bail!(entry.refuse(
                    "isolate",
                    Violation { path: vec![service], message: "expected true or a label".into() }
                )),
            };
        }
        for (service, config) in entry.field::<BTreeMap<String, Value>>("intercept")? {
            placement
                .intercept
                .entry(unversioned(&service))
                .or_default()
                .push(config.to_string().into());
        }
        Ok(placement)
    }
}

/// Expands the variables of each enabled entry.
pub(super) fn expand(entries: &mut [Entry], inputs: &mut Inputs) -> Result<()> {
    for entry in entries.iter_mut().filter(|entry| !entry.disabled) {
        let holds_entries = entry.children.is_some();
        let fields =
            entry.fields.iter_mut().filter(|(key, _)| !(holds_entries && *key == "config"));
        for node in fields.map(|(_, node)| node).chain([&mut entry.name]) {
            variables::expand(node, &mut inputs.variables)?;
        }
        expand(entry.children.as_deref_mut().unwrap_or_default(), inputs)?;
    }
    Ok(())
}

/// Adds the enabled plugins among `entries` to `plugins`, in file order.
pub(super) fn flatten(
    entries: Vec<Entry>,
    outer: &Placement,
    plugins: &mut Vec<Entry>,
) -> Result<()> {
    for mut entry in entries.into_iter().filter(|entry| !entry.disabled) {
        entry.placement = Placement::of(&entry, outer)?;
        let Some(children) = entry.children.take() else {
            plugins.push(entry);
            continue;
        };
        if let Some(key) = ["grants", "limits", "sha256", "expose"]
            .into_iter()
            .find(|key| entry.fields.contains_key(*key))
        {
            bail!(entry.refuse(
                key,
                Violation {
                    path: Vec::new(),
                    message: "put this on each entry that needs it".into()
                }
            ));
        }
        flatten(children, &entry.placement, plugins)?;
    }
    Ok(())
}

/// Iterates over all entries, including nested ones. A group comes before its children.
pub(super) fn walk(entries: &[Entry]) -> Box<dyn Iterator<Item = &Entry> + '_> {
    Box::new(entries.iter().flat_map(|entry| {
        [entry].into_iter().chain(walk(entry.children.as_deref().unwrap_or_default()))
    }))
}

pub(super) fn find<'a>(entries: &'a mut [Entry], id: &str) -> Option<&'a mut Entry> {
    entries.iter_mut().find_map(|entry| {
        if entry.id == id { Some(entry) } else { find(entry.children.as_mut()?, id) }
    })
}

//! Parses and compares the `grants` of an entry, and turns them into the entry's capabilities and
//! its authority in the kernel.

use std::{path::Path, sync::Arc};

use cordis_schema::Violation;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::yaml::convert;
use crate::capabilities::{Granted, Machine, folder::Pinned, fs, http, mount, process, source};
use cordis_kernel::{Authority, covers_all};

/// The permissions of an entry. `docs/security.md` describes each key.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "the fields are those of `Granted` and `Authority`")]
pub struct Grants {
    pub fs: Vec<fs::Grant>,
    pub http: Vec<http::Grant>,
    pub process: Option<process::Grant>,
    pub env: Vec<String>,
    pub terminal: bool,
    pub graph: bool,
    pub mount: bool,
    pub r#use: Vec<String>,
    pub provide: Vec<String>,
    pub listen: Vec<String>,
    pub guard: Vec<String>,
    pub dispatch: Vec<String>,
    pub workspaces: Vec<Pinned>,
}

impl Grants {
    /// Reads and checks grants whose paths are relative to `folder`.
    pub(super) fn parse(
        written: Map<String, Value>,
        folder: &Path,
        machine: &Machine,
    ) -> Result<Self, Violation> {
        let mut grants: Self = convert(written.into())?;
        let at = |path: &[&dyn ToString]| {
            let path = path.iter().map(|step| step.to_string()).collect();
            |message| Violation { path, message }
        };
        for (index, grant) in grants.fs.iter_mut().enumerate() {
            grant.settle(folder, &machine.home).map_err(at(&[&"fs", &index]))?;
        }
        for (index, root) in grants.workspaces.iter_mut().enumerate() {
            root.settle(folder);
            root.require_folder().map_err(at(&[&"workspaces", &index]))?;
        }
        for (index, grant) in grants.http.iter().enumerate() {
            grant.check().map_err(at(&[&"http", &index]))?;
        }
        if let Some(grant) = &mut grants.process {
            grant.settle(folder).map_err(at(&[&"process"]))?;
        }
        for name in grants.r#use.iter_mut().chain(&mut grants.provide) {
            *name = unversioned(name);
        }
        Ok(grants)
    }

    /// Returns the grants as a JSON map, without the keys that have their default value.
    pub fn given(&self) -> Map<String, Value> {
        let fields = |grants| serde_json::from_value(serde_json::json!(grants)).unwrap_or_default();
        let (mut given, none): (Map<String, Value>, Map<String, Value>) =
            (fields(self), fields(&Self::default()));
        given.retain(|key, value| none.get(key) != Some(value));
        given
    }

    /// Returns the first key under which `self` allows something that `other` does not, or `None`
    /// if `self` lies entirely within `other`.
    pub(super) fn first_beyond(&self, other: &Self) -> Option<&'static str> {
        // Destructure every field, so that a new kind of grant fails to compile until it is listed
        // here.
        let Self {
            fs,
            workspaces,
            http,
            process,
            env,
            terminal,
            graph,
            mount,
            r#use,
            provide,
            listen,
            guard,
            dispatch,
        } = self;
        let within = [
            ("fs", fs.iter().all(|inner| other.fs.iter().any(|outer| inner.is_within(outer)))),
            (
                "workspaces",
                workspaces.iter().all(|inner| {
                    other.workspaces.iter().any(|outer| inner.real.starts_with(&outer.real))
                }),
            ),
            (
                "http",
                http.iter().all(|inner| other.http.iter().any(|outer| inner.is_within(outer))),
            ),
            ("process", process.is_none() || *process == other.process),
            ("env", env.iter().all(|name| other.env.contains(name))),
            ("terminal", *terminal <= other.terminal),
            ("graph", *graph <= other.graph),
            ("mount", *mount <= other.mount),
            ("use", covers_all(&other.r#use, r#use)),
            ("provide", covers_all(&other.provide, provide)),
            ("listen", covers_all(&other.listen, listen)),
            ("guard", covers_all(&other.guard, guard)),
            ("dispatch", covers_all(&other.dispatch, dispatch)),
        ];
        within.into_iter().find(|(_, within)| !within).map(|(key, _)| key)
    }

    /// The folders whose links were resolved when the grants were read.
    pub(super) fn folders(&self) -> impl Iterator<Item = &Pinned> {
        self.fs
            .iter()
            .filter(|grant| !grant.follow_links)
            .map(|grant| &grant.path)
            .chain(&self.workspaces)
            .chain(self.process.iter().flat_map(|grant| &grant.write))
    }

    pub(super) fn authority(&self, built_in: bool) -> Authority {
        Authority {
            privileged: built_in || *self != Self::default(),
            uses: self.r#use.clone(),
            provides: self.provide.clone(),
            listens: self.listen.clone(),
            guards: self.guard.clone(),
            dispatches: self.dispatch.clone(),
        }
    }

    pub(super) fn capabilities(
        &self,
        machine: &Arc<Machine>,
        mount: Option<Arc<dyn mount::Grant>>,
        source: Option<Arc<source::File>>,
    ) -> Granted {
        self.http
            .iter()
            .filter_map(|grant| grant.bearer_env.as_ref())
            .for_each(|name| machine.keep_secret(name));
        let Self { fs, workspaces, http, process, env, terminal, graph, .. } = self.clone();
        Granted {
            machine: machine.clone(),
            fs,
            workspaces,
            http,
            process,
            env,
            terminal,
            graph,
            mount,
            source,
        }
    }
}

/// Removes the `@version` suffix. A service name in an entry applies to every version of the
/// service.
pub(super) fn unversioned(service: &str) -> String {
    service.split('@').next().unwrap_or_default().to_owned()
}

/// Fills in the placeholders in the grants of a built-in's manifest, so that the plugin is granted
/// only what its config needs.
///
/// The string `$config.KEY` is replaced by that config value. `$workspace` or `$home` at the start
/// of a string is replaced by the path of that folder. A key whose value expands to null is
/// dropped. A list item is dropped if its `url` or `path` expands to null, and one that
/// expands to a list is replaced by that list's items. An item whose `path` expands to a list is
/// repeated for each path.
pub(super) fn expand(template: &Value, config: &Value, machine: &Machine) -> Value {
    match template {
        Value::Array(items) => {
            let has_no_target = |item: &Value| {
                let mut targets = ["url", "path"].into_iter().filter_map(|key| item.get(key));
                targets.any(|target| expand(target, config, machine).is_null())
            };
            let items = items.iter().filter(|item| !has_no_target(item));
            let expanded = items.flat_map(|item| match expand(item, config, machine) {
                Value::Array(list) => list,
                one => for_each_path(one),
            });
            expanded.collect()
        }
        Value::Object(fields) => {
            let fields =
                fields.iter().map(|(key, value)| (key.clone(), expand(value, config, machine)));
            fields.filter(|(_, value)| !value.is_null()).collect()
        }
        Value::String(text) => {
            let folders = [("$workspace", &machine.workspace), ("$home", &machine.home.data)];
            let path = |(name, folder): (&str, _)| {
                Some(format!("{}{}", Path::display(folder), text.strip_prefix(name)?))
            };
            match text.strip_prefix("$config.") {
                Some(key) => config[key].clone(),
                None => folders
                    .into_iter()
                    .find_map(|(n, f)| path((n, f.as_path())))
                    .unwrap_or_else(|| text.clone())
                    .into(),
            }
        }
        other => other.clone(),
    }
}

fn for_each_path(item: Value) -> Vec<Value> {
    let Some(paths) = item["path"].as_array() else { return vec![item] };
    let with_path = |path: &Value| {
        let mut copy = item.clone();
        copy["path"] = path.clone();
        copy
    };
    paths.iter().map(with_path).collect()
}

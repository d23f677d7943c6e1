//! Combines an entry with its plugin: validates the config, works out the grants and limits, and
//! builds the [`Spec`] that the kernel mounts.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use cordis_schema::Violation;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::{
    Grants, Inspected, Manifest, Setting,
    child::Parent,
    entry::Entry,
    grants,
    groups::Placement,
    hmr::Watch,
    library::{self, BUILTIN, Batch, Binaries, Library},
    sources::PLUGIN_FLAG,
    yaml::{Node, convert},
};
use crate::{
    capabilities::{
        Machine,
        mount::{self, Sponsor},
    },
    wasm::{Limits, native::Declaration},
};
use cordis_kernel::{Bounds, Interface, Plugin, Spec, covers, refusal};

/// An entry that is ready to mount.
pub struct Resolved {
    /// The description of the entry that is passed to the kernel.
    pub spec: Arc<Spec>,
    /// The grants that the plugin's manifest asks for. For a built-in, placeholders such as
    /// `$config.KEY` have been filled in from the entry's config.
    pub wanted: Map<String, Value>,
    /// The grants that the entry actually has.
    pub grants: Grants,
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum Expose {
    Tools,
}

/// The state needed to resolve entries. It is shared by the loader and by the entries that may
/// mount children.
pub(super) struct Resolver {
    pub machine: Arc<Machine>,
    pub library: Library,
    pub watch: Arc<Watch>,
}

impl Resolver {
    pub async fn resolve(
        self: &Arc<Self>,
        entry: &Entry,
        binaries: &Binaries,
        batch: &Batch<'_>,
        parent: Option<(&Parent, Sponsor)>,
    ) -> Result<Resolved> {
        let binary = |node: &Node| binaries.get(&library::key(node.text()?, &node.place));
        let load = async |node: &Node| match binary(node) {
            Some(binary) => batch.load(binary).await.map(Some).with_context(|| entry.at(node)),
            None => Ok(None),
        };
        let digest = binary(&entry.name).map_or("", |binary| &binary.digest);
        check_pin(entry, digest)?;
        let loaded = load(&entry.name).await?;
        let native = self.library.native(entry.name());
        let manifest = match &loaded {
            Some(loaded) => loaded.manifest.clone(),
            None => Arc::new(serde_json::from_value(
                native.map_or(Value::Null, |native| (native.manifest)()),
            )?),
        };
        let config = manifest.configure(entry.fields.get("config"));
        let config = config.map_err(|violation| entry.refuse("config", violation))?;

        // The built-in whose grants and limits this entry starts from.
        let built_in = entry.name().starts_with(BUILTIN);
        let model = match entry.like() {
            None => built_in.then(|| manifest.clone()),
            Some(like) => {
                match load(like)
                    .await?
                    .filter(|_| like.text().is_some_and(|n| n.starts_with(BUILTIN)))
                {
                    Some(model) => Some(model.manifest.clone()),
                    None => bail!("{}: grants.like: expected builtin:NAME", entry.at(like)),
                }
            }
        };
        let grants = settle_grants(entry, model.as_deref(), &config, &self.machine)?;
        if let Some((parent, Sponsor::Parent)) = parent {
            parent.allow(&grants)?;
        }
        check_guards(entry, &manifest, &grants)?;
        let wanted = if built_in {
            narrowed(&manifest, &config, &self.machine)?
        } else {
            manifest.grants.clone()
        };
        let inherited = model.map(|model| model.limits.clone()).unwrap_or_default();
        let limits = settle_limits(entry, inherited)?;
        let limits = parent.map_or(limits, |(parent, _)| limits.within(&parent.limits));

        let name = library::key(entry.name(), &entry.name.place);
        let Placement { mut inject, isolate, intercept, realms } = entry.placement.clone();
        let (mut optional, mut awaited) = (manifest.optional.clone(), manifest.inject.clone());
        let expose = entry.field::<Option<Expose>>("expose")?;
        let is_exposed = expose.is_some()
            || (entry.place.label() == PLUGIN_FLAG
                && loaded.as_ref().is_some_and(Inspected::is_foreign));
        let exposer = self.library.catalog.exposer.filter(|_| is_exposed);
        match (exposer, expose) {
            (Some(exposer), Some(Expose::Tools)) => inject.push(exposer.service.into()),
            (Some(exposer), None) => {
                awaited.push(exposer.service.into());
                optional.push(exposer.service.into());
            }
            (None, Some(_)) => {
                bail!("{}: expose: this program has no tools", entry.at(&entry.name))
            }
            (None, None) => {}
        }
        optional.retain(|name| !inject.contains(name));
        // Paths in a native plugin's config are relative to the file that holds the config, so a
        // change of that folder must change the revision too.
        let folder = native.and(entry.fields.get("config")).map(|config| config.place.folder());
        let behaviour =
            (&name, folder, digest, &grants, limits, &inject, &intercept, &realms, is_exposed);
        let revision = Sha256::digest(format!("{behaviour:?}")).into();
        let (imports, exports, plugin) = match loaded {
            Some(Inspected { code, source, .. }) => {
                if let Some(why) = code.unfit.as_ref().filter(|_| !is_exposed) {
                    bail!("{}: {why}", entry.at(&entry.name));
                }
                let granted = grants.capabilities(
                    &self.machine,
                    self.as_parent(entry, &grants, limits),
                    source,
                );
                let mut plugin = code.plugin(granted.into(), limits);
                if let Some(exposer) = exposer {
                    plugin = (exposer.wrap)(plugin, code.functions.values().cloned().collect());
                }
                (code.imports.clone(), code.exports.clone(), plugin)
            }
            None => {
                let provided = native.iter().flat_map(|native| native.provides);
                let exports = provided.map(Declaration::interface).collect::<Result<_, _>>()?;
                (Vec::new(), exports, self.prepare(entry, &config, &grants)?)
            }
        };
        let (mut imports, exports) =
            (manifest.nest_extensions(imports), manifest.nest_extensions(exports));
        imports.retain(|import| {
            !manifest.if_granted.contains(&import.name) || covers(&grants.r#use, &import.name)
        });
        for name in inject.iter().chain(&awaited).map(|name| grants::unversioned(name)) {
            if !imports.iter().any(|import| import.name == name) {
                imports.push(Interface { name, awaited: true, ..Interface::default() });
            }
        }
        let spec = Spec {
            id: entry.id.as_str().into(),
            name,
            revision,
            config: config.to_string().into(),
            isolate,
            intercept,
            realms,
            imports,
            exports,
            optional,
            open: manifest.open.clone(),
            skippable: manifest.skippable,
            authority: grants.authority(built_in),
            grants: Value::from(grants.given()).to_string().into(),
            bounds: if native.is_some() { Bounds::NONE } else { limits.bounds() },
            plugin,
        };
        Ok(Resolved { spec: Arc::new(spec), wanted, grants })
    }

    fn prepare(&self, entry: &Entry, config: &Value, grants: &Grants) -> Result<Arc<dyn Plugin>> {
        let native = self.library.native(entry.name()).context("it was not found")?;
        if let Some(limits) = entry.fields.get("limits") {
            bail!("{}: limits: {} is native code, and has none", entry.at(limits), native.name);
        }
        let written = entry.fields.get("config").unwrap_or(&entry.name);
        let granted = grants.capabilities(&self.machine, None, None).into();
        let setting =
            Setting { granted, folder: written.place.folder(), config, watch: &self.watch };
        (native.prepare)(setting).with_context(|| entry.at(written))
    }

    /// The entry's `mount` grant, if it has one.
    fn as_parent(
        self: &Arc<Self>,
        entry: &Entry,
        grants: &Grants,
        limits: Limits,
    ) -> Option<Arc<dyn mount::Grant>> {
        let parent = || Parent {
            id: entry.id.clone(),
            grants: grants.clone(),
            limits,
            placement: Placement {
                intercept: entry.placement.intercept.clone(),
                realms: entry.placement.realms.clone(),
                ..Placement::default()
            },
            resolver: self.clone(),
            turn: ().into(),
        };
        grants.mount.then(|| Arc::new(parent()) as _)
    }
}

fn check_pin(entry: &Entry, digest: &str) -> Result<()> {
    match entry.fields.get("sha256") {
        Some(pin) if !pin.text().is_some_and(|pin| pin.eq_ignore_ascii_case(digest)) => bail!(
            "{}: sha256: {} is not the file that was pinned. If you meant to change it, pin {digest}",
            entry.at(pin),
            entry.name()
        ),
        _ => Ok(()),
    }
}

/// Works out an entry's grants. A built-in gets the grants in its manifest, unless its entry has a
/// `grants` field. With `grants.like`, the entry starts from the named built-in's grants, and each
/// key that the entry sets replaces the built-in's value.
fn settle_grants(
    entry: &Entry,
    model: Option<&Manifest>,
    config: &Value,
    machine: &Machine,
) -> Result<Grants> {
    let written = entry.fields.get("grants");
    let mut inherited = Map::new();
    if let Some(model) = model.filter(|_| written.is_none() || entry.like().is_some()) {
        inherited = narrowed(model, config, machine)?;
    }
    let mut all = overlay(entry, "grants", inherited)?;
    all.shift_remove("like");
    let source = written.or(entry.fields.get("config")).unwrap_or(&entry.name);
    Grants::parse(all, source.place.folder(), machine).map_err(|mut violation| {
        // If the invalid grant was filled in from a config value, report the error at that value,
        // since that is what the user wrote.
        let template =
            model.filter(|_| written.is_none()).map(|model| Value::from(model.grants.clone()));
        let at =
            template.as_ref().and_then(|t| t.pointer(&format!("/{}", violation.path.join("/"))));
        match at.and_then(Value::as_str).and_then(|text| text.strip_prefix("$config.")) {
            Some(key) => {
                violation.path = vec![key.to_owned()];
                entry.refuse("config", violation)
            }
            None => entry.refuse("grants", violation),
        }
    })
}

fn settle_limits(entry: &Entry, inherited: Map<String, Value>) -> Result<Limits> {
    let written = overlay(entry, "limits", inherited)?;
    let has_handles = written.contains_key("handles");
    let limits: Limits =
        convert(written.into()).map_err(|violation| entry.refuse("limits", violation))?;
    Ok(if has_handles { limits } else { limits.with_handles_for_calls() })
}

/// Returns the grants in a built-in's manifest, with their placeholders filled in from `config`.
fn narrowed(built_in: &Manifest, config: &Value, machine: &Machine) -> Result<Map<String, Value>> {
    let mut config = config.clone();
    cordis_schema::fill_defaults(built_in.config.as_ref().unwrap_or(&Value::Null), &mut config);
    Ok(serde_json::from_value(grants::expand(&built_in.grants.clone().into(), &config, machine))?)
}

/// Refuses a plugin that asks to guard an event but lacks the `guard` grant for it, unless its
/// entry sets `guard` explicitly. Otherwise a policy plugin would appear to run normally while
/// enforcing nothing.
fn check_guards(entry: &Entry, manifest: &Manifest, grants: &Grants) -> Result<()> {
    let wanted = manifest.grants.get("guard").and_then(Value::as_array).into_iter().flatten();
    let wanted: Vec<&str> = wanted.filter_map(Value::as_str).collect();
    let decided = entry.fields.get("grants").is_some_and(|grants| grants.get("guard").is_some());
    let authority = grants.authority(false);
    match wanted.iter().find(|event| !authority.is_guarding(event)) {
        Some(event) if !decided => {
            let line = format!("guard: [{}]", wanted.join(", "));
            bail!("{}: {}", entry.place, refusal(&entry.id, &format!("guard `{event}`"), &line))
        }
        _ => Ok(()),
    }
}

/// Returns `base` merged with the map in the entry's `field`. The entry's keys take precedence.
fn overlay(entry: &Entry, field: &str, mut base: Map<String, Value>) -> Result<Map<String, Value>> {
    match entry.fields.get(field).map(Node::value) {
        None => {}
        Some(Value::Object(own)) => base.extend(own),
        Some(_) => bail!(entry.refuse(
            field,
            Violation { path: Vec::new(), message: "expected keys and values".into() }
        )),
    }
    Ok(base)
}

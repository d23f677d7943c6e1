//! `runtime add` and `runtime save`, which append an entry to the config. The file is never parsed
//! and written again, so its comments and its layout stay as they are.

use crate::catalog::DEFAULT_CONFIG;
use crate::cli::Process;
use cordis_bridges::harness::{scripts, tool_registry};
use cordis_host::capabilities::terminal::Terminal;
use std::{
    fs::{self, File},
    io::{ErrorKind, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    args::{Destination, Layers},
    load, loader, print, progress, report, serve,
};
use cordis_host::{
    capabilities::{folder::resolve, terminal::is_yes},
    loader::{Base, CONFIG, Inspected, Sources},
};
use cordis_kernel::Kernel;

pub(super) async fn add(
    file: &Path,
    settings: &[String],
    pin: bool,
    to: Destination,
    process: &Process,
) -> Result<()> {
    let name = file.to_str().context("the file's name is not UTF-8")?;
    let plugin = loader(Sources::default(), process)?.inspect(name).await?;
    print(process, &report::inspect(name, &plugin))?;
    let setting = |text: &String| {
        let (key, value) =
            text.split_once('=').with_context(|| format!("write --set {text}=VALUE"))?;
        Ok((key.to_owned(), value.parse().unwrap_or_else(|_| Value::from(value))))
    };
    let entry = json!({
        "sha256": pin.then_some(&plugin.digest),
        "expose": plugin.is_foreign().then_some("tools"),
        "config": settings.iter().map(setting).collect::<Result<Map<_, _>>>()?,
        "grants": requested(&plugin),
        "limits": plugin.manifest.limits,
    });
    append(file, entry, to, process).await
}

/// What its manifest asks for, and what it needs to import and export the harness's services.
fn requested(plugin: &Inspected) -> Map<String, Value> {
    let mut grants = plugin.manifest.grants.clone();
    // It would not show what it grants.
    grants.shift_remove("like");
    let imports = plugin.code.imports.iter().map(|import| &import.name);
    let imports = imports.filter(|name| !plugin.manifest.if_granted.contains(name));
    let exports = plugin.code.exports.iter().map(|export| &export.name);
    let needs_grant = |name: &&String| {
        name.starts_with("cordis:") && !plugin.manifest.extensions.contains_key(*name)
    };
    for (key, services) in [("use", imports.collect::<Vec<_>>()), ("provide", exports.collect())] {
        for service in services
            .into_iter()
            .filter(|name| needs_grant(name) && (key == "provide" || *name != tool_registry::NAME))
        {
            if let Value::Array(named) = grants.entry(key).or_insert(json!([]))
                && !named.contains(&json!(service))
            {
                named.push(json!(service));
            }
        }
    }
    grants
}

pub(super) async fn save(
    name: &str,
    from: Option<String>,
    mut to: Destination,
    process: &Process,
) -> Result<()> {
    #[derive(Deserialize)]
    struct Script {
        source: String,
        grants: Map<String, Value>,
    }
    ensure!(Path::new(name).file_name() == Some(name.as_ref()), "`{name}` is not a plugin's name");
    let mut found = String::new();
    let find = async |kernel: &Kernel| {
        found = scripts::find(&kernel.embedder_call(), from, name.into()).await?;
        Ok(0)
    };
    let sources =
        Sources { one_job: true, ..Layers::default().sources(to.config.clone(), &process.home) };
    serve::idle(sources, process, find).await?;
    process.terminal.withhold_input(false);
    let Script { source, grants } = serde_json::from_str(&found)?;

    let file = to.path(process).with_file_name("plugins").join(format!("{name}.js"));
    let created =
        file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create_new(&file));
    let written = created.and_then(|mut new| new.write_all(source.as_bytes()));
    written.with_context(|| {
        format!("cannot create {}. If it exists, move it away first", file.display())
    })?;
    to.yes |= grants.is_empty();
    append(&file, json!({ "grants": grants }), to, process)
        .await
        .inspect_err(|_| drop(fs::remove_file(&file)))
}

impl Destination {
    fn path(&self, process: &Process) -> PathBuf {
        process.workspace.join(self.config.as_deref().unwrap_or(CONFIG.as_ref()))
    }
}

async fn append(plugin: &Path, fields: Value, to: Destination, process: &Process) -> Result<()> {
    let config = to.path(process);
    let (shown, folder) =
        (config.display(), resolve(config.parent().unwrap_or(&process.workspace)));
    let read = || match fs::read_to_string(&config) {
        Err(error) if error.kind() == ErrorKind::NotFound && to.config.is_none() => Ok(None),
        text => text.map(Some).with_context(|| format!("cannot read {shown}")),
    };
    let (old, plugin) = (read()?, process.workspace.join(plugin));
    let plugin =
        resolve(plugin.parent().unwrap_or(&folder)).join(plugin.file_name().unwrap_or_default());
    let name = plugin
        .strip_prefix(&folder)
        .map_or_else(|_| plugin.clone(), |inside| Path::new(".").join(inside));
    let entry = yaml(&json!(name), &fields);
    let new = appended(old.as_deref().unwrap_or(DEFAULT_CONFIG), &entry);

    // Beside the config, so that its paths mean the same.
    let mut draft = tempfile::Builder::new().prefix(".cordis-").tempfile_in(&folder)?;
    draft.write_all(new.as_bytes())?;
    let named = |base| Sources { base, ..Sources::default() };
    load(named(Base::Named(draft.path().into())), process).await.map_err(|error| {
        let error =
            format!("{error:#}").replace(&draft.path().display().to_string(), &shown.to_string());
        anyhow!("{error}\nSo nothing was changed. To add the entry by hand, start from:\n{entry}")
    })?;
    let question = format!("{entry}Add this to {shown}? [y/N] ");
    ensure!(to.yes || is_yes(process.terminal.ask(&[], &question).await), "nothing was added");

    // The yes was to this entry, and not to whatever else in the file is waiting for one.
    let before = loader(named(Base::Found(config.clone())), process)?;
    let was_trusted = match before.load(&progress::Line::default()).await {
        Ok(loaded) => before.is_trusted(&loaded).await?,
        Err(_) => old.is_none(),
    };
    ensure!(read()? == old, "{shown} has changed meanwhile, so nothing was added. Try again");
    let mode = fs::metadata(&config)
        .map_or_else(|_| fs::Permissions::from_mode(0o644), |old| old.permissions());
    draft.as_file().set_permissions(mode).and_then(|()| draft.as_file().sync_all())?;
    draft.persist(resolve(&config)).with_context(|| format!("cannot write {shown}"))?;
    if was_trusted {
        before.trust().await?;
    }
    tracing::info!("added {} to {shown}", name.display());
    Ok(())
}

/// Values are written as JSON, which YAML reads, so nothing in them can start another line.
fn yaml(name: &Value, fields: &Value) -> String {
    let key = |key: &str| {
        if key.chars().all(char::is_alphanumeric) { key.to_owned() } else { json!(key).to_string() }
    };
    let mut entry = format!("- name: {name}\n");
    for (field, value) in fields.as_object().into_iter().flatten() {
        match value {
            Value::Null => {}
            Value::Object(keys) if keys.is_empty() => {}
            Value::Object(keys) => {
                entry += &format!("  {field}:\n");
                entry.extend(
                    keys.iter().map(|(name, value)| format!("    {}: {value}\n", key(name))),
                );
            }
            other => entry += &format!("  {field}: {other}\n"),
        }
    }
    // A plugin's request must not read the environment.
    entry.replace("${", "$${")
}

/// `text` with `entry` at its end, indented and with line ends like the rest.
fn appended(text: &str, entry: &str) -> String {
    let lines = text.trim_start_matches('\u{feff}').lines();
    let first = lines
        .map(|line| line.split_at(line.len() - line.trim_start().len()))
        .find(|(_, rest)| rest.starts_with("- "));
    let (indent, end) =
        (first.map_or("", |(indent, _)| indent), if text.contains("\r\n") { "\r\n" } else { "\n" });
    let gap = if text.ends_with('\n') { end.into() } else { end.repeat(2) };
    entry.lines().fold(format!("{text}{gap}"), |text, line| text + indent + line + end)
}

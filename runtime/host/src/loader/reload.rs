//! Applies config changes to the running plugins. A change takes effect as a whole or not at all.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context as _, Result, bail};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Config, Loader, Sources, hmr};
use cordis_kernel::{Id, Json, Kernel, Spec, State, Status};

/// The event that is emitted, with `{applied, message}`, for each save that would change something.
const SAVED: &str = "internal/save";

/// A config that is running.
pub struct Mounted {
    running: Arc<Mutex<Running>>,
    kernel: Kernel,
    /// Cancelled at shutdown, to end any reload in progress and the task that applies saves.
    stop: CancellationToken,
}

struct Running {
    loader: Loader,
    config: Config,
    kernel: Kernel,
}

impl Mounted {
    pub(super) fn new(loader: Loader, config: Config, kernel: Kernel) -> Self {
        let running = Arc::new(Mutex::new(Running { loader, config, kernel: kernel.clone() }));
        let stop = CancellationToken::new();
        tokio::spawn(stop.clone().run_until_cancelled_owned(on_save(running.clone())));
        Self { running, kernel, stop }
    }

    /// Applies `change` to the sources, loads them again, and updates the running plugins to match.
    /// On an error, both the sources and the plugins stay as they were.
    ///
    /// A reload that has begun runs to its end even if this future is dropped.
    pub async fn reload(&self, change: impl FnOnce(&mut Sources) -> Result<()>) -> Result<()> {
        let mut running = self.running.clone().lock_owned().await;
        let mut sources = running.loader.sources.clone();
        change(&mut sources)?;
        let transaction = async move {
            let before = std::mem::replace(&mut running.loader.sources, sources);
            let outcome = match running.load().await {
                Ok(config) => running.replace(config, hmr::DRAIN).await,
                Err(error) => Err(error),
            };
            outcome.map(drop).inspect_err(|_| running.loader.sources = before)
        };
        let outcome =
            tokio::spawn(self.stop.clone().run_until_cancelled_owned(transaction)).await?;
        outcome.context("the runtime has shut down")?
    }

    /// Reads, compiles and checks one plugin's `entry`, and mounts nothing.
    pub async fn load(&self, entry: Value) -> Result<Arc<Spec>> {
        self.running.lock().await.loader.load_one(entry).await
    }

    /// Stops applying saves, and shuts the kernel down.
    pub async fn shutdown(self) {
        self.stop.cancel();
        self.kernel.shutdown().await;
    }
}

/// A summary of a config: each entry's id, revision, config and providers. A save that leaves the
/// outline unchanged needs no reload.
type Outline = Vec<(Id, ([u8; 32], Json, Vec<Option<Id>>))>;

fn outline(config: &Config) -> Outline {
    let entries = config.specs.iter().zip(config.providers.clone());
    entries
        .map(|(spec, providers)| (spec.id.clone(), (spec.revision, spec.config.clone(), providers)))
        .collect()
}

/// Reloads the config after each save. This task runs for as long as the config is mounted.
async fn on_save(running: Arc<Mutex<Running>>) {
    let watch = running.lock().await.loader.resolver.watch.clone();
    let mut saves = watch.saves.subscribe();
    // The watcher may have reported a save before this task subscribed, so check once now.
    if watch.is_watching() {
        saves.mark_changed();
    }
    // The outline or the error of the last save, if that save was not applied. A save with the same
    // result is not tried or reported again.
    let mut refused = None;
    while saves.changed().await.is_ok() {
        let drain = *saves.borrow_and_update();
        let running = &mut *running.lock().await;
        let loaded = running.load().await;
        let this = loaded.as_ref().map(outline).map_err(|error| format!("{error:#}"));
        if this == refused.clone().unwrap_or_else(|| Ok(outline(&running.config))) {
            continue;
        }
        let outcome = async { running.replace(loaded?, drain).await }.await;
        refused = outcome.is_err().then_some(this);
        let news = match outcome {
            Ok(changes) => {
                running.kernel.report_pending();
                tracing::info!("applied the save: {changes}");
                json!({ "applied": true, "message": changes })
            }
            Err(error) => {
                tracing::error!("the save was not applied: {error:#}");
                json!({ "applied": false, "message": format!("{error:#}") })
            }
        };
        // Ignore the error: `emit` fails only if a listener has stalled, and the kernel has already
        // crashed that listener.
        let _ = running.kernel.embedder_call().emit(SAVED, news.to_string().into()).await;
    }
}

impl Running {
    async fn load(&self) -> Result<Config> {
        self.loader.load_save().await
    }

    /// Switches to the `new` config, and returns a description of what changed. If an entry fails
    /// that had not failed before, this restores the old config and returns an error.
    async fn replace(&mut self, new: Config, drain: Duration) -> Result<String> {
        let failed =
            || self.kernel.statuses().into_iter().filter(|status| status.state == State::Failed);
        let was_down: HashSet<Id> = failed().map(|status| status.id).collect();
        self.kernel.apply(new.specs.clone(), drain).await?;
        self.kernel.settled().await;
        if let Some(Status { id, reason, .. }) =
            failed().find(|status| !was_down.contains(&status.id))
        {
            self.kernel.apply(self.config.specs.clone(), drain).await?;
            self.kernel.settled().await;
            bail!(
                "`{id}` failed to start, so the previous plugins are back: {}",
                reason.unwrap_or_default()
            );
        }
        let old = std::mem::replace(&mut self.config, new);
        Ok(changes(outline(&old), outline(&self.config)))
    }
}

fn changes(old: Outline, new: Outline) -> String {
    let order: Vec<Id> = old.iter().map(|(id, _)| id.clone()).collect();
    let mut old: HashMap<_, _> = old.into_iter().collect();
    let changed = new.into_iter().filter_map(|(id, (revision, config, _))| match old.remove(&id) {
        None => Some(format!("added {id}")),
        Some(old) => ((old.0, old.1) != (revision, config)).then(|| format!("reloaded {id}")),
    });
    let mut changes: Vec<String> = changed.collect();
    changes
        .extend(order.iter().filter(|id| old.contains_key(*id)).map(|id| format!("removed {id}")));
    if changes.is_empty() { "no entry changed".into() } else { changes.join(", ") }
}

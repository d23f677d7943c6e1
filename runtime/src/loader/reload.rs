//! Applies a save to the running tree, all or nothing.

use std::{collections::HashMap, time::Duration};

use anyhow::{Result, bail};

use super::{Config, Loader};
use crate::kernel::{Id, Kernel, State};

/// What a config comes to. Two saves with the same outline need no reload.
type Outline = Vec<(Id, [u8; 32])>;

fn outline(config: &Config) -> Outline {
    config.entries.iter().map(|entry| (entry.spec.id.clone(), entry.spec.revision)).collect()
}

/// Runs for as long as the config is mounted.
pub(super) async fn on_save(loader: Loader, mut running: Config, kernel: Kernel) {
    let mut saves = loader.resolver.watch.saves.subscribe();
    // The watcher may have started, and spoken, before we were listening.
    if loader.resolver.watch.is_watching() {
        saves.mark_changed();
    }
    let mut last = Ok(outline(&running));
    while saves.changed().await.is_ok() {
        let drain = *saves.borrow_and_update();
        let loaded =
            loader.load(&()).await.and_then(|config| match loader.doubts_on_save(&config)? {
                Some(untrusted) => Err(untrusted.into_error()),
                None => Ok(config),
            });
        let this = loaded.as_ref().map(outline).map_err(|error| format!("{error:#}"));
        if this == last {
            continue;
        }
        last = this;
        match async { replace(&kernel, &running, loaded?, drain).await }.await {
            Ok(config) => running = config,
            Err(error) => tracing::error!("the save was not applied: {error:#}"),
        }
    }
}

async fn replace(kernel: &Kernel, old: &Config, new: Config, drain: Duration) -> Result<Config> {
    let before: HashMap<_, _> = outline(old).into_iter().collect();
    let after: HashMap<_, _> = outline(&new).into_iter().collect();
    let was_down: Vec<Id> =
        kernel.statuses().into_iter().filter(|s| s.state == State::Failed).map(|s| s.id).collect();
    kernel.apply(new.specs(), drain).await?;
    kernel.settled().await;

    let statuses = kernel.statuses();
    let mut broken =
        statuses.iter().filter(|s| s.state == State::Failed && !was_down.contains(&s.id));
    if let Some(broken) = broken.next() {
        kernel.apply(old.specs(), drain).await?;
        kernel.settled().await;
        bail!("`{}` failed to start, so the previous plugins are back", broken.id);
    }
    kernel.report_pending();
    let change = |(id, revision): (Id, _)| match (before.get(&id), after.contains_key(&id)) {
        (None, _) => Some(format!("added {id}")),
        (Some(_), false) => Some(format!("removed {id}")),
        (Some(old), true) => (*old != revision).then(|| format!("reloaded {id}")),
    };
    let removed = outline(old).into_iter().filter(|(id, _)| !after.contains_key(id));
    let changes: Vec<String> =
        outline(&new).into_iter().chain(removed).filter_map(change).collect();
    let changes = if changes.is_empty() { "no entry changed".into() } else { changes.join(", ") };
    tracing::info!("applied the save: {changes}");
    Ok(new)
}

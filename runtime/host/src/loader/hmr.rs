//! Hot reloading: the `builtin:hmr` plugin watches the loaded files and tells the loader when one
//! is saved. It is native code, because a guest that could control reloads could mount any plugin.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use notify::{
    Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher,
    event::{AccessKind, AccessMode, ModifyKind},
};
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, watch},
    time::timeout,
};

use super::{Native, Setting};
use crate::capabilities::folder::resolve;
use cordis_kernel::{Call, Error, Plugin, Result};

/// How long a reload waits for calls in flight, by default.
pub(super) const DRAIN: Duration = Duration::from_secs(60);
/// A save counts as finished once the watched files have not changed for this long.
const QUIET: Duration = Duration::from_millis(20);
/// Used instead of [`QUIET`] while a file is still open for writing. The wait is longer because a
/// half-written file can be a valid config, and must not be applied.
const QUIET_WHILE_OPEN: Duration = Duration::from_secs(2);

/// The channels between the loader and the watcher. The loader sends the files to watch, and the
/// watcher reports saves.
#[derive(Default)]
pub(super) struct Watch {
    files: watch::Sender<Vec<PathBuf>>,
    /// Signalled on each save. The value is how long the reload may wait for calls in flight.
    pub saves: watch::Sender<Duration>,
}

impl Watch {
    pub fn is_watching(&self) -> bool {
        self.files.receiver_count() > 0
    }

    pub fn set_files(&self, files: Vec<PathBuf>) {
        self.files.send_if_modified(|old| std::mem::replace(old, files) != *old);
    }
}

pub(super) const HMR: Native =
    Native { name: "builtin:hmr", manifest, provides: &[], lasting: true, prepare };

fn manifest() -> Value {
    let drain = json!({ "type": "integer", "minimum": 0, "maximum": u32::MAX, "default": DRAIN.as_millis() });
    json!({
        "description": "Applies each save of the config, its patches and its plugins' files",
        "config": { "type": "object", "properties": { "drainMs": drain }, "additionalProperties": false },
    })
}

fn prepare(setting: Setting) -> anyhow::Result<Arc<dyn Plugin>> {
    let drain =
        Duration::from_secs_f64(setting.config["drainMs"].as_f64().unwrap_or_default() / 1000.0);
    let watch = setting.watch.clone();
    Ok(Arc::new(move |call| start(call, watch.clone(), drain)))
}

async fn start(call: Call, watch: Arc<Watch>, drain: Duration) -> Result<()> {
    let (sender, events) = mpsc::unbounded_channel();
    let watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
        // An error means that events were lost. Report it as a rescan event, which means the same.
        let _ = sender
            .send(event.unwrap_or_else(|_| Event::default().set_flag(notify::event::Flag::Rescan)));
    });
    let watcher = watcher.map_err(|error| Error::Failed(format!("cannot watch files: {error}")))?;
    let saves = Saves { watcher, events, folders: HashSet::new(), files: Vec::new() };
    call.scope().spawn(saves.report(watch, drain));
    Ok(())
}

struct Saves {
    watcher: RecommendedWatcher,
    events: mpsc::UnboundedReceiver<Event>,
    folders: HashSet<PathBuf>,
    files: Vec<PathBuf>,
}

impl Saves {
    async fn report(mut self, watch: Arc<Watch>, drain: Duration) {
        let mut files = watch.files.subscribe();
        loop {
            self.aim(&files.borrow_and_update());
            // Report a save whenever the list of files is new, too. A file may have changed after
            // the loader read it and before the watch began.
            watch.saves.send_replace(drain);
            tokio::select! {
                _ = files.changed() => {}
                () = self.next() => {}
            }
        }
    }

    /// Starts watching `files`. The watches are set on their folders, because an editor that saves
    /// by renaming replaces the file, and a watch on the old file would be lost.
    fn aim(&mut self, files: &[PathBuf]) {
        let own_name = |file: &PathBuf| Some(resolve(file.parent()?).join(file.file_name()?));
        self.files =
            files.iter().flat_map(|file| [own_name(file), Some(resolve(file))]).flatten().collect();
        let nearest =
            |file: &PathBuf| file.ancestors().skip(1).find(|f| f.is_dir()).map(Path::to_owned);
        let folders: HashSet<PathBuf> = self.files.iter().filter_map(nearest).collect();
        for folder in self.folders.difference(&folders) {
            // Ignore errors: this fails if the folder was deleted, which also removed the watch.
            let _ = self.watcher.unwatch(folder);
        }
        // Watch every folder again, even one that is already watched, since it may have been
        // deleted and recreated.
        for folder in &folders {
            if let Err(error) = self.watcher.watch(folder, RecursiveMode::NonRecursive) {
                tracing::warn!(
                    "cannot watch {}, so saves there are not applied: {error}",
                    folder.display()
                );
            }
        }
        self.folders = folders;
    }

    /// Waits until a watched file changes, and then until the changes stop.
    async fn next(&mut self) {
        let mut open = self.change().await;
        while let Ok(still_open) =
            timeout(if open { QUIET_WHILE_OPEN } else { QUIET }, self.change()).await
        {
            open = still_open;
        }
    }

    /// Waits for a change to one of the files, and returns whether its writer has yet to close it.
    async fn change(&mut self) -> bool {
        while let Some(event) = self.events.recv().await {
            let ours =
                event.paths.iter().any(|path| self.files.iter().any(|file| file.starts_with(path)));
            match event.kind {
                _ if event.need_rescan() => return false,
                EventKind::Access(AccessKind::Close(AccessMode::Write)) if ours => return false,
                EventKind::Access(_) => {}
                // Only Linux's inotify reports when a file is closed, so only wait for that on
                // Linux.
                EventKind::Modify(ModifyKind::Data(_)) if ours => return cfg!(target_os = "linux"),
                _ if ours => return false,
                _ => {}
            }
        }
        std::future::pending().await
    }
}

//! A window is a period during which a tool can write files. It is recorded in a marker file, so
//! that other processes, and later runs after a crash, know about it too.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use rustix::process::Pid;
use serde::{Deserialize, Serialize};
use tempfile::Builder;

use super::Trust;
use crate::capabilities::{blocking, process::session};

const SUFFIX: &str = ".window";

/// The fingerprint of each path from before the tool could change it.
pub(super) type Prints = BTreeMap<PathBuf, Option<String>>;

/// One line of a marker's file.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Line {
    Before(Prints),
    /// The id of the tool's process session. The window stays open as long as any process in that
    /// session is alive, even if the runtime is killed.
    Session(i32),
}

/// A period during which a tool can write files. It ends when this value is dropped.
pub struct Window {
    trust: Arc<Trust>,
    marker: Arc<Marker>,
}

impl Window {
    pub(super) fn new(trust: Arc<Trust>, marker: Arc<Marker>) -> Self {
        Self { trust, marker }
    }

    /// Ties the window to the process session of `leader`. If the runtime is killed, the window
    /// stays open until those processes have ended.
    pub(crate) fn follow(&self, leader: Pid) -> io::Result<()> {
        match &mut self.marker.state.lock().file {
            Some((file, _)) => append(file, &Line::Session(leader.as_raw_pid())),
            None => Ok(()),
        }
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        let has_file = self.marker.state.lock().file.is_some();
        // On an error the marker file stays on disk, and the next process to read the trust record
        // closes the window.
        if has_file && let Err(error) = blocking::in_place(|| self.trust.close_window(&self.marker))
        {
            tracing::warn!("cannot update the trust record: {error}");
        }
    }
}

pub(super) struct Marker {
    folder: PathBuf,
    pub roots: Vec<PathBuf>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    prints: Prints,
    /// The marker file, created when the first fingerprint is added. It stays locked while the
    /// window is open, which tells other processes that its owner is alive.
    file: Option<(File, PathBuf)>,
}

impl Marker {
    pub fn new(folder: &Path, roots: Vec<PathBuf>) -> Self {
        Self { folder: folder.to_owned(), roots, state: Mutex::default() }
    }

    pub fn prints(&self) -> Prints {
        self.state.lock().prints.clone()
    }

    /// Adds `prints` to the marker and its file. A path that is already recorded keeps its first
    /// fingerprint.
    pub fn add(&self, mut prints: Prints) -> io::Result<()> {
        let state = &mut *self.state.lock();
        prints.retain(|path, _| !state.prints.contains_key(path));
        if prints.is_empty() {
            return Ok(());
        }
        let (file, _) = match &mut state.file {
            Some(file) => file,
            none => none.insert(
                Builder::new().prefix("").suffix(SUFFIX).tempfile_in(&self.folder)?.keep()?,
            ),
        };
        file.lock()?;
        append(file, &Line::Before(prints.clone()))?;
        state.prints.extend(prints);
        Ok(())
    }

    pub fn remove(&self) -> io::Result<()> {
        self.state.lock().file.take().map_or(Ok(()), |(_file, path)| fs::remove_file(path))
    }
}

fn append(file: &mut File, line: &Line) -> io::Result<()> {
    file.write_all((serde_json::to_string(line)? + "\n").as_bytes())
}

/// A marker file found on disk. It may belong to any process.
pub(super) struct Found {
    pub path: PathBuf,
    pub prints: Prints,
    pub is_open: bool,
}

pub(super) fn on_disk(folder: &Path) -> io::Result<Vec<Found>> {
    let mut all = Vec::new();
    for item in fs::read_dir(folder)? {
        let path = item?.path();
        if !path.to_string_lossy().ends_with(SUFFIX) {
            continue;
        }
        let mut found =
            Found { is_open: File::open(&path)?.try_lock().is_err(), prints: Prints::new(), path };
        // A truncated line is safe to skip: it was still being written, so the tool had not yet
        // been allowed to run.
        for line in
            fs::read(&found.path)?.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice)
        {
            match line {
                Line::Before(prints) => found.prints.extend(prints),
                Line::Session(leader) => {
                    found.is_open =
                        found.is_open || Pid::from_raw(leader).is_some_and(session::is_alive);
                }
            }
        }
        all.push(found);
    }
    Ok(all)
}

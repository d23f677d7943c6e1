//! Distinguishes changes that the user made to the config from changes that a tool made.
//!
//! Anyone who can write `cordis.yml` or a plugin's file can give themselves grants. A file watcher
//! cannot see who saved a file, so this module goes by timing. A [`Window`] is open whenever a tool
//! could be writing, and a file that changes during a window is suspect until the user trusts it.
//! This state is stored on disk, so it survives restarts and is shared between processes.

mod fingerprint;
mod record;
mod window;

use std::{
    collections::BTreeSet,
    fmt, io,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use self::{
    fingerprint::Fingerprints,
    record::Record,
    window::{Marker, Prints},
};
pub use self::{fingerprint::link, window::Window};
use super::folder::resolve;

/// The trust record of one home folder.
pub struct Trust {
    folder: PathBuf,
    fingerprints: Fingerprints,
    /// The paths that matter to this process, whether or not they are on record.
    loaded: Mutex<BTreeSet<PathBuf>>,
    open: Mutex<Vec<Weak<Marker>>>,
}

/// A file that a config is made of, or a folder that it grants.
#[derive(Clone)]
pub struct Input {
    /// The absolute path of the file or folder.
    pub path: PathBuf,
    /// What [`Trust::fingerprint`] gave for the content that was read.
    pub fingerprint: Option<String>,
    /// Whether the input was found in the workspace rather than named by the user. If so, it needs
    /// the user's trust even if no tool has touched it.
    pub found: bool,
}

/// An input that the user must approve before it is loaded.
pub struct Doubt {
    /// The path of the input.
    pub path: PathBuf,
    /// True if the input changed while a tool could write to it. False if its content has simply
    /// not been trusted yet.
    pub suspect: bool,
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let why = if self.suspect {
            "changed while a tool could write to it"
        } else {
            "is not trusted as it is now"
        };
        write!(f, "{} {why}", self.path.display())
    }
}

impl Trust {
    pub(super) fn new(folder: PathBuf) -> Arc<Self> {
        let (fingerprints, loaded, open) = Default::default();
        Arc::new(Self { folder, fingerprints, loaded, open })
    }

    /// Returns the path of the trust record, which changes when the user trusts something.
    pub fn record_path(&self) -> PathBuf {
        record::path(&self.folder)
    }

    /// The SHA-256 of a file, or else where a link leads. None if `path` is neither.
    pub fn fingerprint(&self, path: &Path) -> Option<String> {
        self.fingerprints.of(path)
    }

    /// Adds `path` to the paths that are checked for changes by tools, whether or not anything is
    /// loaded from it.
    pub fn mind(&self, path: PathBuf) {
        self.loaded.lock().insert(path);
    }

    /// Returns the inputs that need the user's approval. If there are none, all of `inputs` are
    /// recorded as accepted.
    pub fn admit(&self, inputs: &[Input]) -> io::Result<Vec<Doubt>> {
        self.change_record(|record, windows| {
            let doubt = |Input { path, fingerprint, found }: &Input| {
                let changed_in =
                    |before: &Prints| before.get(path).is_some_and(|old| old != fingerprint);
                // A tool could change a file, wait for the loader to read it, and then restore it.
                // To catch that, compare what was read with what is on disk now.
                let put_back =
                    || record.accepted.contains_key(path) && self.fingerprint(path) != *fingerprint;
                let known = record.accepted.get(path) == fingerprint.as_ref();
                let suspect = record.suspect.contains(path) || windows.iter().any(changed_in);
                (!known && (suspect || *found || put_back()))
                    .then(|| Doubt { path: path.clone(), suspect })
            };
            let doubts: Vec<Doubt> = inputs.iter().filter_map(doubt).collect();
            if doubts.is_empty() {
                self.accept_into(record, inputs)?;
            }
            Ok(doubts)
        })
    }

    /// Records that the user has approved `inputs`.
    pub fn accept(&self, inputs: &[Input]) -> io::Result<()> {
        self.change_record(|record, _| self.accept_into(record, inputs))
    }

    /// The paths under `folder` that changed while a tool could write to them.
    pub fn suspects(&self, folder: &Path) -> io::Result<BTreeSet<PathBuf>> {
        self.change_record(|record, windows| {
            let mut suspects = record.suspect.clone();
            suspects.extend(windows.iter().flat_map(|before| self.changed(record, before)));
            suspects.retain(|path| path.starts_with(folder));
            Ok(suspects)
        })
    }

    /// Opens a window, which records that a tool can write under `roots` until the window is
    /// dropped. The paths in `roots` must have their links resolved.
    pub fn open_window(self: &Arc<Self>, roots: Vec<PathBuf>) -> io::Result<Window> {
        self.change_record(|record, _| {
            let marker = Arc::new(Marker::new(&self.folder, roots));
            let loaded = self.loaded.lock().clone();
            self.cover(&marker, record.accepted.keys().chain(&loaded))?;
            let mut open = self.open.lock();
            open.retain(|marker| marker.strong_count() > 0);
            open.push(Arc::downgrade(&marker));
            Ok(Window::new(self.clone(), marker))
        })
    }

    fn close_window(&self, marker: &Marker) -> io::Result<()> {
        let record = Record::lock(&self.folder)?;
        self.fold(record, &marker.prints()).and_then(|_lock| marker.remove())
    }

    /// Marks what has changed since `before` as suspect, and saves that.
    fn fold(&self, mut record: record::Locked, before: &Prints) -> io::Result<record::Locked> {
        let changed = self.changed(&record, before);
        record.suspect.extend(changed);
        record.save()?;
        Ok(record)
    }

    fn changed(&self, record: &Record, before: &Prints) -> Vec<PathBuf> {
        let differs = |(path, old): &(&PathBuf, &Option<String>)| {
            let now = self.fingerprint(path);
            now != **old && now.as_ref() != record.accepted.get(*path)
        };
        before.iter().filter(differs).map(|(path, _)| path.clone()).collect()
    }

    fn accept_into(&self, record: &mut Record, inputs: &[Input]) -> io::Result<()> {
        for Input { path, fingerprint, .. } in inputs {
            // Clear the suspicion only if the file still has the content that is being accepted. It
            // may have changed again since it was read.
            if record.suspect.contains(path) && self.fingerprint(path) == *fingerprint {
                record.suspect.remove(path);
            }
            match fingerprint {
                Some(fingerprint) => record.accepted.insert(path.clone(), fingerprint.clone()),
                None => record.accepted.remove(path),
            };
            self.mind(path.clone());
        }
        let open: Vec<Arc<Marker>> = self.open.lock().iter().filter_map(Weak::upgrade).collect();
        open.iter()
            .try_for_each(|marker| self.cover(marker, inputs.iter().map(|input| &input.path)))
    }

    /// Records in `marker` the current fingerprint of each of `paths` that the marker's tool could
    /// change, either directly or through a link.
    fn cover<'a>(
        &self,
        marker: &Marker,
        paths: impl Iterator<Item = &'a PathBuf>,
    ) -> io::Result<()> {
        let inside = |path: &Path| marker.roots.iter().any(|root| path.starts_with(root));
        let reachable = paths.filter(|path| {
            let real = resolve(path);
            inside(path)
                || inside(&real)
                || (real != **path && path.ancestors().any(|part| inside(&resolve(part))))
        });
        marker.add(reachable.map(|path| (path.clone(), self.fingerprint(path))).collect())
    }

    /// Runs `change` with the record locked, and then saves the record. `change` also receives the
    /// initial fingerprints of each open window. Windows left behind by dead processes are closed
    /// first.
    fn change_record<T>(
        &self,
        change: impl FnOnce(&mut Record, &[Prints]) -> io::Result<T>,
    ) -> io::Result<T> {
        let (mut record, mut open) = (Record::lock(&self.folder)?, Vec::new());
        for found in window::on_disk(&self.folder)? {
            if found.is_open {
                open.push(found.prints);
            } else {
                record = self.fold(record, &found.prints)?;
                std::fs::remove_file(found.path)?;
            }
        }
        let outcome = change(&mut record, &open)?;
        record.save().map(|()| outcome)
    }
}

#[test]
fn a_load_that_read_a_file_before_a_tool_changed_it_does_not_clear_the_suspicion() {
    let folder = tempfile::tempdir().unwrap();
    let root = resolve(folder.path());
    let (trust, path) = (Trust::new(root.join("trust")), root.join("cordis.yml"));
    let save = |text| {
        std::fs::write(&path, text).unwrap();
        [Input { path: path.clone(), fingerprint: trust.fingerprint(&path), found: false }]
    };
    let users = save("the user's");
    assert!(trust.admit(&users).unwrap().is_empty());
    let window = trust.open_window(vec![root.clone()]).unwrap();
    let tools = save("the tool's");
    drop(window);
    assert!(trust.admit(&users).unwrap().is_empty());
    assert!(trust.admit(&tools).unwrap()[0].suspect);
}

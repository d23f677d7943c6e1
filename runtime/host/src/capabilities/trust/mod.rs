//! Tells the user's changes to the config from a tool's.
//!
//! Whoever writes `cordis.yml` or a plugin's file sets their own grants. A watcher cannot see who
//! saved a file, so this goes by time: a [`Window`] is open whenever a tool could be writing, and a
//! file that changed inside one is suspect until the user trusts it. All of it is on disk, so it
//! holds across restarts and between processes.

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
pub struct Input {
    /// It is absolute.
    pub path: PathBuf,
    /// What [`Trust::fingerprint`] gave for the content that was read.
    pub fingerprint: Option<String>,
    /// Whether it was only found, and so needs the user's trust even if no tool has touched it.
    pub found: bool,
}

/// An input that needs the user's yes.
pub struct Doubt {
    /// Which one.
    pub path: PathBuf,
    /// Whether it changed while a tool could write to it. Otherwise it is merely unknown.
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

    /// The file that changes when the user trusts something.
    pub fn record_path(&self) -> PathBuf {
        record::path(&self.folder)
    }

    /// The SHA-256 of a file, or else where a link leads. None if `path` is neither.
    pub fn fingerprint(&self, path: &Path) -> Option<String> {
        self.fingerprints.of(path)
    }

    /// Looks out for changes to `path` by tools, whether or not anything is loaded from it.
    pub fn mind(&self, path: PathBuf) {
        self.loaded.lock().insert(path);
    }

    /// Returns the inputs that need the user's yes. If there are none, they all go on record.
    pub fn admit(&self, inputs: &[Input]) -> io::Result<Vec<Doubt>> {
        self.change_record(|record, windows| {
            let doubt = |Input { path, fingerprint, found }: &Input| {
                let changed_in =
                    |before: &Prints| before.get(path).is_some_and(|old| old != fingerprint);
                // A tool that has already put the file back must not get its version loaded.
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

    /// Records the user's yes to `inputs`.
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

    /// Notes that a tool can write under `roots`, which hold no links, until the window is dropped.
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
            // The file may have changed again since it was read.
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

    /// Adds to `marker` those of `paths` that its tool could change, directly or by a link.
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

    /// Runs `change` under the lock, with the fingerprints of each open window. The windows of
    /// processes that died are closed first.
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

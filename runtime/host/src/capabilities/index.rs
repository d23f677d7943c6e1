//! Finds the repositories and the files that may hold secrets in a tree of folders.
//!
//! Both are needed around every command, so each folder's listing is remembered. A later walk costs
//! one `stat` for each folder, and lists only those that have changed.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, Metadata, Permissions},
    io::Read,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::{Duration, Instant, SystemTime},
};

use foldhash::HashMap;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::folder::open_untrusted;

/// The most folders that one search for secrets visits. Shallower folders are visited first.
const MAX_SECRET_FOLDERS: usize = 20_000;
/// The result of a walk for secrets is cached for this many times the walk's duration (at most five
/// seconds), or until a tool writes. This keeps walking to a small share of the time, even in a
/// large tree.
const PAUSE_FACTOR: u32 = 50;
/// If a folder has more than this many files that could be keys, they are assumed to be ordinary
/// data and are not opened.
const MAX_POSSIBLE_KEYS: usize = 64;
/// A level of the tree is listed in parallel only if it has at least this many folders.
const PARALLEL: usize = 256;
/// A folder that has one of these in it belongs to a package manager or a compiler.
const GENERATED_MARKERS: [&str; 3] = ["CACHEDIR.TAG", "pyvenv.cfg", "conda-meta"];
const GENERATED_NAMES: [&str; 3] = [".git", "node_modules", "site-packages"];

#[derive(Default)]
pub(super) struct Index {
    /// The cached state of each tree, keyed by its root folder.
    trees: Mutex<HashMap<PathBuf, Arc<Mutex<Tree>>>>,
}

#[derive(Default)]
struct Tree {
    listings: HashMap<PathBuf, Arc<Listing>>,
    /// The last answer of [`Index::secret_candidates`], and when it expires.
    candidates: Option<(Vec<PathBuf>, Instant)>,
}

/// The cached facts about one folder's contents.
#[derive(Default)]
struct Listing {
    stamp: Option<Stamp>,
    folders: Vec<OsString>,
    /// The files whose name suggests secrets.
    candidates: Vec<OsString>,
    /// The remaining files that could be keys. `likely_keys` holds those whose first bytes look
    /// like a key.
    possible_keys: Vec<OsString>,
    likely_keys: OnceLock<Vec<OsString>>,
    has_dot_git: bool,
    is_git_directory: bool,
    is_generated: bool,
}

/// A file's inode number and change time (ctime), used to detect changes. Unlike the modification
/// time, the change time cannot be set by a program.
pub(super) type Stamp = (u64, i64, i64);

/// Returns the file's stamp, or `None` if the file changed too recently for the stamp to be
/// reliable. File times are coarse, so a second change within the same clock tick would leave the
/// stamp unchanged.
pub(super) fn settled_stamp(file: &Metadata) -> Option<Stamp> {
    let changed = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
    let tick = Duration::from_millis(if file.ctime_nsec() == 0 { 2000 } else { 20 });
    let is_settled = SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now > changed + tick);
    is_settled.then(|| (file.ino(), file.ctime(), file.ctime_nsec()))
}

impl Index {
    /// Returns every `.git` under `root`, whether it is a folder, a file or a link, and every other
    /// folder that Git would treat as a repository, such as a bare one.
    pub fn repositories(&self, root: &Path) -> Vec<PathBuf> {
        let tree = self.tree(root);
        let mut tree = tree.lock();
        let walked = tree.walk(root, usize::MAX, |folder, listing, name| {
            // Skip the bulky data folders inside `.git`. They cannot hold a submodule, because Git
            // refuses to add a path that contains `.git` to its index.
            let is_data =
                listing.is_git_directory && ["objects", "refs", "logs"].iter().any(|n| name == *n);
            !(is_data && folder.iter().any(|part| part == ".git"))
        });
        let mut found = Vec::new();
        for (folder, listing) in &walked {
            found.extend(listing.has_dot_git.then(|| folder.join(".git")));
            found.extend(
                (listing.is_git_directory && !folder.ends_with(".git")).then(|| folder.clone()),
            );
        }
        // This walk visited every folder of interest, so cached listings that it did not reach can
        // be dropped.
        tree.listings = walked.into_iter().collect();
        found
    }

    /// Returns the files under `root` whose name or first bytes suggest that they hold secrets.
    pub fn secret_candidates(&self, root: &Path) -> Vec<PathBuf> {
        let tree = self.tree(root);
        let (mut tree, began) = (tree.lock(), Instant::now());
        if let Some((candidates, _)) =
            tree.candidates.as_ref().filter(|(_, expiry)| began < *expiry)
        {
            return candidates.clone();
        }
        let walked = tree.walk(root, MAX_SECRET_FOLDERS, |folder, listing, name| {
            (!listing.is_generated || folder == root) && !GENERATED_NAMES.iter().any(|n| name == *n)
        });
        let files = |(folder, listing): &(PathBuf, Arc<Listing>)| {
            let names = listing.candidates.iter().chain(listing.likely_keys(folder));
            names.map(|name| folder.join(name)).collect::<Vec<_>>()
        };
        let candidates: Vec<PathBuf> = walked.iter().flat_map(files).collect();
        tree.listings.extend(walked);
        let expiry = began + (began.elapsed() * PAUSE_FACTOR).min(Duration::from_secs(5));
        tree.candidates = Some((candidates.clone(), expiry));
        candidates
    }

    /// Discards the cached lists of secret files. Call this after a tool has written files.
    pub fn expire(&self) {
        let trees: Vec<_> = self.trees.lock().values().cloned().collect();
        trees.iter().for_each(|tree| tree.lock().candidates = None);
    }

    fn tree(&self, root: &Path) -> Arc<Mutex<Tree>> {
        self.trees.lock().entry(root.into()).or_default().clone()
    }
}

impl Tree {
    /// Lists up to `limit` folders, breadth first. It enters only the subfolders that `descend`
    /// accepts, and does not follow links.
    fn walk(
        &self,
        root: &Path,
        limit: usize,
        descend: impl Fn(&Path, &Listing, &OsStr) -> bool,
    ) -> Vec<(PathBuf, Arc<Listing>)> {
        let (mut walked, mut level) = (Vec::new(), vec![root.to_owned()]);
        while !level.is_empty() {
            level.truncate(limit - walked.len());
            let list = |folder: PathBuf| self.listing(&folder).map(|listing| (folder, listing));
            let listed: Vec<_> = match level.len() {
                ..PARALLEL => level.into_iter().filter_map(list).collect(),
                _ => level.into_par_iter().filter_map(list).collect(),
            };
            level = Vec::new();
            for (folder, listing) in &listed {
                let wanted = listing.folders.iter().filter(|name| descend(folder, listing, name));
                level.extend(wanted.map(|name| folder.join(name)));
            }
            level.retain(|folder| {
                !["/proc", "/sys", "/dev"].iter().any(|n| folder.as_os_str() == *n)
            });
            walked.extend(listed);
        }
        walked
    }

    fn listing(&self, folder: &Path) -> Option<Arc<Listing>> {
        let metadata = fs::symlink_metadata(folder).ok().filter(Metadata::is_dir)?;
        let stamp = settled_stamp(&metadata);
        match self.listings.get(folder) {
            Some(known) if stamp.is_some() && known.stamp == stamp => Some(known.clone()),
            _ => Listing::read(folder, &metadata)
                .map(|listing| Arc::new(Listing { stamp, ..listing })),
        }
    }
}

impl Listing {
    fn read(folder: &Path, metadata: &Metadata) -> Option<Self> {
        // Git can use a repository below a folder that can be entered but not listed. Make such a
        // folder readable, so that a tool cannot hide a repository in it.
        if metadata.mode() & 0o500 == 0o100 {
            let _ = fs::set_permissions(folder, Permissions::from_mode(metadata.mode() | 0o400));
        }
        let (mut listing, mut has_head, mut has_objects) = (Self::default(), false, false);
        for item in fs::read_dir(folder).ok()?.flatten() {
            let name = item.file_name();
            let text = name.to_string_lossy();
            listing.has_dot_git |= text == ".git";
            listing.is_generated |= GENERATED_MARKERS.contains(&&*text);
            has_head |= text == "HEAD";
            has_objects |= text == "objects" || text == "commondir";
            if item.file_type().is_ok_and(|kind| kind.is_dir()) {
                listing.folders.push(name);
            } else if cordis_secrets::may_hold_secrets(&text) {
                listing.candidates.push(name);
            } else if cordis_secrets::could_be_key(&text)
                && item.file_type().is_ok_and(|kind| kind.is_file())
            {
                listing.possible_keys.push(name);
            }
        }
        if listing.possible_keys.len() > MAX_POSSIBLE_KEYS {
            listing.possible_keys = Vec::new();
        }
        Some(Self { is_git_directory: has_head && has_objects, ..listing })
    }

    fn likely_keys(&self, folder: &Path) -> &[OsString] {
        let starts_like_key = |name: &&OsString| {
            let mut start = [0; cordis_secrets::START_BYTES];
            open_untrusted(&folder.join(name))
                .and_then(|mut file| file.read(&mut start))
                .is_ok_and(|length| cordis_secrets::starts_like_key(&start[..length]))
        };
        self.likely_keys
            .get_or_init(|| self.possible_keys.iter().filter(starts_like_key).cloned().collect())
    }
}

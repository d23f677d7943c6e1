//! Fingerprints, which summarize what is at a path so that a later change can be detected.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::capabilities::folder::resolve;

/// At most this many bytes of a file are hashed. That is more than the size of any file that the
/// loader accepts.
const MAX_HASHED: u64 = 256 << 20;

/// A file's inode number, size and change time. A program cannot set the change time, so an
/// unchanged stamp means unchanged content.
type Stamp = [i128; 4];

/// Returns the fingerprint of a `path` that is not a regular file and that resolves to `real`. It
/// is `None` if the path does not go through a link.
pub fn link(path: &Path, real: &Path) -> Option<String> {
    (real != path).then(|| format!("link to {}", real.display()))
}

/// Caches file hashes, because they are needed before and after every command.
#[derive(Default)]
pub(super) struct Fingerprints(Mutex<HashMap<PathBuf, (Stamp, String)>>);

impl Fingerprints {
    pub fn of(&self, path: &Path) -> Option<String> {
        self.hash(path).or_else(|| link(path, &resolve(path)))
    }

    fn hash(&self, path: &Path) -> Option<String> {
        let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        let stamp =
            [file.ino().into(), file.len().into(), file.ctime().into(), file.ctime_nsec().into()];
        if let Some((_, hash)) = self.0.lock().get(path).filter(|(seen, _)| *seen == stamp) {
            return Some(hash.clone());
        }
        let mut hasher = Sha256::new();
        io::copy(&mut File::open(path).ok()?.take(MAX_HASHED), &mut hasher).ok()?;
        let hash = format!("{:x}", hasher.finalize());
        // Do not cache the hash of a file that has just changed. Change times are coarse, so the
        // file could change again without getting a new stamp.
        let now = std::time::UNIX_EPOCH.elapsed().ok()?.as_secs();
        if now.saturating_sub(file.ctime().unsigned_abs()) > 2 {
            self.0.lock().insert(path.to_owned(), (stamp, hash.clone()));
        }
        Some(hash)
    }
}

//! What a path holds, in a form that can be compared later.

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

/// More than any file that can be loaded.
const MAX_HASHED: u64 = 256 << 20;

/// The inode and its change time, which a program cannot set.
type Stamp = [i128; 4];

/// The fingerprint of a `path` that is not a file, and that leads to `real`.
pub fn link(path: &Path, real: &Path) -> Option<String> {
    (real != path).then(|| format!("link to {}", real.display()))
}

/// Remembers hashes, since they are asked for before and after each command.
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
        // Change times are coarse, so a file that has just changed could change again unseen.
        let now = std::time::UNIX_EPOCH.elapsed().ok()?.as_secs();
        if now.saturating_sub(file.ctime().unsigned_abs()) > 2 {
            self.0.lock().insert(path.to_owned(), (stamp, hash.clone()));
        }
        Some(hash)
    }
}

//! Reads, locks and saves the trust record, `trust/record.json`. `docs/security.md` describes it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, Write},
    ops::{Deref, DerefMut},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::capabilities::home::create_private;

const VERSION: u32 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    version: u32,
    /// The fingerprint that each path had when it was last loaded or trusted.
    #[serde(default)]
    pub accepted: BTreeMap<PathBuf, String>,
    /// The paths that have changed while a tool could write to them, and have not been trusted
    /// since.
    #[serde(default)]
    pub suspect: BTreeSet<PathBuf>,
}

/// The record, which no other thread or process can change until this is dropped.
pub(super) struct Locked {
    record: Record,
    saved: Record,
    folder: PathBuf,
    _lock: File,
}

pub(super) fn path(folder: &Path) -> PathBuf {
    folder.join("record.json")
}

impl Record {
    pub fn lock(folder: &Path) -> io::Result<Locked> {
        let path = path(folder);
        let lock = || {
            create_private(folder)?;
            let lock = File::open(folder)?;
            lock.lock()?;
            let record = match fs::read(&path) {
                Ok(bytes) => Self::parse(&bytes).map_err(io::Error::other)?,
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    Self { version: VERSION, accepted: BTreeMap::new(), suspect: BTreeSet::new() }
                }
                Err(error) => return Err(error),
            };
            Ok(Locked { saved: record.clone(), record, folder: folder.to_owned(), _lock: lock })
        };
        lock().map_err(|error| io::Error::other(format!("cannot open {}: {error}", path.display())))
    }

    fn parse(bytes: &[u8]) -> Result<Self, String> {
        let damaged = |error| format!("{error}. Delete it, and trust your configs again");
        let record: serde_json::Value = serde_json::from_slice(bytes).map_err(damaged)?;
        match record["version"].as_u64() {
            Some(version) if version > VERSION.into() => Err(format!(
                "it has format version {version}, and this release reads version {VERSION}. Upgrade"
            )),
            _ => serde_json::from_value(record).map_err(damaged),
        }
    }
}

impl Locked {
    pub fn save(&mut self) -> io::Result<()> {
        if self.record != self.saved {
            let mut file = NamedTempFile::new_in(&self.folder)?;
            file.write_all(&serde_json::to_vec_pretty(&self.record)?)?;
            file.as_file().sync_data()?;
            file.persist(path(&self.folder))?;
            self.saved = self.record.clone();
        }
        Ok(())
    }
}

impl Deref for Locked {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.record
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut Record {
        &mut self.record
    }
}

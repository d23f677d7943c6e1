//! The baseline: a snapshot of Git's config files and hooks, taken before any tool that is now
//! running could write to them.
//!
//! All commands that run in one folder share a baseline, even across processes. If each command
//! took its own snapshot, it could mistake another command's change for the user's. The baseline is
//! stored on disk, so it also survives a crash. `docs/git.md` describes the file's format.

use std::{
    ffi::OsString,
    fs::{self, File},
    io,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::files::{Content, Files, Role};
use crate::capabilities::{Home, home::create_private, write_private};

const VERSION: u32 = 1;

/// Where the baseline of one folder is kept.
#[derive(Clone)]
pub(super) struct Store(PathBuf);

/// An exclusive lock on a baseline. While it is held, no other guard reads or changes the baseline,
/// or uses it to repair files.
pub(super) struct Lock {
    store: Store,
    _held: File,
}

/// One guard's reference to a baseline that other guards may be using too.
pub(super) struct Shared {
    pub store: Store,
    pub files: Files,
    /// The baseline's file, held under a shared lock to mark it as in use. The system releases the
    /// lock if the process dies.
    _file: File,
}

impl Store {
    pub fn of(home: &Home, root: &Path) -> Self {
        let name = format!("{:.16x}.json", Sha256::digest(root.as_os_str().as_bytes()));
        Self(home.data.join("git/baselines").join(name))
    }

    pub fn lock(&self) -> io::Result<Lock> {
        create_private(self.0.parent().unwrap_or(&self.0))?;
        let held = File::create(self.0.with_extension("lock"))?;
        held.lock().map(|()| Lock { store: self.clone(), _held: held })
    }

    /// Returns whether a baseline exists on disk that no guard is using.
    pub fn is_abandoned(&self) -> bool {
        File::open(&self.0).is_ok_and(|file| file.try_lock().map(|()| _ = file.unlock()).is_ok())
    }

    fn read(&self) -> io::Result<Files> {
        decode(&fs::read(&self.0)?).map_err(|why| {
            let path = self.0.display();
            io::Error::other(format!("cannot read {path}: {why}"))
        })
    }
}

impl Lock {
    /// Returns the baseline that a dead process left behind, if there is one.
    pub fn abandoned(&self) -> io::Result<Option<Files>> {
        // A power cut can leave the file empty, as it is not synced.
        let is_whole = || fs::metadata(&self.store.0).is_ok_and(|file| file.len() > 0);
        (self.store.is_abandoned() && is_whole()).then(|| self.store.read()).transpose()
    }

    /// Starts using the baseline that other guards already use. If no guard is using one, `files`
    /// is saved as the new baseline.
    pub fn join(self, files: Files) -> io::Result<Shared> {
        let Self { store, _held } = self;
        let is_in_use = store.0.exists() && !store.is_abandoned();
        let files = if is_in_use {
            store.read()?
        } else {
            write_private(&store.0, &encode(&files)?).map(|()| files)?
        };
        let file = File::open(&store.0)?;
        file.lock_shared().map(|()| Shared { store, files, _file: file })
    }

    /// Stops using the baseline. The last guard to do so deletes its file.
    pub fn leave(self, shared: Shared) -> io::Result<()> {
        // Unlock explicitly. Closing the file is not enough, because a child process that another
        // thread has just forked shares the descriptor and would keep the lock held.
        shared._file.unlock()?;
        if self.store.is_abandoned() { fs::remove_file(&self.store.0) } else { Ok(()) }
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    files: Vec<StoredFile>,
}

#[derive(Serialize, Deserialize)]
struct StoredFile {
    path: Bytes,
    role: Role,
    content: StoredContent,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum StoredContent {
    File { bytes: Bytes, mode: u32 },
    Link(Bytes),
    Folder,
    Other(String),
}

/// Bytes that are stored in JSON as a string if they are valid UTF-8, and as a list of numbers
/// otherwise.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Bytes {
    Text(String),
    Raw(Vec<u8>),
}

impl Bytes {
    fn of(bytes: &[u8]) -> Self {
        str::from_utf8(bytes)
            .map_or_else(|_| Self::Raw(bytes.into()), |text| Self::Text(text.into()))
    }

    fn into_vec(self) -> Vec<u8> {
        match self {
            Self::Text(text) => text.into(),
            Self::Raw(bytes) => bytes,
        }
    }

    fn into_path(self) -> PathBuf {
        OsString::from_vec(self.into_vec()).into()
    }
}

fn encode(files: &Files) -> io::Result<Vec<u8>> {
    let store = |(path, (role, content)): (&PathBuf, &(Role, Content))| StoredFile {
        path: Bytes::of(path.as_os_str().as_bytes()),
        role: *role,
        content: match content {
            Content::File { bytes, mode } => {
                StoredContent::File { bytes: Bytes::of(bytes), mode: *mode }
            }
            Content::Link(target) => StoredContent::Link(Bytes::of(target.as_os_str().as_bytes())),
            Content::Folder => StoredContent::Folder,
            Content::Other(stamp) => StoredContent::Other(stamp.clone()),
        },
    };
    Ok(serde_json::to_vec(&Stored { version: VERSION, files: files.iter().map(store).collect() })?)
}

fn decode(json: &[u8]) -> Result<Files, String> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let damaged = |error| format!("{error}. Read your Git config and hooks, and then delete it");
    let Versioned { version } = serde_json::from_slice(json).map_err(damaged)?;
    if version > VERSION {
        return Err(format!(
            "it has format version {version}, and this release reads version {VERSION}. Upgrade"
        ));
    }
    let load = |StoredFile { path, role, content }| {
        let content = match content {
            StoredContent::File { bytes, mode } => Content::File { bytes: bytes.into_vec(), mode },
            StoredContent::Link(target) => Content::Link(target.into_path()),
            StoredContent::Folder => Content::Folder,
            StoredContent::Other(stamp) => Content::Other(stamp),
        };
        (path.into_path(), (role, content))
    };
    let Stored { files, .. } = serde_json::from_slice(json).map_err(damaged)?;
    Ok(files.into_iter().map(load).collect())
}

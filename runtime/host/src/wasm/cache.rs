//! The on-disk cache of compiled components. Each entry holds the machine code and the facts that
//! were found during compilation.
//!
//! Machine code from the cache runs without verification, so the folder must not be writable by any
//! other user.

use std::{
    fs::{self, DirBuilder, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, BufRead, BufReader, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use wasmtime::{Engine, component::Component};

use super::docs::Docs;

/// Beyond this many bytes, the entries that were written longest ago are deleted.
const CAPACITY: u64 = 1 << 30;

pub(super) struct Cache {
    folder: PathBuf,
    /// A hash of the runtime's version and the engine's settings. It is part of each file name, so
    /// incompatible builds do not share entries.
    flavor: u64,
}

/// Facts about a component that are costly to compute, and so are cached with its machine code.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Facts {
    pub manifest: String,
    pub blocking: bool,
    pub docs: Docs,
}

/// The metadata of one cache entry. Its file holds a CRC-32 of the JSON, followed by the JSON.
#[derive(Serialize, Deserialize)]
struct Receipt {
    /// The CRC-32 of the machine code.
    checksum: u32,
    /// The stamp of the machine code's file just after it was written. While the file's stamp still
    /// matches, the file is taken to be intact and its checksum is not computed again.
    stamp: Stamp,
    facts: Facts,
}

/// A file's inode, size, and change time in seconds and nanoseconds. Unlike the modification time,
/// the change time cannot be set by a program.
type Stamp = (u64, u64, i64, i64);

fn stamp(file: &File) -> io::Result<Stamp> {
    file.metadata().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

impl Cache {
    pub fn open(folder: &Path, engine: &Engine) -> Result<Self> {
        let shown = folder.display();
        let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        let metadata = created.and_then(|()| fs::metadata(folder)).with_context(|| {
            format!(
                "cannot create the cache {shown}. Set CORDIS_HOME to a folder that you can write"
            )
        })?;
        ensure!(
            metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0,
            "other users can write to the cache {shown}, and could plant code there. \
             Delete it, or set CORDIS_HOME to a folder of your own"
        );
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        env!("CARGO_PKG_VERSION").hash(&mut hasher);
        Ok(Self { folder: folder.to_owned(), flavor: hasher.finish() })
    }

    /// Loads an entry. Fails if the entry is missing or damaged, in which case writing it again
    /// repairs it.
    pub fn read(&self, engine: &Engine, digest: &str) -> Result<(Component, Facts)> {
        let stored = fs::read(self.path(digest, "receipt"))?;
        let (sum, json) = stored.split_first_chunk().context("the receipt is cut short")?;
        ensure!(u32::from_le_bytes(*sum) == crc32fast::hash(json), "the receipt is damaged");
        let receipt: Receipt = serde_json::from_slice(json)?;
        let file = File::open(self.path(digest, "cwasm"))?;
        ensure!(
            stamp(&file)? == receipt.stamp
                || checksum(BufReader::with_capacity(64 << 10, &file))? == receipt.checksum,
            "the code is damaged"
        );
        // SAFETY: only this user can write to the folder, the file is whole, and entries are
        // replaced by rename, so it cannot change while it is mapped.
        #[expect(unsafe_code, reason = "wasmtime cannot verify machine code")]
        let component = unsafe { Component::deserialize_file(engine, self.path(digest, "cwasm")) };
        Ok((component.map_err(|error| anyhow!("{error:#}"))?, receipt.facts))
    }

    pub fn write(&self, digest: &str, component: &Component, facts: Facts) -> Result<()> {
        let code = component.serialize().map_err(|error| anyhow!("{error:#}"))?;
        let put = |extension, bytes: &[u8]| {
            let mut file = NamedTempFile::new_in(&self.folder)?;
            file.write_all(bytes)?;
            anyhow::Ok(file.persist(self.path(digest, extension))?)
        };
        let file = put("cwasm", &code)?;
        file.sync_data()?;
        let receipt = Receipt { checksum: crc32fast::hash(&code), stamp: stamp(&file)?, facts };
        let json = serde_json::to_vec(&receipt)?;
        put("receipt", &[&crc32fast::hash(&json).to_le_bytes(), &json[..]].concat())?;
        Ok(self.trim()?)
    }

    fn trim(&self) -> io::Result<()> {
        let files = fs::read_dir(&self.folder)?.flatten();
        let mut files: Vec<_> =
            files.filter_map(|f| Some((f.metadata().ok()?, f.path()))).collect();
        files.sort_by_key(|(metadata, _)| -metadata.mtime());
        let mut size = 0;
        for (metadata, path) in files {
            size += metadata.len();
            if size > CAPACITY {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    fn path(&self, digest: &str, extension: &str) -> PathBuf {
        self.folder.join(format!("{digest}-{:016x}.{extension}", self.flavor))
    }
}

fn checksum(mut code: impl BufRead) -> io::Result<u32> {
    let mut hasher = crc32fast::Hasher::new();

    while let chunk @ [_, ..] = code.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        code.consume(length);
    }
    Ok(hasher.finalize())
}

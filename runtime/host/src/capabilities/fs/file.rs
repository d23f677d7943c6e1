//! An open file.

use std::{
    fs::TryLockError,
    io::{self, Write},
    os::unix::fs::{FileExt, MetadataExt},
    sync::Arc,
};

use parking_lot::Mutex;
use rustix::fs::OFlags;
use wasmtime::component::{Accessor, Resource};

use super::{
    Mode, failure,
    granted_path::{GrantedPath, ResolvedPath},
    on_disk,
};
use crate::{
    capabilities::{
        Machine, Sandbox,
        bindings::fs,
        git,
        sandbox::{Api, Opening, share},
        trust::Window,
    },
    wasm::{
        ask,
        bindings::{Reply, reply},
    },
};
use cordis_kernel::Wait;

const MAX_READ: u32 = 4 << 20;
/// Appends of up to this many bytes are done on the calling thread. They only reach the page cache,
/// which is faster than handing the work to a blocking thread.
const SMALL: usize = 16 << 10;

/// An open file.
#[derive(Clone)]
pub struct File(Arc<Opened>);

struct Opened {
    file: std::fs::File,
    path: String,
    /// For a newly created file, its location. It is kept until the parent folder has been synced,
    /// which makes the new name durable.
    unsynced: Mutex<Option<ResolvedPath>>,
    _opening: Opening,
    _windows: Vec<Window>,
}

pub(super) fn open(
    granted_path: &GrantedPath,
    path: String,
    mode: Mode,
    opening: Opening,
    machine: &Machine,
) -> io::Result<File> {
    let (resolved, mut windows) = (granted_path.resolved()?, Vec::new());
    let trust = &machine.trust;
    if mode != Mode::Read {
        git::refuse_write(machine, &granted_path.folder.grant.path.real, &resolved.real)?;
        windows.push(trust.open_window(vec![resolved.real.clone()])?);
    }
    let file = resolved.open(match mode {
        Mode::Read => OFlags::RDONLY,
        Mode::Append => OFlags::RDWR | OFlags::APPEND,
        Mode::Create => OFlags::RDWR | OFlags::APPEND | OFlags::CREATE | OFlags::EXCL,
    })?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    if mode != Mode::Read && metadata.nlink() > 1 {
        // The file has other hard links, which could be anywhere, so a write here could change any
        // file that the trust record covers.
        windows.push(trust.open_window(vec!["/".into()])?);
    }
    let unsynced = Mutex::new((mode == Mode::Create).then_some(resolved));
    Ok(File(Arc::new(Opened { file, path, unsynced, _opening: opening, _windows: windows })))
}

impl Opened {
    fn buffer(&self, offset: u64, length: u32) -> io::Result<Vec<u8>> {
        let left = self.file.metadata()?.len().saturating_sub(offset);
        Ok(vec![0; length.min(MAX_READ).min(left.try_into().unwrap_or(u32::MAX)) as usize])
    }

    fn read(&self, offset: u64, length: u32) -> io::Result<Vec<u8>> {
        let mut bytes = self.buffer(offset, length)?;
        self.file.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }

    /// Reads from the page cache without waiting for the disk. Returns `None` unless the whole
    /// range is cached.
    #[cfg(target_os = "linux")]
    fn read_cached(&self, offset: u64, length: u32) -> Option<Vec<u8>> {
        use rustix::io::{ReadWriteFlags, preadv2};
        let mut bytes = self.buffer(offset, length).ok()?;
        let read = preadv2(
            &self.file,
            &mut [io::IoSliceMut::new(&mut bytes)],
            offset,
            ReadWriteFlags::NOWAIT,
        );
        (read == Ok(bytes.len())).then_some(bytes)
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()?;
        let mut unsynced = self.unsynced.lock();
        unsynced.as_ref().map_or(Ok(()), ResolvedPath::sync)?;
        *unsynced = None;
        Ok(())
    }
}

async fn on_file<R: Send + 'static>(
    accessor: &Accessor<Sandbox, Api>,
    file: &Resource<File>,
    work: impl FnOnce(&Opened) -> io::Result<R> + Send + 'static,
) -> Reply<R> {
    let File(file) = share(accessor, file)?;
    let path = file.path.clone();
    reply(on_disk(ask(accessor, Wait::Working), &path, move || work(&file)).await)
}

impl fs::HostFile for Sandbox {
    fn try_lock(&mut self, file: Resource<File>) -> Reply<bool> {
        let File(opened) = self.guest.table.get(&file)?;
        reply(match opened.file.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(failure(&opened.path, &error)),
        })
    }

    fn drop(&mut self, file: Resource<File>) -> wasmtime::Result<()> {
        self.release(file)
    }
}

impl fs::HostFileWithStore<Sandbox> for Api {
    async fn read(
        accessor: &Accessor<Sandbox, Self>,
        file: Resource<File>,
        offset: u64,
        length: u32,
    ) -> Reply<Vec<u8>> {
        #[cfg(target_os = "linux")]
        if let Some(bytes) = share(accessor, &file)?.0.read_cached(offset, length) {
            return reply(Ok(bytes));
        }
        on_file(accessor, &file, move |opened| opened.read(offset, length)).await
    }

    async fn append(
        accessor: &Accessor<Sandbox, Self>,
        file: Resource<File>,
        bytes: Vec<u8>,
    ) -> Reply<()> {
        let is_small = bytes.len() <= SMALL;
        let append = move |opened: &Opened| (&opened.file).write_all(&bytes);
        if !is_small {
            return on_file(accessor, &file, append).await;
        }
        let File(opened) = share(accessor, &file)?;
        reply(append(&opened).map_err(|error| failure(&opened.path, &error)))
    }

    async fn truncate(
        accessor: &Accessor<Sandbox, Self>,
        file: Resource<File>,
        size: u64,
    ) -> Reply<()> {
        on_file(accessor, &file, move |opened| opened.file.set_len(size)).await
    }

    async fn sync(accessor: &Accessor<Sandbox, Self>, file: Resource<File>) -> Reply<()> {
        on_file(accessor, &file, Opened::sync).await
    }
}

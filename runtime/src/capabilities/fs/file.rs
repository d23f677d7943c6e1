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
    Mode, failure, on_disk,
    place::{Place, Spot},
};
use crate::{
    capabilities::{
        Sandbox,
        bindings::fs,
        sandbox::{Api, Opening, share},
        trust::{Trust, Window},
    },
    kernel::Wait,
    wasm::{
        ask,
        bindings::{Reply, reply},
    },
};

const MAX_READ: u32 = 4 << 20;

/// An open file.
#[derive(Clone)]
pub struct File(Arc<Opened>);

struct Opened {
    file: std::fs::File,
    path: String,
    /// Where the file was created, until that folder has been synced.
    unsynced: Mutex<Option<Spot>>,
    _opening: Opening,
    _windows: Vec<Window>,
}

pub(super) fn open(
    place: &Place,
    path: String,
    mode: Mode,
    opening: Opening,
    trust: &Arc<Trust>,
) -> io::Result<File> {
    let (spot, mut windows) = (place.spot()?, Vec::new());
    if mode != Mode::Read {
        windows.push(trust.open_window(vec![spot.real.clone()])?);
    }
    let file = spot.open(match mode {
        Mode::Read => OFlags::RDONLY,
        Mode::Append => OFlags::RDWR | OFlags::APPEND,
        Mode::Create => OFlags::RDWR | OFlags::APPEND | OFlags::CREATE | OFlags::EXCL,
    })?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    if mode != Mode::Read && metadata.nlink() > 1 {
        // Its other names could be anywhere.
        windows.push(trust.open_window(vec!["/".into()])?);
    }
    let unsynced = Mutex::new((mode == Mode::Create).then_some(spot));
    Ok(File(Arc::new(Opened { file, path, unsynced, _opening: opening, _windows: windows })))
}

impl Opened {
    fn read(&self, offset: u64, length: u32) -> io::Result<Vec<u8>> {
        let left = self.file.metadata()?.len().saturating_sub(offset);
        let mut bytes =
            vec![0; length.min(MAX_READ).min(left.try_into().unwrap_or(u32::MAX)) as usize];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()?;
        let mut unsynced = self.unsynced.lock();
        unsynced.as_ref().map_or(Ok(()), Spot::sync)?;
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
        on_file(accessor, &file, move |opened| opened.read(offset, length)).await
    }

    async fn append(
        accessor: &Accessor<Sandbox, Self>,
        file: Resource<File>,
        bytes: Vec<u8>,
    ) -> Reply<()> {
        on_file(accessor, &file, move |opened| (&opened.file).write_all(&bytes)).await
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

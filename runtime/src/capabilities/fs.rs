//! Files. A path only picks one of the granted folders. The rest of it is resolved inside that
//! folder by cap-std, which follows no `..` or link out of it.

use std::{
    fs::{DirBuilder, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, FileExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_std::fs::{Dir, FileType, MetadataExt, OpenOptions, OpenOptionsExt};
use parking_lot::Mutex;
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use wasmtime::component::{Accessor, Resource};

use super::{
    Home, Sandbox,
    bindings::fs::{self, Item, Kind, Metadata, Mode},
    folder::{Pinned, normalize, resolve},
    sandbox::{Api, Opening, share, with},
    trust::{Trust, Window},
};
use crate::{
    kernel::{Entered, Error, Result, Wait},
    wasm::{
        ask,
        bindings::{Reply, reply},
    },
};

const MAX_READ: u32 = 4 << 20;
const MAX_ITEMS: usize = 200_000;

/// One line of an entry's `fs` grant.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// A folder, with all that is in it.
    pub path: Pinned,
    /// What may be done there.
    #[serde(default)]
    pub access: Access,
}

/// What a grant allows in its folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    /// Read and list.
    #[default]
    Read,
    /// Also create, change and delete. The folder is created if it is missing.
    Write,
}

impl Grant {
    /// Makes the path absolute, from `base`, and checks it without changing anything.
    pub fn settle(&mut self, base: &Path, home: &Home) -> Result<(), String> {
        self.path.settle(base);
        let (shown, real) = (self.path.path.display(), &self.path.real);
        if self.access == Access::Read || real.exists() {
            self.path.require_folder()?;
        }
        let overlaps =
            |own: &PathBuf| resolve(own).starts_with(real) || real.starts_with(resolve(own));
        match home.guarded().into_iter().find(overlaps) {
            Some(own) if self.access == Access::Write => Err(format!(
                "writing to {shown} would let the plugin change {}, which decides what code runs. \
                 Grant a narrower folder, or move CORDIS_HOME",
                own.display()
            )),
            _ => Ok(()),
        }
    }
}

/// A granted folder, held open so that replacing it with a link changes nothing.
pub(super) struct Folder {
    grant: Grant,
    dir: Arc<Dir>,
}

impl Folder {
    pub fn open(grant: &Grant) -> Result<Self> {
        let open = || {
            if grant.access == Access::Write {
                DirBuilder::new().recursive(true).mode(0o700).create(grant.path.unmoved()?)?;
            }
            Dir::open_ambient_dir(grant.path.unmoved()?, cap_std::ambient_authority())
        };
        let dir =
            open().map_err(|error| failure(&grant.path.path.display().to_string(), &error))?;
        Ok(Self { grant: grant.clone(), dir: Arc::new(dir) })
    }
}

/// A path that a guest was allowed to name.
struct Place {
    dir: Arc<Dir>,
    root: PathBuf,
    inside: PathBuf,
}

impl Sandbox {
    fn place(&self, path: &str, access: Access) -> Result<Place> {
        let full = normalize(&self.granted.machine.workspace.join(path));
        let found =
            self.folders.iter().filter(|folder| folder.grant.access >= access).find_map(|folder| {
                let Pinned { path, real } = &folder.grant.path;
                let rest = full.strip_prefix(path).or_else(|_| full.strip_prefix(real)).ok()?;
                let inside = Path::new(".").join(rest).components().collect();
                Some(Place { dir: folder.dir.clone(), root: real.clone(), inside })
            });
        found.ok_or_else(|| {
            let verb = if access == Access::Write { "write" } else { "read" };
            let line = format!("fs: [{{ path: FOLDER, access: {verb} }}]");
            self.deny(&format!("{verb} {}", full.display()), &line)
        })
    }
}

/// An open file.
#[derive(Clone)]
pub struct File(Arc<Opened>);

struct Opened {
    file: std::fs::File,
    path: String,
    /// Where the file was created, until that folder has been synced.
    unsynced: Mutex<Option<Place>>,
    _opening: Opening,
    _windows: Vec<Window>,
}

fn open(
    place: Place,
    path: String,
    mode: Mode,
    opening: Opening,
    trust: &Arc<Trust>,
) -> io::Result<File> {
    let mut windows = Vec::new();
    if mode != Mode::Read {
        windows
            .push(trust.open_window(vec![resolve(&normalize(&place.root.join(&place.inside)))])?);
    }
    let mut options = OpenOptions::new();
    options.read(true).append(mode != Mode::Read).create_new(mode == Mode::Create).mode(0o600);
    // Opening a named pipe would otherwise wait for its other end.
    options.custom_flags(OFlags::NONBLOCK.bits().cast_signed());
    let file = place.dir.open_with(&place.inside, &options)?.into_std();
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    if mode != Mode::Read && std::os::unix::fs::MetadataExt::nlink(&metadata) > 1 {
        // Its other names could be anywhere.
        windows.push(trust.open_window(vec!["/".into()])?);
    }
    let unsynced = Mutex::new((mode == Mode::Create).then_some(place));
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
        if let Some(Place { dir, inside, .. }) = &*unsynced {
            dir.open(inside.parent().unwrap_or(inside))?.sync_all()?;
        }
        *unsynced = None;
        Ok(())
    }
}

fn stat(place: &Place) -> io::Result<Option<Metadata>> {
    let metadata = match place.dir.metadata(&place.inside) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        metadata => metadata?,
    };
    let nanos = i128::from(metadata.mtime()) * 1_000_000_000 + i128::from(metadata.mtime_nsec());
    let modified = nanos.try_into().unwrap_or(0);
    Ok(Some(Metadata { kind: kind(metadata.file_type()), size: metadata.len(), modified }))
}

fn read_dir(place: &Place) -> io::Result<Vec<Item>> {
    let mut items = Vec::new();
    for item in place.dir.read_dir(&place.inside)? {
        let item = item?;
        let name = item.file_name().to_string_lossy().into_owned();
        items.push(Item { name, kind: kind(item.file_type()?) });
        if items.len() > MAX_ITEMS {
            return Err(io::Error::other(format!("more than {MAX_ITEMS} items")));
        }
    }
    items.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(items)
}

fn kind(of: FileType) -> Kind {
    match (of.is_file(), of.is_dir()) {
        (true, _) => Kind::File,
        (_, true) => Kind::Directory,
        _ => Kind::Other,
    }
}

fn failure(path: &str, error: &io::Error) -> Error {
    Error::Failed(format!("{path}: {error}"))
}

/// Runs `work` off the async threads. It is not cancelled: a cancelled turn is still logged.
async fn on_disk<R: Send + 'static>(
    call: Result<Entered>,
    path: &str,
    work: impl FnOnce() -> io::Result<R> + Send + 'static,
) -> Result<R> {
    let call = call?;
    let done = tokio::task::spawn_blocking(move || (work(), drop(call)).0).await;
    done.unwrap_or_else(|error| Err(error.into())).map_err(|error| failure(path, &error))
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

async fn on_path<R: Send + 'static>(
    accessor: &Accessor<Sandbox, Api>,
    path: &str,
    access: Access,
    work: impl FnOnce(Place) -> io::Result<R> + Send + 'static,
) -> Result<R> {
    let place = with(accessor, |sandbox| sandbox.place(path, access))?;
    on_disk(ask(accessor, Wait::Working), path, move || work(place)).await
}

impl fs::Host for Sandbox {
    fn workspace(&mut self) -> wasmtime::Result<String> {
        Ok(self.granted.machine.workspace.display().to_string())
    }

    fn folders(&mut self) -> wasmtime::Result<Vec<fs::Folder>> {
        let folder = |Grant { path, access }: &Grant| fs::Folder {
            path: path.path.display().to_string(),
            writable: *access == Access::Write,
        };
        Ok(self.granted.fs.iter().map(folder).collect())
    }
}

impl fs::HostWithStore<Sandbox> for Api {
    async fn open(
        accessor: &Accessor<Sandbox, Self>,
        path: String,
        mode: Mode,
    ) -> Reply<Resource<File>> {
        let access = if mode == Mode::Read { Access::Read } else { Access::Write };
        let trust = with(accessor, |sandbox| sandbox.granted.machine.trust.clone());
        let file = async {
            let (opening, name) =
                (with(accessor, |sandbox| sandbox.openings.take())?, path.clone());
            on_path(accessor, &path, access, move |place| open(place, name, mode, opening, &trust))
                .await
        };
        let file = file.await;
        with(accessor, |sandbox| sandbox.hand_out(file))
    }

    async fn stat(accessor: &Accessor<Sandbox, Self>, path: String) -> Reply<Option<Metadata>> {
        reply(on_path(accessor, &path, Access::Read, |place| stat(&place)).await)
    }

    async fn read_dir(accessor: &Accessor<Sandbox, Self>, path: String) -> Reply<Vec<Item>> {
        reply(on_path(accessor, &path, Access::Read, |place| read_dir(&place)).await)
    }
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

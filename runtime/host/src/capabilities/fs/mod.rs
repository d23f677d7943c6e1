//! The `fs` capability: reading, writing and searching files in the granted folders.

mod file;
mod grant;
mod granted_path;
mod replace;
mod search;
mod secrets;
mod walk;

use std::{
    io::{self, ErrorKind},
    path::PathBuf,
    sync::Arc,
};

use cap_std::fs::{Dir, FileType};
use rustix::fs::OFlags;
use wasmtime::component::{self, Accessor, Resource};

pub(super) use self::granted_path::Folder;
pub use self::{
    file::File,
    grant::{Access, Grant},
};
use self::{granted_path::GrantedPath, search::Search};
use super::{
    Machine, Sandbox,
    bindings::fs::{self, Findings, Hit, Item, Kind, Metadata, Mode, Query, SkipReason, Skipped},
    sandbox::{Api, with},
    workspace,
};
use crate::wasm::{
    ask,
    bindings::{Reply, reply},
};
use cordis_kernel::{Call, Entered, Error, Result, Wait};

const MAX_ITEMS: usize = 200_000;

fn stat(granted_path: &GrantedPath, _: &Machine) -> io::Result<Option<Metadata>> {
    match granted_path.resolved() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        resolved => resolved?.stat(),
    }
}

fn read_dir(granted_path: &GrantedPath, _: &Machine) -> io::Result<Vec<Item>> {
    let mut items = Vec::new();
    for item in Dir::from_std_file(granted_path.resolved()?.open(OFlags::DIRECTORY)?).entries()? {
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

/// Runs `work` on a blocking thread. The work runs even if the call has been cancelled, because a
/// cancelled turn must still be able to write its log.
async fn on_disk<R: Send + 'static>(
    call: Result<Entered>,
    path: &str,
    work: impl FnOnce() -> io::Result<R> + Send + 'static,
) -> Result<R> {
    let call = call?;
    let done = tokio::task::spawn_blocking(move || (work(), drop(call)).0).await;
    done.unwrap_or_else(|error| Err(error.into())).map_err(|error| failure(path, &error))
}

/// Finds the granted folder that `path` lies in. Also returns the workspace of `call`.
fn locate(
    accessor: &Accessor<Sandbox, Api>,
    call: &Call,
    path: &str,
    access: Access,
) -> Result<(GrantedPath, PathBuf)> {
    with(accessor, |sandbox| {
        let workspace = sandbox.granted.machine.workspace_of(call);
        let granted_path = sandbox.granted_path(workspace.as_deref(), path, access)?;
        Ok((granted_path, sandbox.workspace_path(workspace.as_deref()).to_owned()))
    })
}

async fn on_path<R: Send + 'static>(
    accessor: &Accessor<Sandbox, Api>,
    path: &str,
    access: Access,
    work: impl FnOnce(&GrantedPath, &Machine) -> io::Result<R> + Send + 'static,
) -> Result<R> {
    let call = ask(accessor, Wait::Working)?;
    let (granted_path, _) = locate(accessor, &call, path, access)?;
    let machine = with(accessor, |sandbox| sandbox.granted.machine.clone());
    on_disk(Ok(call), path, move || work(&granted_path, &machine)).await
}

/// Unlike other work on the disk, a search ends when its call is cancelled.
async fn scan(
    accessor: &Accessor<Sandbox, Api>,
    query: Query,
    pattern: Option<String>,
) -> Result<Findings> {
    let (path, entered) = (query.path.clone(), ask(accessor, Wait::Working)?);
    let (granted_path, workspace) = locate(accessor, &entered, &path, Access::Read)?;
    let (call, watched) = (entered.clone(), entered.clone());
    let search =
        move || Search::new(granted_path, query, &workspace, watched)?.run(pattern.as_deref());
    call.cancellable(on_disk(Ok(entered), &path, search)).await?
}

impl fs::Host for Sandbox {}

impl fs::HostWithStore<Sandbox> for Api {
    fn workspace(mut access: component::Access<Sandbox, Self>) -> wasmtime::Result<String> {
        let workspace = workspace::current(&mut access);
        Ok(access.get().workspace_path(workspace.as_deref()).display().to_string())
    }

    fn folders(mut access: component::Access<Sandbox, Self>) -> wasmtime::Result<Vec<fs::Folder>> {
        let describe = |folder: Arc<Folder>| fs::Folder {
            path: folder.grant.path.path.display().to_string(),
            writable: folder.grant.access == Access::Write,
        };
        let workspace = workspace::current(&mut access);
        // If the grants cannot apply to this workspace, each use of them says why.
        let folders = access.get().folders_in(workspace.as_deref()).unwrap_or_default();
        Ok(folders.into_iter().map(describe).collect())
    }

    async fn open(
        accessor: &Accessor<Sandbox, Self>,
        path: String,
        mode: Mode,
    ) -> Reply<Resource<File>> {
        let access = if mode == Mode::Read { Access::Read } else { Access::Write };
        let file = async {
            let (opening, name) =
                (with(accessor, |sandbox| sandbox.openings.take())?, path.clone());
            on_path(accessor, &path, access, move |granted_path, machine| {
                file::open(granted_path, name, mode, opening, machine)
            })
            .await
        };
        let file = file.await;
        with(accessor, |sandbox| sandbox.hand_out(file))
    }

    async fn stat(accessor: &Accessor<Sandbox, Self>, path: String) -> Reply<Option<Metadata>> {
        reply(on_path(accessor, &path, Access::Read, stat).await)
    }

    async fn read_dir(accessor: &Accessor<Sandbox, Self>, path: String) -> Reply<Vec<Item>> {
        reply(on_path(accessor, &path, Access::Read, read_dir).await)
    }

    async fn replace(
        accessor: &Accessor<Sandbox, Self>,
        path: String,
        content: Vec<u8>,
        expected: Option<String>,
    ) -> Reply<Metadata> {
        let replace = move |granted_path: &_, machine: &_| {
            replace::replace(granted_path, &content, expected, machine)
        };
        reply(on_path(accessor, &path, Access::Write, replace).await)
    }

    async fn find(accessor: &Accessor<Sandbox, Self>, query: Query) -> Reply<Vec<String>> {
        let found = scan(accessor, query, None).await;
        reply(found.map(|found| found.hits.into_iter().map(|hit| hit.path).collect()))
    }

    async fn search(
        accessor: &Accessor<Sandbox, Self>,
        query: Query,
        pattern: String,
    ) -> Reply<Vec<Hit>> {
        reply(scan(accessor, query, Some(pattern)).await.map(|found| found.hits))
    }

    async fn scan(
        accessor: &Accessor<Sandbox, Self>,
        query: Query,
        pattern: Option<String>,
    ) -> Reply<Findings> {
        reply(scan(accessor, query, pattern).await)
    }

    async fn resolve(accessor: &Accessor<Sandbox, Self>, path: String) -> Reply<String> {
        let real =
            on_path(accessor, &path, Access::Read, |granted_path, _| granted_path.real()).await;
        reply(real.map(|real| real.display().to_string()))
    }

    async fn holds_secrets(accessor: &Accessor<Sandbox, Self>, path: String) -> Reply<bool> {
        let found = on_path(accessor, &path, Access::Read, |granted_path, _| {
            secrets::secret_file(granted_path)
        });
        reply(found.await.map(|found| found.is_some()))
    }

    async fn secret_files(
        accessor: &Accessor<Sandbox, Self>,
        folder: String,
    ) -> Reply<Vec<Metadata>> {
        reply(on_path(accessor, &folder, Access::Read, secrets::secret_files).await)
    }

    async fn tracked(
        accessor: &Accessor<Sandbox, Self>,
        folder: String,
        texts: Vec<String>,
    ) -> Reply<Vec<bool>> {
        let tracked =
            move |granted_path: &_, machine: &_| secrets::tracked(granted_path, &texts, machine);
        reply(on_path(accessor, &folder, Access::Read, tracked).await)
    }
}

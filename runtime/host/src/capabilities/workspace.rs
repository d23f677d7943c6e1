//! The `workspace` capability, which lets a call work in a folder other than the program's.
//!
//! Each such folder has a realm, and a call works in the innermost of those realms that it is in.
//! Any plugin can enter a realm whose name it knows, so the names are random: a plugin learns one
//! only by serving a call that already works there.

use std::{
    collections::HashMap,
    fs::File,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use cordis_kernel::{Call, Error, Result};
use parking_lot::{Mutex, RwLock};
use wasmtime::{
    AsContextMut,
    component::{Access, Accessor},
};

use super::{
    Machine, Sandbox,
    bindings::workspace,
    blocking, credentials,
    folder::{Pinned, resolve},
    fs::{Folder, Grant},
    sandbox::{Api, with},
};
use crate::{
    loader::CONFIG,
    wasm::{
        bindings::{Reply, reply},
        serving,
    },
};

/// How many workspaces a program may open. Each holds a few file descriptors.
const MAX_OPEN: usize = 1000;

/// A workspace other than the program's.
pub(super) struct Workspace {
    pub realm: Arc<str>,
    pub folder: Pinned,
    /// The folder that was at that path when it was opened.
    opened: File,
    /// The folder, held open once for each kind of grant that has been used in it.
    granted: Mutex<Vec<Arc<Folder>>>,
}

/// The workspaces that have been opened, by realm.
#[derive(Default)]
pub(super) struct Workspaces(RwLock<HashMap<Arc<str>, Arc<Workspace>>>);

impl Workspace {
    /// Whether this is the folder that is now at `real`. One that has been moved away and replaced
    /// is another workspace.
    fn is_at(&self, real: &Path) -> bool {
        let identity = |found: std::io::Result<std::fs::Metadata>| {
            found.ok().map(|own| (own.dev(), own.ino()))
        };
        self.folder.real == real && identity(self.opened.metadata()) == identity(real.metadata())
    }

    /// Returns this workspace with the access of `grant`, which is for the program's workspace.
    pub fn with_access_of(&self, grant: &Grant, machine: &Machine) -> Result<Arc<Folder>> {
        let grant = Grant { path: self.folder.clone(), ..*grant }.widened();
        let mut granted = self.granted.lock();
        if let Some(folder) = granted.iter().find(|folder| folder.grant == grant) {
            return Ok(folder.clone());
        }
        grant.check(&machine.home).map_err(Error::Denied)?;
        Folder::open(&grant, &machine.home).inspect(|folder| granted.push(folder.clone()))
    }
}

impl Machine {
    /// The workspace of `call`. Returns None if that is the program's.
    pub(super) fn workspace_of(&self, call: &Call) -> Option<Arc<Workspace>> {
        let open = self.workspaces.0.read();
        call.realms().iter().rev().find_map(|realm| open.get(realm).cloned())
    }

    pub(crate) fn has_other_workspaces(&self) -> bool {
        !self.workspaces.0.read().is_empty()
    }

    /// Whether `grant` is for the program's workspace, and so for whichever workspace a call has.
    pub(crate) fn follows_calls(&self, grant: &Grant) -> bool {
        // The program's own state stays where it is, even if the program was started in it.
        grant.path.real == self.real_workspace
            && !grant.follow_links
            && !grant.path.path.starts_with(&self.home.data)
    }

    /// `writable` and every workspace, without links. A tool may have planted a program in any of
    /// them, so the host must run none from there.
    pub(super) fn with_workspaces(&self, writable: &[PathBuf]) -> Vec<PathBuf> {
        let open = self.workspaces.0.read();
        let others = open.values().map(|workspace| &workspace.folder.real);
        let mut all: Vec<PathBuf> =
            writable.iter().chain([&self.real_workspace]).chain(others).cloned().collect();
        all.sort();
        all.dedup();
        all
    }

    /// Opens `folder` as a workspace and returns its realm. This blocks the calling thread.
    fn open_workspace(&self, folder: Pinned) -> Result<Option<String>> {
        if folder.real == self.real_workspace {
            return Ok(None);
        }
        folder.require_folder().map_err(Error::Failed)?;
        self.refuse_private(&folder.real)?;
        let mut open = self.workspaces.0.write();
        if let Some(known) = open.values().find(|known| known.is_at(&folder.real)) {
            return Ok(Some(known.realm.to_string()));
        }
        if open.len() >= MAX_OPEN {
            return Err(Error::Limit(format!(
                "{MAX_OPEN} workspaces are open. Restart the program"
            )));
        }
        let mut token = [0; 16];
        getrandom::fill(&mut token).map_err(|error| Error::Failed(error.to_string()))?;
        let realm: Arc<str> = format!("workspace/{:032x}", u128::from_ne_bytes(token)).into();
        // A config that a tool writes there must not be trusted when the program is next started there.
        self.trust.mind(folder.real.join(CONFIG));
        let unopened = |error| Error::Failed(format!("{}: {error}", folder.path.display()));
        let (opened, folder) =
            (File::open(&folder.real).map_err(unopened)?, Pinned::from(folder.real));
        open.insert(
            realm.clone(),
            Arc::new(Workspace { realm: realm.clone(), folder, opened, granted: Mutex::default() }),
        );
        Ok(Some(realm.to_string()))
    }

    /// Refuses a folder whose protection would be lost if tools could work directly in it.
    fn refuse_private(&self, real: &Path) -> Result<()> {
        let mut private =
            credentials::places().chain(self.home.guarded()).chain([self.home.data.clone()]);
        if private.any(|place| real.starts_with(resolve(&place)))
            || real.iter().any(|part| part == ".git")
        {
            let why = "holds credentials, Git's own files or the runtime's state, so it cannot be a workspace";
            return Err(Error::Failed(format!("{} {why}", real.display())));
        }
        Ok(())
    }
}

/// The workspace of the call that the guest is serving. Returns None if that is the program's.
pub(super) fn current(access: &mut Access<Sandbox, Api>) -> Option<Arc<Workspace>> {
    let call = serving(access.as_context_mut())?;
    access.get().granted.machine.workspace_of(&call)
}

impl Sandbox {
    /// The path of `workspace`, or of the program's workspace.
    pub(super) fn workspace_path<'a>(&'a self, workspace: Option<&'a Workspace>) -> &'a Path {
        workspace.map_or(&self.granted.machine.workspace, |own| &own.folder.path)
    }
}

impl workspace::Host for Sandbox {}

impl workspace::HostWithStore<Sandbox> for Api {
    async fn open(accessor: &Accessor<Sandbox, Self>, folder: String) -> Reply<Option<String>> {
        let granted = with(accessor, |sandbox| sandbox.granted.clone());
        let refusal = with(accessor, |sandbox| {
            sandbox.deny(&format!("work in {folder}"), "workspaces: [FOLDER]")
        });
        let open = move || {
            let mut folder = Pinned::from(PathBuf::from(folder));
            folder.settle(&granted.machine.workspace);
            let is_granted =
                granted.workspaces.iter().any(|root| folder.real.starts_with(&root.real));
            Ok(if is_granted { granted.machine.open_workspace(folder) } else { Err(refusal) })
        };
        reply(blocking::on_thread(open).await?)
    }

    fn realm(mut access: Access<Sandbox, Self>) -> wasmtime::Result<Option<String>> {
        Ok(current(&mut access).map(|workspace| workspace.realm.to_string()))
    }
}

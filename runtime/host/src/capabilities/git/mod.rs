//! Stops tools from planting hooks or settings that Git would run later, and from destroying a
//! repository's history.
//!
//! The user's next `git status` runs without a sandbox, and obeys the repository's config and
//! hooks. Mounting those files read-only would not work: Git rewrites its config for ordinary
//! commands such as `remote add`, and a tool could create a new repository. Instead, a [`Guard`]
//! takes a snapshot of the files before a tool runs, and reverts every change that is not known to
//! be harmless.

mod baseline;
mod command;
mod config;
mod files;
mod harmless;
mod history;
mod repair;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

pub(super) use self::command::Git;
pub(super) use self::config::Parser;
use self::{baseline::Shared, files::Walk, history::History, repair::Repair};
use super::Machine;

/// Guards the repositories in some folders for as long as a tool can write there.
pub(super) struct Guard {
    machine: Arc<Machine>,
    git: Git,
    /// The folders that the tool can write to. Only changes inside them are reverted.
    area: Area,
    roots: Vec<Root>,
    /// Messages about reverted changes and lost history that have not been reported yet.
    notices: Vec<String>,
}

/// The folders that a tool can write to. All paths are absolute and have their links resolved.
#[derive(Clone, Default)]
pub(super) struct Area {
    pub writable: Vec<PathBuf>,
    /// Paths inside the writable folders that the tool cannot access.
    pub hidden: Vec<PathBuf>,
    /// The tool's temporary folder. A repository in it is checked only if a repository in
    /// `writable` points to it.
    pub scratch: Option<PathBuf>,
}

struct Root {
    path: PathBuf,
    baseline: Shared,
    histories: Vec<History>,
}

impl Area {
    /// The writable folder that holds `path`.
    fn root_of(&self, path: &Path) -> Option<&Path> {
        let is_hidden = self.hidden.iter().any(|hidden| path.starts_with(hidden));
        let mut roots = self.writable.iter().chain(&self.scratch);
        roots.find(|root| path.starts_with(root) && !is_hidden).map(PathBuf::as_path)
    }
}

impl Guard {
    /// Takes a snapshot of each repository's config and hooks, and backs up its history. This
    /// blocks the calling thread.
    pub fn begin(machine: &Arc<Machine>, area: Area) -> io::Result<Self> {
        let (git, machine) =
            (Git::outside(&machine.with_workspaces(&area.writable)), machine.clone());
        let mut guard = Self { machine, git, area, roots: Vec::new(), notices: Vec::new() };
        for path in guard.area.writable.clone() {
            let root = guard.join(path)?;
            guard.roots.push(root);
        }
        Ok(guard)
    }

    /// Whether a process that guarded one of these folders has died before its last check.
    pub fn was_abandoned(machine: &Machine, writable: &[PathBuf]) -> bool {
        writable.iter().any(|root| baseline::Store::of(&machine.home, root).is_abandoned())
    }

    fn join(&mut self, path: PathBuf) -> io::Result<Root> {
        let store = baseline::Store::of(&self.machine.home, &path);
        let lock = store.lock()?;
        if let Some(abandoned) = lock.abandoned()? {
            let notices = self.repair(&path, &abandoned, true);
            self.notices.extend(notices);
        }
        let (files, directories) =
            self.walk().record(&self.machine.index.repositories(&path), &path);
        let baseline = lock.join(files)?;
        let (mut histories, mut losses) = (Vec::new(), Vec::new());
        for directory in
            directories.iter().filter(|directory| self.area.root_of(directory).is_some())
        {
            let history = History::of(&self.machine.home, directory);
            match history.update(&self.git) {
                Ok(loss) => losses.extend(loss),
                Err(error) => self.notices.push(format!(
                    "The history in {} could not be copied, so it cannot be recovered if it is deleted: {error}",
                    directory.display()
                )),
            }
            histories.push(history);
        }
        self.notices.extend(history::notice(&losses));
        Ok(Root { path, baseline, histories })
    }

    /// Reverts dangerous changes while the tool may still be running, and returns the messages for
    /// whoever ran the tool. This blocks the calling thread.
    pub fn check(&mut self) -> Vec<String> {
        for Root { path, baseline, .. } in &self.roots {
            // If locking fails, check anyway. At worst, two guards report the same change.
            let _lock = baseline.store.lock();
            let notices = self.repair(path, &baseline.files, false);
            self.notices.extend(notices);
        }
        self.take_notices()
    }

    /// Makes the final check after the tool has stopped, and returns the messages to report.
    /// Dropping the guard makes the same check.
    pub fn finish(&mut self) -> Vec<String> {
        for Root { path, baseline, histories } in std::mem::take(&mut self.roots) {
            let lock = baseline.store.lock();
            let notices = self.repair(&path, &baseline.files, true);
            self.notices.extend(notices);
            let present = || self.walk().record(&self.machine.index.repositories(&path), &path).1;
            let losses: Vec<_> =
                histories.iter().filter_map(|history| history.rescue(&self.git, present)).collect();
            self.notices.extend(history::notice(&losses));
            if let Err(error) = lock.and_then(|lock| lock.leave(baseline)) {
                tracing::warn!("cannot close the record of Git's files: {error}");
            }
        }
        self.machine.index.expire();
        self.take_notices()
    }

    fn take_notices(&mut self) -> Vec<String> {
        self.notices.iter().for_each(|notice| tracing::warn!("{notice}"));
        std::mem::take(&mut self.notices)
    }

    fn walk(&self) -> Walk<'_> {
        Walk::new(&self.git, &self.machine.git_configs)
    }

    fn repair(&self, root: &Path, before: &files::Files, is_final: bool) -> Vec<String> {
        let mut repair = Repair::new(self, before, is_final);
        let repositories = self.machine.index.repositories(root);
        self.walk().visit(&repositories, root, before, &mut |path, role| repair.file(path, role));
        repair.into_notices()
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if !self.roots.is_empty() {
            super::blocking::in_place(|| self.finish());
        }
    }
}

/// Refuses a write to `path` if Git would run that file or read settings from it. `path` must have
/// its links resolved. `root` is the folder that the writer was granted.
pub(super) fn refuse_write(machine: &Machine, root: &Path, path: &Path) -> io::Result<()> {
    // Skip the check for the runtime's own data folder. It holds none of the user's repositories,
    // and it is written on every turn.
    if root.starts_with(super::folder::resolve(&machine.home.data)) {
        return Ok(());
    }
    let is_read_by_git = || {
        let git = Git::outside(&machine.with_workspaces(&[root.to_owned()]));
        let repositories = machine.index.repositories(root);
        Walk::new(&git, &machine.git_configs).reaches(&repositories, root, path)
    };
    if files::is_in_git_directory(root, path) || is_read_by_git() {
        let why = format!(
            "Git runs {} or takes settings from it, outside the sandbox, so tools cannot write it. \
             Use a `git` command for a harmless setting, and leave anything else to the user",
            path.display()
        );
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, why));
    }
    Ok(())
}

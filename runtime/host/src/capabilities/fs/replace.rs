//! Replaces a file atomically. The new content is written to a temporary file, the draft, which is
//! then renamed over the target. A crash leaves either the old content or the new.
//!
//! Where the system supports it (`O_TMPFILE`), the draft has no name while it is being written, and
//! is then linked into the runtime's data folder for the rename. That way a crash leaves no draft
//! among the user's files.

use std::{
    fs::{File, TryLockError},
    io::{self, Write},
    os::unix::fs::{MetadataExt, fchown},
    thread,
    time::{Duration, Instant, SystemTime},
};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;

use super::{
    Metadata,
    granted_path::{GrantedPath, ResolvedPath},
};
use crate::capabilities::{Machine, git, home::create_private};

/// The name of a draft that has to be created next to its target. Drafts have a name only while the
/// folder's lock is held, so one fixed name is enough. If a crash leaves such a draft behind, the
/// next write that uses this name removes it.
const DRAFT: &str = ".cordis-draft";
/// How long to wait for the lock on a folder.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) fn replace(
    granted_path: &GrantedPath,
    content: &[u8],
    expected: Option<String>,
    machine: &Machine,
) -> io::Result<Metadata> {
    let real = granted_path.real()?;
    git::refuse_write(machine, &granted_path.folder.grant.path.real, &real)?;
    let resolved = granted_path.folder.descend(real, expected.is_none())?;
    check(&resolved, &expected)?;
    // A rename would succeed even if the file is read-only, so open the file for writing first to
    // check its permissions.
    let old = expected.as_ref().map(|_| resolved.open(OFlags::WRONLY)?.metadata()).transpose()?;
    let _window = machine.trust.open_window(vec![resolved.real.clone()])?;

    let draft = Draft { resolved: &resolved, content, old };
    let unnamed = draft.unnamed().transpose()?;
    let lock = FolderLock::take(&resolved.parent)?;
    check(&resolved, &expected)?;
    if unnamed.is_none_or(|file| draft.move_in(&file, machine).is_err()) {
        draft.write_beside()?;
    }
    let written = resolved.stat()?.ok_or(io::ErrorKind::NotFound)?;
    drop(lock);
    machine.index.expire();
    resolved.sync().map(|()| written)
}

fn check(resolved: &ResolvedPath, expected: &Option<String>) -> io::Result<()> {
    match (resolved.stat()?.map(|found| found.stamp), expected) {
        (found, _) if found == *expected => Ok(()),
        (_, None) => Err(io::Error::other("it exists already")),
        _ => Err(io::Error::other("it has changed since it was read")),
    }
}

/// An exclusive lock on a folder, held from the final check of a file's stamp until the file is
/// replaced. If two writers race, even from different processes, the second sees a changed stamp
/// and fails.
struct FolderLock(File);

impl FolderLock {
    fn take(folder: &Dir) -> io::Result<Self> {
        let (folder, began) = (folder.open(".")?.into_std(), Instant::now());
        // Any other error means that the file system does not support locks. In that case, carry on
        // and rely on the stamp check alone.
        while let Err(TryLockError::WouldBlock) = folder.try_lock() {
            if began.elapsed() > PATIENCE {
                return Err(io::Error::other("another program keeps its folder locked"));
            }
            thread::sleep(Duration::from_micros(200));
        }
        Ok(Self(folder))
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        // Unlock explicitly. Closing the file is not enough, because a child process that another
        // thread has just forked shares the descriptor and would keep the lock held.
        let _ = self.0.unlock();
    }
}

struct Draft<'a> {
    resolved: &'a ResolvedPath,
    content: &'a [u8],
    /// The metadata of the file being replaced, if there is one.
    old: Option<std::fs::Metadata>,
}

impl Draft<'_> {
    fn mode(&self) -> u32 {
        if self.old.is_some() { 0o600 } else { 0o666 }
    }

    fn fill(&self, mut file: File) -> io::Result<File> {
        file.write_all(self.content)?;
        if let Some(old) = &self.old {
            // Try to keep the owner and group, and ignore failure. Only root may change a file's
            // owner, and other users may only choose a group that they belong to.
            let _ = fchown(&file, None, Some(old.gid())).and(fchown(&file, Some(old.uid()), None));
            file.set_permissions(old.permissions())?;
        }
        // Set a precise modification time. The file system's own clock is coarse, and could give
        // two versions of a file the same stamp.
        let _ = file.set_modified(SystemTime::now());
        file.sync_all().map(|()| file)
    }

    /// Writes the content to an unnamed file. Returns `None` if such a file cannot be created here.
    #[cfg(target_os = "linux")]
    fn unnamed(&self) -> Option<io::Result<File>> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file =
            rustix::fs::openat(&self.resolved.parent, ".", flags, self.mode().into()).ok()?;
        Some(self.fill(file.into()))
    }

    #[cfg(not(target_os = "linux"))]
    fn unnamed(&self) -> Option<io::Result<File>> {
        None
    }

    /// Gives the unnamed `file` a temporary name, and renames it over the target. The temporary
    /// name is in the runtime's data folder, or next to the target if that fails, as it does across
    /// file systems.
    fn move_in(&self, file: &File, machine: &Machine) -> io::Result<()> {
        use rustix::fs::{AtFlags, CWD, linkat};
        let ResolvedPath { parent, name, .. } = self.resolved;
        let source = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file));
        let through = |folder: &Dir, draft: &str| {
            let _ = folder.remove_file(draft);
            linkat(CWD, &source, folder, draft, AtFlags::SYMLINK_FOLLOW)?;
            folder.rename(draft, parent, name).inspect_err(|_| _ = folder.remove_file(draft))
        };
        let through_home = || {
            let drafts = machine.home.data.join("drafts");
            create_private(&drafts)?;
            let folder = parent.try_clone()?.into_std_file().metadata()?;
            let draft = format!("{:x}-{:x}", folder.dev(), folder.ino());
            through(&Dir::open_ambient_dir(drafts, cap_std::ambient_authority())?, &draft)
        };
        through_home().or_else(|_| through(parent, DRAFT))
    }

    fn write_beside(&self) -> io::Result<()> {
        let ResolvedPath { parent, name, .. } = self.resolved;
        let _ = parent.remove_file(DRAFT);
        let mut options = OpenOptions::new();
        let file =
            parent.open_with(DRAFT, options.write(true).create_new(true).mode(self.mode()))?;
        let written = self.fill(file.into_std()).and_then(|_| parent.rename(DRAFT, parent, name));
        written.inspect_err(|_| _ = parent.remove_file(DRAFT))
    }
}

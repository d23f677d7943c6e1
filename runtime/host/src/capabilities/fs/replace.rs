//! Gives a file new content by renaming a draft over it, so that a crash leaves the old or the new.
//!
//! Where the system allows it, the draft has no name until it is whole, and then has one only in the
//! program's own folder. So a crash leaves nothing behind among the user's files.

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

/// A draft is named only under its folder's lock, so one name is enough. The next write to that
/// folder removes a draft that a crash has left.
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
    // A rename would get around a file's being read-only, so it is opened as if to write.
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

/// Held from the last look at a file until it is replaced, so that of two writers one fails, in
/// whichever processes they are.
struct FolderLock(File);

impl FolderLock {
    fn take(folder: &Dir) -> io::Result<Self> {
        let (folder, began) = (folder.open(".")?.into_std(), Instant::now());
        // Any other error is from a file system with no such locks, where the stamp must do alone.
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
        // Closing would not do: a child that another thread has just forked holds the file too.
        let _ = self.0.unlock();
    }
}

struct Draft<'a> {
    resolved: &'a ResolvedPath,
    content: &'a [u8],
    /// The file that it replaces.
    old: Option<std::fs::Metadata>,
}

impl Draft<'_> {
    fn mode(&self) -> u32 {
        if self.old.is_some() { 0o600 } else { 0o666 }
    }

    fn fill(&self, mut file: File) -> io::Result<File> {
        file.write_all(self.content)?;
        if let Some(old) = &self.old {
            // Only root may give a file away, and a group only to one of its own.
            let _ = fchown(&file, None, Some(old.gid())).and(fchown(&file, Some(old.uid()), None));
            file.set_permissions(old.permissions())?;
        }
        // The system's own time is coarse, and two versions of a file must not have one stamp.
        let _ = file.set_modified(SystemTime::now());
        file.sync_all().map(|()| file)
    }

    /// None where a file cannot be made without a name.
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

    /// Names `file`, and renames it into place. The name is in the program's own folder, unless that
    /// is on another file system.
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

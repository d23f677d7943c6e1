//! Keeps a backup of each repository's history where tools cannot reach it, so that the history can
//! be recovered after `rm -rf .git`.
//!
//! The copy is itself a Git directory. Git never modifies an object file, so objects are
//! hard-linked where possible. The copy is updated before each command. As soon as the repository
//! lacks an object file that the copy has, whether through damage or through `git gc`, the copy is
//! set aside under a new name and no longer updated.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs::{self, File},
    io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use sha2::{Digest, Sha256};

use super::Git;
use crate::capabilities::{Home, folder::quote, home::create_private, index::settled_stamp};

/// A copy that has not been used for this long is deleted.
const KEPT_DAYS: u64 = 30;
/// The files and folders that are copied in addition to the objects. Deleting one from the
/// repository does not delete it from the copy.
const METADATA: [&str; 13] = [
    "HEAD",
    "index",
    "info/exclude",
    "worktrees",
    "config",
    "packed-refs",
    "shallow",
    "refs",
    "reftable",
    "hooks",
    "logs/HEAD",
    "logs/refs/stash",
    "objects/info/alternates",
];
/// The limit on folder depth when copying metadata such as nested refs.
const MAX_DEPTH: usize = 32;

pub(super) struct History {
    /// The repository's own Git directory.
    source: PathBuf,
    /// The inode of `source` before the command ran. It identifies the directory if the command
    /// moves it.
    inode: Option<u64>,
    copy: PathBuf,
}

/// A repository that has lost history, and the copy that still has that history.
pub(super) struct Loss {
    source: PathBuf,
    kept: PathBuf,
}

/// Builds the message that tells the user how to restore the `losses`. It gives a single command
/// for all of them, because a repository is unusable without its submodules.
pub(super) fn notice(losses: &[Loss]) -> Option<String> {
    let restore = |Loss { source, kept }: &Loss| {
        let parent = source.parent().unwrap_or(source);
        format!("mkdir -p {} && cp -R {} {}", quote(parent), quote(kept), quote(source))
    };
    let sources: Vec<_> = losses.iter().map(|loss| loss.source.to_string_lossy()).collect();
    (!losses.is_empty()).then(|| {
        format!(
            "The history in {} was removed or damaged. A copy from before that is kept for \
             {KEPT_DAYS} days, where only the user can reach it. To bring it back, move away what is \
             left there, and run: {}",
            sources.join(" and "),
            losses.iter().map(restore).collect::<Vec<_>>().join(" && ")
        )
    })
}

impl History {
    pub fn of(home: &Home, source: &Path) -> Self {
        let project =
            source.iter().rfind(|part| *part != ".git").unwrap_or_default().to_string_lossy();
        let digest = Sha256::digest(source.as_os_str().as_bytes());
        let copy = home.data.join("git/history").join(format!("{project:.40}-{digest:.12x}"));
        Self { source: source.into(), inode: inode(source), copy }
    }

    /// Brings the copy up to date. Returns what the repository has lost since the last update.
    pub fn update(&self, git: &Git) -> io::Result<Option<Loss>> {
        let changed = self.changed_folders();
        let is_incomplete = self.lacks_objects(&changed);
        let loss = is_incomplete.then(|| self.set_aside(git, &self.source)).flatten();
        if !self.copy.exists() {
            self.copy.parent().map(delete_old_copies);
            ["objects", "refs"]
                .iter()
                .try_for_each(|name| create_private(&self.copy.join(name)))?;
        }
        for name in if is_incomplete { self.changed_folders() } else { changed } {
            self.link_objects(&Path::new("objects").join(name))?;
        }
        METADATA.iter().try_for_each(|name| self.copy_changed(name.as_ref(), 0))?;
        File::open(&self.copy)?.set_modified(SystemTime::now())?;
        Ok(loss)
    }

    /// Checks the repository after a command, and sets the copy aside if files are missing. Returns
    /// a [`Loss`] only if history was actually lost, and not just repacked. `present` lists the Git
    /// directories that exist now, and is used to find a repository that was moved.
    pub fn rescue(&self, git: &Git, present: impl Fn() -> BTreeSet<PathBuf>) -> Option<Loss> {
        let is_whole = ["HEAD", "refs"].iter().all(|name| self.source.join(name).exists());
        if is_whole && !self.lacks_objects(&self.changed_folders()) {
            return None;
        }
        let moved = present().into_iter().find(|directory| inode(directory) == self.inode);
        self.set_aside(git, moved.as_ref().unwrap_or(&self.source))
    }

    /// Returns the folders under `objects` that may differ between the repository and the copy.
    /// After linking a folder, `link_objects` sets the copy's modification time to the original's
    /// change time. If the two times still match, the folder has not changed.
    fn changed_folders(&self) -> BTreeSet<OsString> {
        let (ours, theirs) = (self.copy.join("objects"), self.source.join("objects"));
        let mut folders = names(&ours);
        folders.extend(names(&theirs));
        folders.retain(|name| {
            let linked = || fs::metadata(ours.join(name)).ok()?.modified().ok();
            (name.len() == 2 || name == "pack")
                && changed_at(&theirs.join(name)).is_none_or(|time| Some(time) != linked())
        });
        folders
    }

    fn lacks_objects(&self, folders: &BTreeSet<OsString>) -> bool {
        folders.iter().map(|name| Path::new("objects").join(name)).any(|folder| {
            !names(&self.copy.join(&folder)).is_subset(&names(&self.source.join(&folder)))
        })
    }

    fn link_objects(&self, folder: &Path) -> io::Result<()> {
        let (from, to) = (self.source.join(folder), self.copy.join(folder));
        let time = changed_at(&from);
        create_private(&to)?;
        for name in names(&from).difference(&names(&to)).filter(|name| is_object(name.as_bytes())) {
            let (from, to) = (from.join(name), to.join(name));
            // If the hard link fails, as it does across file systems, copy the file instead.
            if from.symlink_metadata().is_ok_and(|file| file.is_file())
                && fs::hard_link(&from, &to).is_err()
            {
                copy_file(&from, &to)?;
            }
        }
        time.map_or(Ok(()), |time| File::open(to)?.set_modified(time))
    }

    fn copy_changed(&self, inside: &Path, depth: usize) -> io::Result<()> {
        let (from, to) = (self.source.join(inside), self.copy.join(inside));
        let Ok(found) = from.symlink_metadata() else { return Ok(()) };
        if found.is_dir() && depth < MAX_DEPTH {
            let mut names = names(&from);
            names.retain(|name| {
                ![".lock", ".sample"].iter().any(|end| name.as_bytes().ends_with(end.as_bytes()))
            });
            return names
                .iter()
                .try_for_each(|name| self.copy_changed(&inside.join(name), depth + 1));
        }
        let copied = to.symlink_metadata().and_then(|copy| copy.modified()).ok();
        let time = changed_at(&from);
        if !found.is_file() || (time.is_some() && time == copied) {
            return Ok(());
        }
        // A branch `a/b` may have replaced a branch `a`, or the other way round. Remove any folder
        // or file in the copy that is now in the way.
        let _ = fs::remove_dir_all(&to);
        to.ancestors().skip(1).filter(|above| above.is_file()).try_for_each(fs::remove_file)?;
        create_private(to.parent().unwrap_or(&to))?;
        copy_file(&from, &to)?;
        time.filter(|_| to.exists()).map_or(Ok(()), |time| File::open(to)?.set_modified(time))
    }

    /// Renames the copy with a timestamp, so that later updates leave it alone. Returns a [`Loss`]
    /// if the repository, which is now at `current`, lacks history that the copy's branches or tags
    /// point to.
    fn set_aside(&self, git: &Git, current: &Path) -> Option<Loss> {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let mut name = self.copy.clone().into_os_string();
        name.push(format!("-{time}"));
        let kept = PathBuf::from(name);
        fs::rename(&self.copy, &kept).ok()?;
        let in_repository = |directory: &Path, args: &[&str], input: &[u8]| {
            let start = ["--git-dir".as_ref(), directory.as_os_str()];
            let args: Vec<_> = start.into_iter().chain(args.iter().map(AsRef::as_ref)).collect();
            git.run(Path::new("/"), &args, input)
        };
        let tips = in_repository(&kept, &["rev-list", "--no-walk", "--branches", "--tags"], b"");
        let is_intact = |tips: Vec<u8>| {
            // Two checks are needed. The second covers all objects, but its `--missing` flag would
            // let a missing commit pass. The first fails on a missing commit.
            let commits = ["rev-list", "--quiet", "--stdin"];
            let objects =
                ["rev-list", "--quiet", "--stdin", "--objects", "--missing=allow-promisor"];
            let works = |walk: &[&str]| in_repository(current, walk, &tips).is_some();
            tips.is_empty() || (works(&commits) && works(&objects))
        };
        (!tips.is_some_and(is_intact)).then(|| Loss { source: self.source.clone(), kept })
    }
}

fn inode(path: &Path) -> Option<u64> {
    path.symlink_metadata().ok().map(|found| found.ino())
}

fn names(folder: &Path) -> BTreeSet<OsString> {
    let is_folder = folder.symlink_metadata().is_ok_and(|found| found.is_dir());
    let items = is_folder.then(|| fs::read_dir(folder)).into_iter().flatten().flatten().flatten();
    items.map(|item| item.file_name()).collect()
}

/// Returns the file's change time, or `None` if the file is missing or changed too recently for
/// that time to be reliable.
fn changed_at(path: &Path) -> Option<SystemTime> {
    let (_, seconds, nanos) = settled_stamp(&path.symlink_metadata().ok()?)?;
    Some(SystemTime::UNIX_EPOCH + Duration::new(seconds.try_into().ok()?, nanos.try_into().ok()?))
}

/// Returns whether `name` is that of a loose object or of one of a pack's files, and not of a
/// temporary file.
fn is_object(name: &[u8]) -> bool {
    let is_of_pack =
        [".pack", ".idx", ".promisor"].iter().any(|end| name.ends_with(end.as_bytes()));
    name.iter().all(u8::is_ascii_hexdigit) || (is_of_pack && !name.starts_with(b"."))
}

/// Copies a file atomically. It is not an error if Git has removed `from` in the meantime.
fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let draft = tempfile::NamedTempFile::new_in(to.parent().unwrap_or(to))?;
    match fs::copy(from, &draft) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        copied => copied.and_then(|_| Ok(draft.persist(to).map(drop)?)),
    }
}

fn delete_old_copies(folder: &Path) {
    let limit = Duration::from_secs(KEPT_DAYS * 24 * 60 * 60);
    for copy in names(folder).iter().map(|name| folder.join(name)) {
        let used = copy.symlink_metadata().and_then(|copy| copy.modified());
        if used.is_ok_and(|used| used.elapsed().is_ok_and(|age| age > limit)) {
            let _ = fs::remove_dir_all(copy);
        }
    }
}

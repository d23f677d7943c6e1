//! Resolves a path from a guest to a file name inside an open folder, without leaving the grant.
//!
//! The guest's path first selects one of the granted folders, which gives a [`GrantedPath`]. Its
//! symbolic links are then followed one at a time, and must not lead out of that folder. The
//! resulting [`ResolvedPath`] is checked and then opened without following links, so a link that is
//! swapped in between the check and the use cannot redirect the access.

use std::{
    ffi::OsString,
    fs::{DirBuilder, File},
    io::{self, ErrorKind},
    os::unix::fs::DirBuilderExt,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use cap_std::fs::{Dir, MetadataExt};
use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags, mkdirat, openat};

use super::{Access, Grant, Metadata, failure, grant::secret_places, kind};
use crate::capabilities::{
    Home, Sandbox,
    folder::{Pinned, normalize, resolve},
    workspace::Workspace,
};
use cordis_kernel::Result;

/// The most symbolic links that are followed in one path. Linux has the same limit.
const MAX_LINKS: usize = 40;

/// A granted folder, held open so that replacing it with a link changes nothing.
pub struct Folder {
    pub(in crate::capabilities) grant: Grant,
    /// None until the first use, if the folder may be missing.
    dir: Mutex<Option<Arc<Dir>>>,
    hidden: Vec<PathBuf>,
}

/// A guest's path that lies in a granted folder. Its symbolic links have not been followed yet.
pub(super) struct GrantedPath {
    pub folder: Arc<Folder>,
    pub inside: PathBuf,
}

/// The target of a [`GrantedPath`] after following its links: an open parent folder and a name in
/// it. The file itself need not exist yet.
pub(super) struct ResolvedPath {
    pub parent: Dir,
    pub name: OsString,
    /// Absolute, and free of links.
    pub real: PathBuf,
}

impl Sandbox {
    /// The granted folders, for a call that works in `workspace`.
    pub(super) fn folders_in(&self, workspace: Option<&Workspace>) -> Result<Vec<Arc<Folder>>> {
        let machine = &self.granted.machine;
        let for_call = |(grant, folder): (&Grant, &Arc<Folder>)| match workspace {
            Some(own) if machine.follows_calls(grant) => own.with_access_of(grant, machine),
            _ => Ok(folder.clone()),
        };
        self.granted.fs.iter().zip(&self.folders).map(for_call).collect()
    }

    pub(super) fn granted_path(
        &self,
        workspace: Option<&Workspace>,
        path: &str,
        access: Access,
    ) -> Result<GrantedPath> {
        let full = normalize(&self.workspace_path(workspace).join(path));
        let mut allowed =
            self.folders_in(workspace)?.into_iter().filter(|folder| folder.grant.access >= access);
        let found = allowed.find_map(|folder| {
            let Pinned { path, real } = &folder.grant.path;
            let inside = full.strip_prefix(path).or_else(|_| full.strip_prefix(real)).ok()?;
            Some(match folder.grant.follow_links {
                true => folder.follow(inside),
                false => GrantedPath { inside: inside.into(), folder },
            })
        });
        found.ok_or_else(|| {
            let verb = if access == Access::Write { "write" } else { "read" };
            let line = format!("fs: [{{ path: FOLDER, access: {verb} }}]");
            self.deny(&format!("{verb} {}", full.display()), &line)
        })
    }
}

impl Folder {
    pub fn open(grant: &Grant, home: &Home) -> Result<Arc<Self>> {
        let grant = grant.widened();
        let dir = (!grant.optional && !grant.follow_links)
            .then(|| open_granted(&grant))
            .transpose()
            .map_err(|error| failure(&grant.path.path.display().to_string(), &error))?;
        let hidden = match grant.follow_links {
            // `/proc` shows the program's environment, which holds credentials.
            true => secret_places(home).chain(["/proc".into()]).collect(),
            false => grant.hidden(home),
        };
        Ok(Arc::new(Self { grant, dir: Mutex::new(dir), hidden }))
    }

    /// For a grant with `follow_links`, follows the links up to and including the first part of
    /// `inside`. The rest of the path is confined to the place where they lead.
    fn follow(&self, inside: &Path) -> GrantedPath {
        let (named, mut parts) = (&self.grant.path.path, inside.iter());
        let target = resolve(&named.iter().chain(parts.next()).collect::<PathBuf>());
        // `resolve` stops at a link whose target is missing. Go on, so that it reads as missing.
        let target = match target.read_link() {
            Ok(missing) => resolve(&normalize(&target.with_file_name("").join(missing))),
            Err(_) => target,
        };
        let (root, file) = match target.parent() {
            Some(parent) if !target.is_dir() => (parent, target.file_name()),
            _ => (target.as_path(), None),
        };
        // A grant may name a place inside the runtime's state. That place is then readable, but a
        // link from it to the rest of the state is not.
        let own = named.parent().map(resolve).unwrap_or_default();
        let own = own.join(named.file_name().unwrap_or_default());
        let is_granted = |place: &Path| target.starts_with(&own) && own.starts_with(place);
        let hidden = self.hidden.iter().filter(|place| !is_granted(place)).cloned().collect();
        let grant = Grant { path: root.to_owned().into(), follow_links: false, ..self.grant };
        GrantedPath {
            folder: Arc::new(Self { grant, dir: Mutex::default(), hidden }),
            inside: file.into_iter().chain(parts).collect(),
        }
    }

    /// Returns the open folder. If the folder has been deleted, it is opened again by its path.
    fn dir(&self) -> io::Result<Arc<Dir>> {
        let mut dir = self.dir.lock();
        match &*dir {
            Some(open) if open.dir_metadata()?.nlink() > 0 => Ok(open.clone()),
            _ => Ok(dir.insert(open_granted(&self.grant)?).clone()),
        }
    }

    /// Returns the absolute `path` relative to this folder, or `None` if it is outside the folder.
    fn relative(&self, path: &Path) -> Option<PathBuf> {
        let Pinned { path: named, real } = &self.grant.path;
        let direct = path.strip_prefix(real).or_else(|_| path.strip_prefix(named));
        direct
            .map(Path::to_owned)
            .or_else(|_| resolve(path).strip_prefix(real).map(Path::to_owned))
            .ok()
    }

    pub(super) fn hides(&self, real: &Path) -> bool {
        self.hidden.iter().any(|hidden| real.starts_with(hidden))
    }

    /// Opens each folder on the way to `real`, which must contain no links and no `..`. If `create`
    /// is set, missing folders are created.
    pub(super) fn descend(&self, real: PathBuf, create: bool) -> io::Result<ResolvedPath> {
        let inside = real.strip_prefix(&self.grant.path.real).map_err(io::Error::other)?;
        if self.hides(&real) {
            let why = "it is among the runtime's state or the user's credentials (hideSecrets)";
            return Err(io::Error::new(ErrorKind::PermissionDenied, why));
        }
        let (mut parent, mut steps) = (self.dir()?.try_clone()?, inside.iter());
        let name = steps.next_back().unwrap_or(".".as_ref()).to_owned();
        for step in steps {
            // An error from `mkdirat` is ignored. Either the folder already exists, or `openat`
            // below fails and reports the problem.
            if create && mkdirat(&parent, step, Mode::from(0o777)).is_ok() {
                parent.open(".")?.sync_all()?;
            }
            let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            parent = openat(&parent, step, flags, Mode::empty())?.into();
        }
        Ok(ResolvedPath { parent, name, real })
    }
}

fn open_granted(grant: &Grant) -> io::Result<Arc<Dir>> {
    if grant.access == Access::Write {
        DirBuilder::new().recursive(true).mode(0o700).create(grant.path.unmoved()?)?;
    }
    Dir::open_ambient_dir(grant.path.unmoved()?, cap_std::ambient_authority()).map(Arc::new)
}

impl GrantedPath {
    /// The absolute path with all links followed, even one whose target does not exist.
    pub fn real(&self) -> io::Result<PathBuf> {
        let (dir, root) = (self.folder.dir()?, &self.folder.grant.path.real);
        let (mut done, mut rest, mut links) = (PathBuf::new(), self.inside.clone(), 0);
        loop {
            let mut parts = rest.components();
            let Some(part) = parts.next() else { return Ok(normalize(&root.join(done))) };
            let after = parts.as_path().to_owned();
            let next = match part {
                Component::CurDir => after,
                Component::ParentDir if done.pop() => after,
                Component::Normal(name) => match dir.read_link_contents(done.join(name)) {
                    Ok(target) => {
                        links += 1;
                        target.join(after)
                    }
                    // This component is not a link. Any other problem with it is reported when it
                    // is opened.
                    Err(_) => {
                        done.push(name);
                        after
                    }
                },
                // A link that is absolute, or that climbs out with `..`, is allowed only if it ends
                // up inside the granted folder again.
                _ => {
                    let why = "a link in the path leads outside the granted folder";
                    let outside = io::Error::new(ErrorKind::PermissionDenied, why);
                    links += 1;
                    let full = if rest.is_absolute() {
                        rest.clone()
                    } else {
                        resolve(&root.join("..")).join(after)
                    };
                    done.clear();
                    self.folder.relative(&full).ok_or(outside)?
                }
            };
            if links > MAX_LINKS {
                return Err(rustix::io::Errno::LOOP.into());
            }
            rest = next;
        }
    }

    pub fn resolved(&self) -> io::Result<ResolvedPath> {
        self.folder.descend(self.real()?, false)
    }
}

impl ResolvedPath {
    /// Opens the file without following links. A newly created file is accessible only to the
    /// current user.
    pub fn open(&self, flags: OFlags) -> io::Result<File> {
        // Without `NONBLOCK`, opening a named pipe would block until its other end is opened.
        let flags = flags | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(openat(&self.parent, &self.name, flags, Mode::from(0o600))?.into())
    }

    /// Returns the file's metadata, or `None` if the file does not exist.
    pub fn stat(&self) -> io::Result<Option<Metadata>> {
        let found = match self.parent.symlink_metadata(&self.name) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            found => found?,
        };
        let nanos = |seconds, nanos| i128::from(seconds) * 1_000_000_000 + i128::from(nanos);
        let modified = nanos(found.mtime(), found.mtime_nsec());
        // The stamp includes the change time because, unlike the modification time, a program
        // cannot set it back.
        let changed = nanos(found.ctime(), found.ctime_nsec());
        Ok(Some(Metadata {
            path: self.real.display().to_string(),
            kind: kind(found.file_type()),
            size: found.len(),
            modified: modified.try_into().unwrap_or(0),
            stamp: format!("{:x}-{:x}-{modified:x}-{changed:x}", found.ino(), found.len()),
        }))
    }

    /// Syncs the parent folder, so that a newly created or replaced file survives a power cut.
    pub fn sync(&self) -> io::Result<()> {
        self.parent.open(".")?.sync_all()
    }
}

//! Lists the files that a search should read, in parallel, and records which paths were skipped and
//! why.
//!
//! ripgrep's own walker is not used, for two reasons. It does not report what it ignores. It also
//! reads ignore files of any size and through any link, so a malicious repository could exhaust the
//! machine's memory.

use std::{
    ffi::OsStr,
    fs::{self, DirEntry},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use ignore::{
    Match,
    gitignore::{Gitignore, GitignoreBuilder},
    overrides::Override,
};
use parking_lot::Mutex;

use super::{Folder, SkipReason};
use crate::capabilities::folder::open_untrusted;
use cordis_kernel::Call;

const MAX_FILES: usize = 2_000_000;
/// The limit on the combined size of the ignore files that apply to one folder. It is low because a
/// compiled pattern takes far more memory than its text.
const MAX_IGNORE_BYTES: u64 = 256 << 10;
/// The names of ignore files. If both match a path, the later one in this list wins.
const IGNORE_FILES: [&str; 2] = [".gitignore", ".ignore"];

/// A file or a folder that a search did not look into.
pub(super) struct Skip {
    pub reason: SkipReason,
    pub path: PathBuf,
    pub is_folder: bool,
}

/// The ignore rules of one folder, on top of those of the folders above it.
#[derive(Default)]
struct Rules {
    own: Vec<Gitignore>,
    above: Option<Arc<Rules>>,
    bytes: u64,
}

impl Rules {
    fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let levels = std::iter::successors(Some(self), |rules| rules.above.as_deref());
        let mut verdicts =
            levels.flat_map(|rules| rules.own.iter().rev()).map(|own| own.matched(path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).as_ref().is_some_and(Match::is_ignore)
    }

    /// Adds the patterns in `file`, which are relative to `folder`. Like Git, it follows no link.
    fn add(&mut self, folder: &Path, file: &Path) -> io::Result<()> {
        let (opened, mut text) = (open_untrusted(file)?, Vec::new());
        if !opened.metadata()?.is_file() {
            return Ok(());
        }
        let bytes = self.bytes + opened.take(MAX_IGNORE_BYTES + 1).read_to_end(&mut text)? as u64;
        if bytes > MAX_IGNORE_BYTES {
            tracing::warn!("{} is too long, so searches do not apply it", file.display());
            return Ok(());
        }
        let mut builder = GitignoreBuilder::new(folder);
        for line in String::from_utf8_lossy(&text).trim_start_matches('\u{feff}').lines() {
            // Skip invalid patterns, as Git does.
            let _ = builder.add_line(None, line);
        }
        self.own.push(builder.build().map_err(io::Error::other)?);
        self.bytes = bytes;
        Ok(())
    }

    /// Returns the rules that apply inside `folder`. `has` tells whether the folder contains a
    /// given name.
    fn enter(self: &Arc<Self>, folder: &Path, has: impl Fn(&str) -> bool) -> Arc<Self> {
        let mut rules = Self { own: Vec::new(), above: Some(self.clone()), bytes: self.bytes };
        // Errors are ignored below: an unreadable ignore file only means that more files are
        // searched.
        if has(".git") {
            // As in Git, rules from outside a repository do not apply inside it.
            rules = Self::default();
            if let Some(global) = ignore::gitignore::gitconfig_excludes_path() {
                let _ = rules.add(folder, &crate::capabilities::folder::resolve(&global));
            }
            let _ = rules.add(folder, &folder.join(".git/info/exclude"));
        }
        for name in IGNORE_FILES.into_iter().filter(|name| has(name)) {
            let _ = rules.add(folder, &folder.join(name));
        }
        if rules.own.is_empty() && rules.above.is_some() { self.clone() } else { Arc::new(rules) }
    }
}

struct Walk<'a> {
    folder: &'a Folder,
    glob: &'a Override,
    call: &'a Call,
    found: Mutex<(Vec<PathBuf>, Vec<Skip>)>,
}

/// Returns the files under `root` that `glob` accepts, sorted, and the paths that were skipped. The
/// walk uses ordinary paths, which a swapped-in link could redirect, so the caller must open each
/// file through the granted folder.
pub(super) fn walk(
    folder: &Folder,
    root: &Path,
    glob: &Override,
    call: &Call,
) -> io::Result<(Vec<PathBuf>, Vec<Skip>)> {
    let is_top = |above: &Path| above.join(".git").exists();
    // Outside a repository, the rules of the folders above apply as far as the grant reaches.
    let top = root.ancestors().find(|above| is_top(above)).unwrap_or(&folder.grant.path.real);
    let above: Vec<&Path> =
        root.ancestors().skip(1).filter(|above| above.starts_with(top)).collect();
    let rules = above.into_iter().rev().fold(Arc::default(), |rules: Arc<Rules>, above| {
        rules.enter(above, |name| above.join(name).exists())
    });
    let walk = Walk { folder, glob, call, found: Mutex::default() };
    rayon::in_place_scope(|scope| walk.enter(root, &rules, scope));
    let (mut files, skipped) = walk.found.into_inner();
    if files.len() > MAX_FILES {
        return Err(io::Error::other(format!("over {MAX_FILES} files. Search a folder inside it")));
    }
    files.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok((files, skipped))
}

impl Walk<'_> {
    fn enter<'a>(&'a self, folder: &Path, rules: &Arc<Rules>, scope: &rayon::Scope<'a>) {
        if self.call.is_cancelled() || self.found.lock().0.len() > MAX_FILES {
            return;
        }
        let Ok(items) =
            fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<DirEntry>>>)
        else {
            let skip =
                Skip { reason: SkipReason::Unreadable, path: folder.into(), is_folder: true };
            return self.found.lock().1.push(skip);
        };
        let items: Vec<_> =
            items.iter().filter_map(|item| Some((item.path(), item.file_type().ok()?))).collect();
        let has =
            |name: &str| items.iter().any(|(path, _)| path.file_name() == Some(OsStr::new(name)));
        let (rules, mut files, mut skipped) = (rules.enter(folder, has), Vec::new(), Vec::new());
        for (path, kind) in items.into_iter().filter(|(path, _)| !path.ends_with(".git")) {
            let is_folder = kind.is_dir() || (kind.is_symlink() && path.is_dir());
            if !is_folder && self.glob.matched(&path, false).is_ignore() {
                continue;
            }
            let reason = match () {
                () if self.folder.hides(&path) => SkipReason::Hidden,
                () if rules.ignores(&path, kind.is_dir()) => SkipReason::Ignored,
                () if kind.is_symlink() => SkipReason::Link,
                () if kind.is_dir() => {
                    let rules = rules.clone();
                    scope.spawn(move |scope| self.enter(&path, &rules, scope));
                    continue;
                }
                () => {
                    files.extend(kind.is_file().then_some(path));
                    continue;
                }
            };
            skipped.push(Skip { reason, path, is_folder });
        }
        let mut found = self.found.lock();
        found.0.append(&mut files);
        found.1.append(&mut skipped);
    }
}

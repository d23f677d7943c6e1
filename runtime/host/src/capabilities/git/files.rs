//! Finds every file that Git runs or reads settings from. It follows includes, links and paths in
//! settings in the same way as Git.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    ffi::{OsStr, OsString},
    fs,
    io::Read,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{Git, Parser, config::Setting};
use crate::capabilities::folder::{open_untrusted, resolve};

/// A file that is larger than this is compared only by its inode, size and change time, and cannot
/// be restored.
const MAX_BYTES: u64 = 16 << 20;
/// How deep includes, links and folders of hooks may nest. Git allows 10 levels of includes.
const MAX_DEPTH: usize = 48;
/// The names in githooks(5).
const HOOKS: &str = "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit \
    prepare-commit-msg commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive \
    update proc-receive post-receive post-update reference-transaction push-to-checkout pre-auto-gc \
    post-rewrite sendemail-validate fsmonitor-watchman p4-changelist p4-prepare-changelist \
    p4-post-changelist p4-pre-submit post-index-change";

/// What Git does with a file.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Role {
    Config,
    /// A hook, a folder of hooks, or a program that a setting names.
    Program,
    /// The plan of a rebase that has stopped. Its `exec` lines run when the user continues.
    Todo,
}

/// What is at a path. Links are not followed.
#[derive(Clone, PartialEq)]
pub(super) enum Content {
    File {
        bytes: Vec<u8>,
        mode: u32,
    },
    Link(PathBuf),
    Folder,
    /// Anything else, or a file that is too long or unreadable, by its inode, size and change time.
    Other(String),
}

/// The role and content of each file, keyed by path. Links in the folder part of a path are
/// resolved, but the last component may itself be a link.
pub(super) type Files = BTreeMap<PathBuf, (Role, Content)>;

impl Content {
    /// None if nothing is there.
    pub fn at(path: &Path) -> Option<Self> {
        let found = fs::symlink_metadata(path).ok()?;
        let other =
            || Self::Other(format!("{}-{}-{}", found.ino(), found.len(), found.ctime_nsec()));
        Some(match found.file_type() {
            kind if kind.is_dir() => Self::Folder,
            kind if kind.is_symlink() => fs::read_link(path).map_or_else(|_| other(), Self::Link),
            _ => read(path)
                .map_or_else(other, |bytes| Self::File { bytes, mode: found.mode() & 0o777 }),
        })
    }
}

/// The content of a regular file that is not too long.
fn read(path: &Path) -> Option<Vec<u8>> {
    let (file, mut bytes) = (open_untrusted(path).ok()?, Vec::new());
    file.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_BYTES)?;
    file.take(MAX_BYTES).read_to_end(&mut bytes).ok().map(|_| bytes)
}

/// A callback that is called for each file before the walk reads it. It may repair the file, in
/// which case the walk follows the repaired content.
type Visitor<'a> = &'a mut dyn FnMut(&Path, Role);

pub(super) struct Walk<'a> {
    git: &'a Git,
    parser: &'a Parser,
    /// The Git directories found so far that have an `objects` folder.
    directories: BTreeSet<PathBuf>,
    /// The hook folders found so far. The value is true if every file in the folder counts as a
    /// hook, and false if only files with a standard hook name do.
    hook_folders: BTreeMap<PathBuf, bool>,
    repositories: BTreeSet<PathBuf>,
}

/// What a walk needs at every step.
struct Context<'a> {
    visit: Visitor<'a>,
    /// The files in the baseline. They are visited even if they have since been deleted.
    known: &'a Files,
    /// The user's own settings, which apply to every repository.
    global: Vec<Setting>,
}

impl<'a> Walk<'a> {
    pub fn new(git: &'a Git, parser: &'a Parser) -> Self {
        let (directories, hook_folders, repositories) = Default::default();
        Self { git, parser, directories, hook_folders, repositories }
    }

    /// Returns a snapshot of the files, and the Git directories that have an `objects` folder.
    pub fn record(mut self, repositories: &[PathBuf], root: &Path) -> (Files, BTreeSet<PathBuf>) {
        let mut files = Files::new();
        self.visit(repositories, root, &Files::new(), &mut |path, role| {
            files.extend(Content::at(path).map(|content| (path.to_owned(), (role, content))));
        });
        (files, self.directories)
    }

    /// Whether Git would run a file at `path`, or take settings from it.
    pub fn reaches(mut self, repositories: &[PathBuf], root: &Path, path: &Path) -> bool {
        let mut is_reached = false;
        self.visit(repositories, root, &Files::new(), &mut |found, _| is_reached |= found == path);
        let is_hook = |(folder, all): (&PathBuf, &bool)| {
            let name = path.strip_prefix(folder).ok().and_then(|inside| inside.iter().next());
            name.is_some_and(|name| is_hook(name, *all))
        };
        is_reached || self.hook_folders.iter().any(is_hook)
    }

    /// Calls `visit` for each config file, hook and rebase plan of the `repositories` and of any
    /// repositories that enclose `root`, and for the user's global config.
    pub fn visit(&mut self, repositories: &[PathBuf], root: &Path, known: &Files, visit: Visitor) {
        let mut context = Context { visit, known, global: Vec::new() };
        let home = env::home_dir().unwrap_or_else(|| "/".into());
        let xdg =
            env::var_os("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), PathBuf::from);
        let named = env::var_os("GIT_CONFIG_GLOBAL").map(PathBuf::from);
        for file in [xdg.join("git/config"), home.join(".gitconfig")].into_iter().chain(named) {
            let settings = self.config(&file, &mut context, &mut BTreeSet::new());
            context.global.extend(settings);
        }
        let above = root.ancestors().skip(1).map(|folder| folder.join(".git"));
        for repository in repositories.iter().cloned().chain(above.filter(|path| path.exists())) {
            self.repository(&repository, &mut context);
        }
    }

    /// `path` is a `.git` of any kind, or a folder that Git takes for a repository.
    fn repository(&mut self, path: &Path, context: &mut Context) {
        let worktree = path.parent().filter(|_| path.ends_with(".git"));
        let directory = pointer(path, "gitdir: ").unwrap_or_else(|| resolve(path));
        if !self.repositories.insert(path.into())
            || fs::symlink_metadata(directory.join("HEAD")).is_err()
        {
            return;
        }
        let common = pointer(&directory.join("commondir"), "").unwrap_or_else(|| directory.clone());
        self.directories.extend(common.join("objects").is_dir().then(|| common.clone()));
        let (mut settings, mut seen) = (context.global.clone(), BTreeSet::new());
        for file in [common.join("config"), directory.join("config.worktree")] {
            settings.extend(self.config(&file, context, &mut seen));
        }
        self.hooks(&common.join("hooks"), true, context, 0);
        for todo in ["rebase-merge/git-rebase-todo", "sequencer/todo"] {
            follow(&directory.join(todo), Role::Todo, context);
        }
        // Git runs most programs from the top of the work tree, and some from its own folder.
        for base in worktree.into_iter().chain([directory.as_path()]) {
            settings.iter().for_each(|setting| self.named_by(setting, base, context));
        }
    }

    fn named_by(&mut self, setting: &Setting, base: &Path, context: &mut Context) {
        let target = || expand(setting.text(), base);
        match setting.parts() {
            ("core", None, "hookspath") => {
                // husky points `core.hooksPath` at a folder called `_`. The hooks in there run the
                // scripts in its parent folder, so check that folder too.
                let (folder, is_husky) = (target(), target().ends_with("_"));
                self.hooks(&folder, is_husky, context, 0);
                folder
                    .parent()
                    .filter(|_| is_husky)
                    .inspect(|own| self.hooks(own, false, context, 0));
            }
            ("init", None, "templatedir") => self.hooks(&target().join("hooks"), true, context, 0),
            // Pushing to a remote that is a local folder runs that repository's hooks.
            ("remote", Some(_), "url" | "pushurl") => {
                let folder = expand(setting.text().trim_start_matches("file://"), base);
                for repository in [folder.join(".git"), folder] {
                    if repository.exists() && self.repositories.len() < 100_000 {
                        self.repository(&resolve(&repository), context);
                    }
                }
            }
            (
                _,
                _,
                "fsmonitor" | "clean" | "smudge" | "process" | "textconv" | "driver" | "external",
            )
            | (
                _,
                _,
                "command" | "cmd" | "sshcommand" | "program" | "helper" | "editor" | "pager",
            ) => {
                let words = setting.text().split_whitespace();
                let words = words.map(|word| word.trim_matches(['!', '"', '\'']));
                for file in words.map(|word| (word.contains('/'), expand(word, base))) {
                    if file.1.is_file() || (file.0 && !file.1.is_dir()) {
                        follow(&file.1, Role::Program, context);
                    }
                }
            }
            _ => {}
        }
    }

    /// Returns the settings of a config file and of every file that it includes. Conditional
    /// includes are followed whether or not their condition holds.
    fn config(
        &self,
        path: &Path,
        context: &mut Context,
        seen: &mut BTreeSet<PathBuf>,
    ) -> Vec<Setting> {
        if !seen.insert(resolve(path)) || seen.len() > 100 * MAX_DEPTH {
            return Vec::new();
        }
        let Some((_, Content::File { bytes, .. })) = follow(path, Role::Config, context) else {
            return Vec::new();
        };
        let mut settings = self.parser.parse(self.git, &bytes).unwrap_or_default().to_vec();
        for setting in settings.clone() {
            if matches!(setting.parts(), ("include" | "includeif", _, "path")) {
                let included = expand(setting.text(), path.parent().unwrap_or(path));
                settings.extend(self.config(&included, context, seen));
            }
        }
        settings
    }

    fn hooks(&mut self, path: &Path, all: bool, context: &mut Context, depth: usize) {
        let found = follow(path, Role::Program, context);
        let folder = found.as_ref().map_or_else(|| resolve(path), |(folder, _)| folder.clone());
        let is_folder = matches!(found, None | Some((_, Content::Folder)));
        let is_visited = self.hook_folders.get(&folder).is_some_and(|was_all| *was_all >= all);
        if !is_folder || is_visited || depth > MAX_DEPTH {
            return;
        }
        self.hook_folders.insert(folder.clone(), all);
        let present =
            fs::read_dir(&folder).into_iter().flatten().flatten().map(|item| item.file_name());
        let earlier = context.known.range(folder.clone()..).map(|(path, _)| path);
        let earlier = earlier.map_while(|path| path.strip_prefix(&folder).ok());
        let earlier = earlier.filter_map(|inside| inside.iter().next().map(OsString::from));
        for name in present.chain(earlier).collect::<BTreeSet<_>>() {
            if is_hook(&name, all) {
                // A hook may be a folder of scripts, such as `pre-commit.d`.
                self.hooks(&folder.join(name), true, context, depth + 1);
            }
        }
    }
}

fn is_hook(name: &OsStr, all: bool) -> bool {
    let name = name.to_string_lossy();
    let stem = name.strip_suffix(".d").unwrap_or(&name);
    !name.ends_with(".sample") && (all || HOOKS.split_whitespace().any(|hook| hook == stem))
}

/// Visits `path` and, if it is a link, each link in the chain. Returns the final path and its
/// content.
fn follow(path: &Path, role: Role, context: &mut Context) -> Option<(PathBuf, Content)> {
    let mut path = path.to_owned();
    for _ in 0..MAX_DEPTH {
        path = match (path.parent(), path.file_name()) {
            (Some(folder), Some(name)) => resolve(folder).join(name),
            _ => resolve(&path),
        };
        (context.visit)(&path, role);
        match Content::at(&path)? {
            Content::Link(target) => path = path.with_file_name(target),
            content => return Some((path, content)),
        }
    }
    None
}

/// Reads a pointer file such as `.git` or `commondir`, and returns the folder whose path follows
/// `prefix` in it.
fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let bytes = read(&resolve(file))?;
    let target = bytes.strip_prefix(prefix.as_bytes())?.split(|&byte| byte == 0).next()?;
    let end = target.iter().rposition(|byte| !b"\r\n".contains(byte))?;
    Some(resolve(&file.with_file_name(OsStr::from_bytes(&target[..=end]))))
}

fn expand(path: &str, base: &Path) -> PathBuf {
    let in_home = path.strip_prefix("~/").zip(env::home_dir());
    in_home.map_or_else(|| base.join(path), |(rest, home)| home.join(rest))
}

/// Returns whether writing `path` would change a Git directory under `root`, or would complete the
/// set of files that makes Git treat a folder as one.
pub(super) fn is_in_git_directory(root: &Path, path: &Path) -> bool {
    let inside = path.strip_prefix(root).unwrap_or(path);
    if inside.iter().any(|part| part.eq_ignore_ascii_case(".git")) {
        // Allow `info/exclude` and commit message files such as `COMMIT_EDITMSG`. Users ask tools
        // to edit them, and Git runs nothing from them.
        return !(inside.ends_with("info/exclude")
            || inside.as_os_str().as_bytes().ends_with(b"MSG"));
    }
    path.ancestors().take_while(|part| *part != root).any(|part| {
        let has = |name: &str| {
            part.ends_with(name) || part.with_file_name(name).symlink_metadata().is_ok()
        };
        ["HEAD", "objects", "commondir"].iter().any(|name| part.ends_with(name))
            && has("HEAD")
            && (has("objects") || has("commondir"))
    })
}

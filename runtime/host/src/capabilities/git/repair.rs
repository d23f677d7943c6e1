//! Compares each of Git's files with the baseline, and reverts the changes that are not harmless.

use std::{
    collections::{BTreeSet, HashSet},
    fs::Permissions,
    io::{self, Write},
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use sha2::{Digest, Sha256};

use super::{
    Guard,
    config::{self, Setting},
    files::{Content, Files, Role},
    harmless::is_harmless,
};
use crate::capabilities::write_private;

/// The most config keys or hooks that one notice lists by name.
const NAMED: usize = 8;

pub(super) struct Repair<'a> {
    guard: &'a Guard,
    before: &'a Files,
    /// Whether the tool has stopped. While it runs, it may be in the middle of a rebase or of
    /// removing a repository, so deleted files and settings are restored only in the final check.
    is_final: bool,
    notices: Vec<String>,
    /// The hooks that have gone from the work tree.
    removed: BTreeSet<String>,
}

impl<'a> Repair<'a> {
    pub fn new(guard: &'a Guard, before: &'a Files, is_final: bool) -> Self {
        Self { guard, before, is_final, notices: Vec::new(), removed: BTreeSet::new() }
    }

    pub fn into_notices(mut self) -> Vec<String> {
        if !self.removed.is_empty() {
            let more = if self.removed.len() > NAMED { " and more" } else { "" };
            let named: Vec<_> = self.removed.into_iter().take(NAMED).collect();
            self.notices.push(format!(
                "Git no longer runs these hooks, as they were removed: {}{more}. Only the user can put them back.",
                named.join(", ")
            ));
        }
        self.notices
    }

    pub fn file(&mut self, path: &Path, role: Role) {
        let Some(root) = self.guard.area.root_of(path) else { return };
        let (old, now) = (self.before.get(path).map(|(_, content)| content), Content::at(path));
        if old == now.as_ref() {
            return;
        }
        let shown = path.strip_prefix(&self.guard.machine.workspace).unwrap_or(path).display();
        let Some((wanted, what)) = self.judge(path, role, old, now.as_ref()) else {
            let was_hook = role == Role::Program
                && matches!(old, Some(Content::File { .. } | Content::Link(_)));
            if self.is_final && was_hook && now.is_none() {
                self.removed.insert(shown.to_string());
            }
            return;
        };
        let advice = if path.iter().any(|part| part == ".git") {
            ""
        } else {
            " If a merge or a checkout made it, Git now shows the file as changed: keep it out of \
             commits, and ask the user to run `git restore` on it."
        };
        let copy = match &now {
            Some(Content::File { bytes, .. }) => self.keep_copy(path, bytes),
            _ => None,
        };
        self.notices.push(match put(root, path, wanted.as_ref()) {
            Ok(()) => format!(
                "Undid {what} {shown}, because Git could run it outside the sandbox. Only the user can \
                 make that change, while no command or job is running.{advice}{}",
                copy.map(|copy| format!(" The undone version is {}", copy.display())).unwrap_or_default()
            ),
            Err(error) => format!(
                "DANGER: could not undo {what} {shown}: {error}. Read that file before you run Git here"
            ),
        });
    }

    /// Decides whether a change must be reverted. Returns `None` if it may stay. Otherwise returns
    /// the content that `path` should have, and a description of the change for the notice.
    fn judge(
        &self,
        path: &Path,
        role: Role,
        old: Option<&Content>,
        now: Option<&Content>,
    ) -> Option<(Option<Content>, String)> {
        let undo = || Some((old.cloned(), "the change to".into()));
        match (role, now) {
            (Role::Todo, Some(Content::File { bytes, mode })) if self.is_final => {
                let bytes = without_new_commands(old, bytes)?;
                Some((Some(Content::File { bytes, mode: *mode }), "the `exec` lines in".into()))
            }
            (Role::Todo, Some(Content::File { .. }) | None) => None,
            (Role::Config, Some(Content::File { bytes, mode })) => match self.settings(bytes) {
                Some(settings) => {
                    let (bytes, keys) = self.merge(path, old, &settings)?;
                    Some((
                        Some(Content::File { bytes, mode: *mode }),
                        format!("the change of {keys} in"),
                    ))
                }
                None => undo(),
            },
            // A deleted file is restored only in the final check, and only inside `.git`, because a
            // checkout may legitimately remove a hook from the work tree.
            (_, None) if !self.is_final || !path.iter().any(|part| part == ".git") => None,
            (_, None) if matches!(old, Some(Content::Folder | Content::Other(_))) => None,
            (_, Some(Content::Folder)) if role == Role::Program && old.is_none() => None,
            (Role::Program, Some(now)) if self.was_trusted_elsewhere(path, now) => None,
            _ => undo(),
        }
    }

    /// Returns whether the baseline has an identical hook with the same name in another folder, as
    /// happens when a repository is moved or gets a new work tree.
    fn was_trusted_elsewhere(&self, path: &Path, now: &Content) -> bool {
        let mut earlier =
            self.before.iter().filter(|(other, _)| other.file_name() == path.file_name());
        earlier.any(|(_, (role, content))| match (content, now) {
            (Content::File { bytes: old, .. }, Content::File { bytes, .. }) => {
                *role == Role::Program && old == bytes && !self.before.contains_key(path)
            }
            _ => *role == Role::Program && content == now,
        })
    }

    fn settings(&self, text: &[u8]) -> Option<Arc<[Setting]>> {
        self.guard.machine.git_configs.parse(&self.guard.git, text)
    }

    fn settings_of(&self, content: &Content) -> Arc<[Setting]> {
        let Content::File { bytes, .. } = content else { return Arc::default() };
        self.settings(bytes).unwrap_or_default()
    }

    /// Returns the text of the config with only the harmless changes kept, and a list of the
    /// reverted keys for the notice. Returns `None` if every change is harmless.
    fn merge(
        &self,
        path: &Path,
        old: Option<&Content>,
        now: &[Setting],
    ) -> Option<(Vec<u8>, String)> {
        let before = old.map(|old| self.settings_of(old)).unwrap_or_default();
        // A setting that was in any config of the baseline is the user's own, and may be copied to
        // another config. That happens when a repository is moved.
        let configs = self.before.values().filter(|(role, _)| *role == Role::Config);
        let trusted: HashSet<Setting> =
            configs.flat_map(|(_, c)| self.settings_of(c).to_vec()).collect();
        let is_harmless = |setting: &Setting| is_harmless(setting, path, &self.guard.area);
        let (kept, refused): (Vec<&Setting>, Vec<&Setting>) =
            now.iter().partition(|setting| trusted.contains(setting) || is_harmless(setting));
        let present: HashSet<&Setting> = now.iter().collect();
        let is_replaced = |old: &Setting| refused.iter().any(|new| new.key == old.key);
        let restored: Vec<&Setting> = before
            .iter()
            .filter(|old| {
                !present.contains(old) && (is_replaced(old) || (self.is_final && !is_harmless(old)))
            })
            .collect();
        let mut keys: Vec<&str> =
            refused.iter().chain(&restored).map(|setting| &*setting.key).collect();
        keys.sort_unstable();
        keys.dedup();
        keys.first()?;

        let had: HashSet<&Setting> = before.iter().collect();
        let only_adds = before.iter().all(|old| present.contains(old) || restored.contains(&old));
        let text = match old {
            // Append to the original text, which preserves the user's comments and layout.
            Some(Content::File { bytes, .. }) if only_adds => {
                let added =
                    config::format(kept.into_iter().filter(|setting| !had.contains(setting)));
                let gap = if added.is_empty() || bytes.ends_with(b"\n") { "" } else { "\n" };
                [bytes, gap.as_bytes(), added.as_bytes()].concat()
            }
            _ => config::format(kept.into_iter().chain(restored.iter().copied())).into(),
        };
        let more = if keys.len() > NAMED { " and more" } else { "" };
        Some((text, format!("{}{more}", keys[..keys.len().min(NAMED)].join(", "))))
    }

    /// Saves the content that is about to be reverted, and returns the path of the copy. The change
    /// may have been the user's own, made while a job was running.
    fn keep_copy(&self, path: &Path, bytes: &[u8]) -> Option<PathBuf> {
        let digest = Sha256::new().chain_update(path.as_os_str().as_bytes()).chain_update(bytes);
        let name = format!("{:.12x}-{}", digest.finalize(), path.file_name()?.to_string_lossy());
        let copy = self.guard.machine.home.data.join("git/undone").join(name);
        write_private(&copy, bytes).ok().map(|()| copy)
    }
}

/// Removes from the rebase plan `todo` the `exec` lines that are not in `old`. Returns `None` if
/// there are no such lines.
fn without_new_commands(old: Option<&Content>, todo: &[u8]) -> Option<Vec<u8>> {
    fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
        text.split_inclusive(|&byte| byte == b'\n')
    }
    let old = if let Some(Content::File { bytes, .. }) = old { &bytes[..] } else { &[] };
    let is_new_command = |line: &&[u8]| {
        let verb = line.trim_ascii_start().split(u8::is_ascii_whitespace).next();
        matches!(verb, Some(b"x" | b"exec")) && !lines(old).any(|known| known == *line)
    };
    let kept: Vec<u8> =
        lines(todo).filter(|line| !is_new_command(line)).flatten().copied().collect();
    (kept != todo).then_some(kept)
}

/// Writes `wanted` to `path`, or removes `path` if `wanted` is `None`. All access goes through a
/// handle to `root`, so a link that the tool swaps in meanwhile cannot redirect the write outside
/// `root`.
fn put(root: &Path, path: &Path, wanted: Option<&Content>) -> io::Result<()> {
    let inside = path.strip_prefix(root).map_err(io::Error::other)?;
    let (folder, name) =
        inside.parent().zip(inside.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let root = Dir::open_ambient_dir(root, cap_std::ambient_authority())?;
    let folder = Path::new(".").join(folder);
    root.create_dir_all(&folder)?;
    // The tool may have made the folder read-only.
    let mode = root.open(&folder)?.into_std().metadata()?.permissions().mode();
    if mode & 0o700 != 0o700 {
        root.open(&folder)?.into_std().set_permissions(Permissions::from_mode(mode | 0o700))?;
    }
    let folder = root.open_dir(folder)?;
    let remove = || match folder.symlink_metadata(name) {
        Ok(found) if found.is_dir() => folder.remove_dir_all(name),
        Ok(_) => folder.remove_file(name),
        Err(_) => Ok(()),
    };
    match wanted {
        Some(Content::File { bytes, mode }) => {
            let draft =
                format!(".cordis-{:016x}.sample", getrandom::u64().map_err(io::Error::other)?);
            let mut options = OpenOptions::new();
            let mut file = folder
                .open_with(&draft, options.write(true).create_new(true).mode(0o600))?
                .into_std();
            file.write_all(bytes)?;
            file.set_permissions(Permissions::from_mode(*mode))?;
            file.sync_all()?;
            let rename = || folder.rename(&draft, &folder, name);
            rename().or_else(|_| remove().and_then(|()| rename()))
        }
        Some(Content::Link(target)) => {
            remove().and_then(|()| folder.symlink_contents(target, name))
        }
        Some(Content::Folder) => remove().and_then(|()| folder.create_dir(name)),
        Some(Content::Other(_)) | None => remove(),
    }
}

//! Detects files that hold secrets, and checks whether a value from such a file is already public
//! because it also appears in an ordinary file that Git tracks.

use std::{
    collections::{BTreeMap, HashSet},
    ffi::OsStr,
    fs::File,
    io::{self, ErrorKind},
    os::unix::{ffi::OsStrExt, fs::FileExt},
    path::Path,
};

use rustix::fs::OFlags;

use super::{Kind, Metadata, granted_path::GrantedPath};
use crate::capabilities::{Machine, git::Git};

fn name(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

/// Whether the open `file` at `path` holds secrets. It does not move the file's position.
pub(super) fn is_secret(path: &Path, file: &File) -> io::Result<bool> {
    let head = |length| {
        let mut head = vec![0; length];
        file.read_at(&mut head, 0).map(|read| (head.truncate(read), head).1)
    };
    let mut start = head(cordis_secrets::START_BYTES)?;
    if cordis_secrets::may_hold_secrets(name(path)) || cordis_secrets::starts_like_key(&start) {
        start = head(cordis_secrets::HEAD_BYTES)?;
    }
    Ok(cordis_secrets::holds_secrets(name(path), &start))
}

/// Returns the metadata of the file that `granted_path` leads to, if that file holds secrets. A
/// link called `.env` counts as a secret file, whatever its target is called.
pub(super) fn secret_file(granted_path: &GrantedPath) -> io::Result<Option<Metadata>> {
    let resolved = match granted_path.resolved() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        resolved => resolved?,
    };
    let Some(found) = resolved.stat()?.filter(|found| found.kind == Kind::File) else {
        return Ok(None);
    };
    let is_secret = cordis_secrets::is_env_file(name(&granted_path.inside))
        || is_secret(&resolved.real, &resolved.open(OFlags::RDONLY)?)?;
    Ok(is_secret.then_some(found))
}

/// Lists the files under `granted_path` whose name or first bytes suggest secrets. Each is reported
/// under the path where it was found, even if that is a link.
pub(super) fn secret_files(
    granted_path: &GrantedPath,
    machine: &Machine,
) -> io::Result<Vec<Metadata>> {
    let root = &granted_path.folder.grant.path.real;
    let secret = |path: std::path::PathBuf| {
        let inside = path.strip_prefix(root).ok()?.into();
        let found = GrantedPath { folder: granted_path.folder.clone(), inside }
            .resolved()
            .ok()?
            .stat()
            .ok()?;
        let found = found.filter(|found| found.kind == Kind::File)?;
        Some(Metadata { path: path.into_os_string().into_string().ok()?, ..found })
    };
    match granted_path.real() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        folder => {
            Ok(machine.index.secret_candidates(&folder?).into_iter().filter_map(secret).collect())
        }
    }
}

pub(super) fn tracked(
    granted_path: &GrantedPath,
    texts: &[String],
    machine: &Machine,
) -> io::Result<Vec<bool>> {
    let (folder, root) = (granted_path.real()?, &granted_path.folder.grant.path.real);
    let is_one_line = |text: &&str| !text.is_empty() && !text.contains(['\n', '\0']);
    let patterns: Vec<&str> = texts.iter().map(String::as_str).filter(is_one_line).collect();
    if patterns.is_empty() || !folder.ancestors().any(|above| above.join(".git").exists()) {
        return Ok(vec![false; texts.len()]);
    }
    // The texts go through standard input, since other users can see a program's arguments.
    let grep = "grep --cached --no-color --no-line-number --no-column --no-full-name --no-recurse-submodules -I -F -z -o -f -";
    let git = Git::outside(&machine.with_workspaces(std::slice::from_ref(root)));
    let found =
        git.run(&folder, &grep.split(' ').collect::<Vec<_>>(), patterns.join("\n").as_bytes());
    let (found, mut public) = (found.unwrap_or_default(), HashSet::new());
    let mut is_secret_file = BTreeMap::new();
    for line in found.split(|&byte| byte == b'\n') {
        let Some(end) = line.iter().position(|&byte| byte == 0) else { continue };
        let path = folder.join(OsStr::from_bytes(&line[..end]));
        let inside = path.strip_prefix(root).unwrap_or(&path).to_owned();
        let is_secret = *is_secret_file.entry(path.clone()).or_insert_with(|| {
            let granted_path = GrantedPath { folder: granted_path.folder.clone(), inside };
            cordis_secrets::is_env_file(name(&path))
                || !matches!(secret_file(&granted_path), Ok(None))
        });
        public.extend((!is_secret).then(|| String::from_utf8_lossy(&line[end + 1..])));
    }
    // Where several texts match at one position, Git prints only the longest. So look for each text
    // inside the matches, instead of comparing for equality.
    Ok(texts.iter().map(|text| public.iter().any(|found| found.contains(text))).collect())
}

//! Finds the programs, such as `git` and `bwrap`, that the host itself runs outside any sandbox.

use std::{env, os::unix::fs::MetadataExt, path::PathBuf};

use super::folder::resolve;

/// Returns the first program called `name` on the `PATH` that no tool could have written. That
/// means that neither its folder nor, if it is a link, its target is inside one of the `writable`
/// folders. The paths in `writable` must have their links resolved.
pub(super) fn find(name: &str, writable: &[PathBuf]) -> Option<PathBuf> {
    let is_safe = |path: &PathBuf| {
        let mut parts = path.ancestors().map(resolve);
        !parts.any(|part| writable.iter().any(|folder| part.starts_with(folder)))
    };
    let is_program = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0)
    };
    let path = env::var_os("PATH")?;
    let folders = env::split_paths(&path).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(name)).filter(is_program).find(is_safe)
}

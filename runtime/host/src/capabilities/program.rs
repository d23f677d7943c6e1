//! Finds the programs that the host itself runs, with no sandbox.

use std::{env, os::unix::fs::MetadataExt, path::PathBuf};

use super::folder::resolve;

/// The first program called `name` on the `PATH` that no tool can have written: neither its folder
/// nor the file that it leads to is inside the `writable` folders, which hold no links.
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

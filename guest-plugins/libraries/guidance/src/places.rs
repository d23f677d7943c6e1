//! The places outside the workspace in which to look.

use std::path::Path;

use cordis_sdk::fs;

/// The absolute paths of the user's own files or folders, in the grant's order. They need not exist.
pub fn of_user() -> Vec<String> {
    let mut granted = fs::folders();
    granted.pop();
    granted.into_iter().map(|folder| folder.path).collect()
}

/// The workspace and each folder above it in its repository, nearest first. Each is given as the
/// prefix of a relative path: ``, `../`, `../../` and so on.
pub fn of_project() -> Vec<String> {
    let (workspace, root) = (fs::workspace(), fs::folders().pop());
    let below_root = root.and_then(|root| Path::new(&workspace).strip_prefix(root.path).ok());
    (0..=below_root.map_or(0, |path| path.iter().count())).map(|up| "../".repeat(up)).collect()
}

/// Whether `path`, as it is written, is one that the file tools can read.
pub fn is_in_workspace(path: &str) -> bool {
    let path = Path::new(path);
    // `is_relative` is true of every path on `wasm32-unknown-unknown`.
    !path.has_root() && !path.starts_with("..")
}

//! `runtime trust`.

use crate::cli::Process;
use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Result, ensure};

use super::print;
use cordis_host::{
    capabilities::folder::normalize,
    loader::{Base, CONFIG, Sources},
};

/// With no files, it is the config here and whatever here a tool has changed.
pub(super) async fn trust(mut files: Vec<PathBuf>, process: &Process) -> Result<u8> {
    let suspects =
        process.trust.suspects(if files.is_empty() { &process.workspace } else { "/".as_ref() })?;
    if files.is_empty() {
        files.extend(Some(process.workspace.join(CONFIG)).filter(|file| file.exists()));
        files.extend(suspects.iter().cloned());
        ensure!(!files.is_empty(), "there is no {CONFIG} here. Name the files to trust");
    }
    let mut trusted = BTreeSet::new();
    for file in files {
        let path = normalize(&process.workspace.join(&file));
        // A file that a tool has deleted is trusted as gone.
        ensure!(path.exists() || suspects.contains(&path), "there is no {}", file.display());
        let sources = Sources { base: Base::Named(file), ..Sources::default() };
        trusted.extend(super::loader(sources, process)?.trust().await?.into_iter().chain([path]));
    }
    trusted.iter().try_for_each(|path| print(process, &format!("trusted {}\n", path.display())))?;
    Ok(0)
}

//! `runtime trust`.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use anyhow::{Result, ensure};

use super::print;
use crate::{
    capabilities::{Machine, folder::normalize},
    loader::{Base, CONFIG, Sources},
};

/// With no files, it is the config here and whatever here a tool has changed.
pub(super) async fn trust(mut files: Vec<PathBuf>, machine: &Arc<Machine>) -> Result<u8> {
    let suspects =
        machine.trust.suspects(if files.is_empty() { &machine.workspace } else { "/".as_ref() })?;
    if files.is_empty() {
        files.extend(Some(machine.workspace.join(CONFIG)).filter(|file| file.exists()));
        files.extend(suspects.iter().cloned());
        ensure!(!files.is_empty(), "there is no {CONFIG} here. Name the files to trust");
    }
    let mut trusted = BTreeSet::new();
    for file in files {
        let path = normalize(&machine.workspace.join(&file));
        // A file that a tool has deleted is trusted as gone.
        ensure!(path.exists() || suspects.contains(&path), "there is no {}", file.display());
        let sources = Sources { base: Base::Named(file), ..Sources::default() };
        trusted.extend(super::loader(sources, machine)?.trust().await?.into_iter().chain([path]));
    }
    trusted.iter().try_for_each(|path| print(machine, &format!("trusted {}\n", path.display())))?;
    Ok(0)
}

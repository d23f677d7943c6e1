//! `runtime build`.

mod languages;
#[path = "../../../build/toolchain.rs"]
mod toolchain;

use crate::cli::Process;
use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context as _, Result};
use ignore::WalkBuilder;
use tokio::{task::block_in_place, time::sleep};

use self::languages::Project;

/// How often the sources are looked at. A build takes far longer.
const LOOK: Duration = Duration::from_millis(200);
/// What builds and their tools write, in case no `.gitignore` says so.
const OUTPUT: [&str; 5] = ["bindings", "target", "node_modules", "__pycache__", "Cargo.lock"];

pub(super) async fn build(
    folder: &Path,
    watch: bool,
    target: &str,
    process: &Process,
) -> Result<u8> {
    let folder =
        folder.canonicalize().with_context(|| format!("cannot open {}", folder.display()))?;
    let project = Project::find(&folder, target)?;
    loop {
        let before = sources(&folder);
        // The compiler writes to the terminal itself.
        process.terminal.flush();
        match block_in_place(|| once(&project, &folder)) {
            Err(error) if !watch => return Err(error),
            Err(error) => tracing::error!("{error:#}"),
            Ok(file) => tracing::info!("built {}", file.display()),
        }
        if !watch {
            return Ok(0);
        }
        while sources(&folder) == before {
            sleep(LOOK).await;
        }
    }
}

/// The result takes the old one's place all at once, so a running `serve` never sees half of it.
fn once(project: &Project, folder: &Path) -> Result<PathBuf> {
    let scratch = tempfile::tempdir_in(folder)?;
    let draft = scratch.path().join("plugin.wasm");
    let file = folder.join(folder.file_name().unwrap_or_default()).with_added_extension("wasm");
    project.compile(&draft)?;
    fs::rename(draft, &file).with_context(|| format!("cannot write {}", file.display()))?;
    Ok(file)
}

fn sources(folder: &Path) -> BTreeMap<PathBuf, SystemTime> {
    let mut walk = WalkBuilder::new(folder);
    walk.parents(false).require_git(false).filter_entry(|entry| {
        let name = entry.file_name().to_string_lossy();
        !OUTPUT.contains(&&*name) && !name.ends_with(".wasm")
    });
    let modified = |entry: ignore::DirEntry| {
        let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
        Some((entry.into_path(), metadata.modified().ok()?))
    };
    walk.build().flatten().filter_map(modified).collect()
}

//! Reads the files that `runtime run --attach` names.

use std::{fs::File, io::Read, path::PathBuf};

use anyhow::{Context as _, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

const MAX_FILE: usize = 20 << 20;
/// In base64, this much still fits in the one message that carries the chat's config.
const MAX_ALL: usize = 80 << 20;

/// Returns the content of each file in base64.
pub(super) fn read(files: &[PathBuf]) -> Result<Vec<String>> {
    let mut total = 0;
    let mut encode = |path: &PathBuf| {
        ensure!(!path.is_dir(), "it is a folder. Name an image in it");
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_FILE as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(!bytes.is_empty(), "it is empty");
        ensure!(bytes.len() <= MAX_FILE, "it is over {} MiB. Scale it down", MAX_FILE >> 20);
        total += bytes.len();
        ensure!(total <= MAX_ALL, "the files are over {} MiB in all. Attach fewer", MAX_ALL >> 20);
        Ok(BASE64_STANDARD.encode(bytes))
    };
    files
        .iter()
        .map(|path| encode(path).with_context(|| format!("cannot attach {}", path.display())))
        .collect()
}

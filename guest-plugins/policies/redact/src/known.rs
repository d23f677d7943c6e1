//! Collects the secret values from the workspace's secret files, so that they can be masked.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use cordis_sdk::{
    Result,
    fs::{self, Metadata, Mode},
    log,
};
use cordis_secrets::ValueSet;

use crate::seen;

/// How much is read of one file, and of all files together.
const MAX_FILE: u32 = 1 << 20;
const MAX_TOTAL: usize = 32 << 20;

/// The secret values found so far. A value is kept after its file has changed or been deleted,
/// because a command may have made a copy.
#[derive(Default)]
pub struct KnownValues {
    /// The stamp that each file had when it was read.
    stamps: BTreeMap<String, String>,
    values: ValueSet,
    bytes: usize,
    /// For each workspace and each value that has appeared in a text there, whether the value is
    /// public because a file tracked by Git also contains it.
    is_public: BTreeMap<String, BTreeMap<String, bool>>,
}

impl KnownValues {
    /// Lists the workspace's secret files, to be passed to [`learn`](Self::learn).
    pub async fn files() -> Result<Vec<Metadata>> {
        fs::secret_files(".".into()).await
    }

    /// Reads those of the `files` that are new or have changed.
    pub async fn learn(&mut self, files: Vec<Metadata>) {
        for Metadata { path, stamp, size, .. } in files {
            if self.stamps.get(&path) == Some(&stamp) {
                continue;
            }
            let read = async { fs::open(path.clone(), Mode::Read).await?.read(0, MAX_FILE).await };
            // Skip a file that cannot be read here, because no tool can read it either.
            let Ok(bytes) = read.await else { continue };
            if cordis_secrets::holds_secrets(&path, &bytes) {
                if size > MAX_FILE.into() || self.bytes > MAX_TOTAL {
                    log!(Warn, "{path} is too much to read, so not all of its values are masked");
                }
                self.add(&path, &bytes);
            }
            self.stamps.insert(path, stamp);
        }
    }

    fn add(&mut self, path: &str, bytes: &[u8]) {
        let (workspace, text) = (fs::workspace(), String::from_utf8_lossy(bytes));
        for value in cordis_secrets::values(path, &text) {
            // Skip a value that is part of the workspace's path. A project's name often is, and
            // masking it would hide paths that the model needs.
            if self.bytes <= MAX_TOTAL && !workspace.contains(&value) {
                self.bytes += self.values.insert(value);
            }
        }
    }

    /// Returns the ranges of `text` that hold a known value that is not public. Git is asked only
    /// about values that actually appear in a text.
    pub async fn find(&mut self, text: &str) -> Result<Vec<Range<usize>>> {
        let mut found = self.values.find(text);
        if found.is_empty() {
            return Ok(found);
        }
        let public = self.is_public.entry(fs::workspace()).or_default();
        let values = found.iter().map(|range| &text[range.clone()]);
        let new: BTreeSet<&str> = values.filter(|value| !public.contains_key(*value)).collect();
        if !new.is_empty() {
            let new: Vec<String> = new.into_iter().map(String::from).collect();
            let tracked = fs::tracked(".".into(), new.clone()).await?;
            for (value, is_tracked) in new.into_iter().zip(tracked) {
                // Only log a failure to record the value. It is masked in this run anyway, so a
                // full disk should not cause the text to be withheld.
                if !is_tracked && let Err(error) = seen::note_private(&value).await {
                    log!(Debug, "cannot note that a value is private: {}", error.message());
                }
                let is_public = is_tracked && !seen::was_private(&value).await?;
                public.insert(value, is_public);
            }
        }
        found.retain(|range| public.get(&text[range.clone()]) != Some(&true));
        Ok(found)
    }
}

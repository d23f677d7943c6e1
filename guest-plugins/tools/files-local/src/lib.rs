//! Provides the `files` service for the workspace on this machine.

mod page;
mod whole;

use cordis_sdk::{
    NoConfig, Result, events, fail,
    fs::{self, Findings, Kind, Metadata, Query},
    harness::{FileHit, FilePage, FileQuery, FileRange, FilesSkipped, SkipReason, Skipped},
    provide,
};

cordis_sdk::plugin!(apply, {
    "description": "The workspace's files",
    "extensions": { "cordis:harness/file-bytes": "cordis:harness/files" },
    "grants": {
        "provide": ["cordis:harness/files"],
        "dispatch": ["files/skipped"],
        "fs": [{ "path": "$workspace", "access": "write", "hideSecrets": true }],
    },
    "limits": { "memory": "1GiB", "message": "128MiB", "cpu": "1m", "time": "10m", "calls": 4096, "open": 4096 },
});
provide!(files, Files);
provide!(file_bytes, Files);

async fn apply(_: NoConfig) -> Result<()> {
    Ok(())
}

/// Replaces a denial from the host with a plain "outside the workspace" error. The host's message
/// explains how to change the config, which a model should not be prompted to try.
fn inside<T>(path: &str, done: Result<T>) -> Result<T> {
    match done {
        Err(cordis_sdk::Error::Denied(_)) => {
            fail!("{path} is outside the workspace, {}", fs::workspace())
        }
        other => other,
    }
}

async fn search(query: FileQuery, pattern: Option<String>) -> Result<Vec<fs::Hit>> {
    let FileQuery { path, glob, limit } = query;
    let found = fs::scan(Query { path: path.clone(), glob, limit }, pattern).await;
    let Findings { hits, skipped } = inside(&path, found)?;
    if !skipped.is_empty() {
        let skipped = FilesSkipped { skipped: skipped.into_iter().map(translate).collect() };
        events::parallel(&skipped).await.map_err(|mut errors| errors.swap_remove(0))?;
    }
    Ok(hits)
}

fn translate(fs::Skipped { reason, count, examples }: fs::Skipped) -> Skipped {
    let reason = match reason {
        fs::SkipReason::Ignored => SkipReason::Ignored,
        fs::SkipReason::Link => SkipReason::Link,
        fs::SkipReason::Hidden => SkipReason::Hidden,
        fs::SkipReason::Secret => SkipReason::Secret,
        fs::SkipReason::Binary => SkipReason::Binary,
        fs::SkipReason::Unreadable => SkipReason::Unreadable,
    };
    Skipped { reason, count, examples }
}

struct Files;

impl provide::files::Guest for Files {
    async fn read(path: String, range: FileRange) -> Result<Option<FilePage>> {
        // Take the stamp before reading, so that a change during the read makes the stamp stale.
        let Some(found) = inside(&path, fs::stat(path.clone()).await)? else { return Ok(None) };
        if found.kind == Kind::Directory {
            fail!("{path} is a folder. List it with `glob`");
        }
        let (text, more) = page::read(&path, found.size, range).await?;
        Ok(Some(FilePage { path: found.path, stamp: found.stamp, text, more }))
    }

    async fn write(path: String, text: String, expected: Option<String>) -> Result<FilePage> {
        let bytes = match expected {
            Some(_) => inside(&path, whole::encode_like(&path, text).await)?,
            None => text.into(),
        };
        let written = fs::replace(path.clone(), bytes, expected).await;
        let Metadata { path, stamp, .. } = inside(&path, written)?;
        Ok(FilePage { path, stamp, text: String::new(), more: false })
    }

    async fn list(path: String) -> Result<Vec<String>> {
        let found = inside(&path, fs::stat(path.clone()).await)?;
        if found.is_none_or(|found| found.kind != Kind::Directory) {
            return Ok(Vec::new());
        }
        Ok(fs::read_dir(path).await?.into_iter().map(|item| item.name).collect())
    }

    async fn glob(wanted: FileQuery) -> Result<Vec<String>> {
        Ok(search(wanted, None).await?.into_iter().map(|hit| hit.path).collect())
    }

    async fn grep(wanted: FileQuery, pattern: String) -> Result<Vec<FileHit>> {
        let hits = search(wanted, Some(pattern)).await?;
        Ok(hits
            .into_iter()
            .map(|fs::Hit { path, line, text }| FileHit { path, line, text })
            .collect())
    }
}

impl provide::file_bytes::Guest for Files {
    async fn read(path: String) -> Result<Vec<u8>> {
        inside(&path, whole::read(&path).await)
    }
}

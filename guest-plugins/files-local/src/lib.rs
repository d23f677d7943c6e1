//! The `files` service, as the workspace on this machine.

mod page;

use cordis_sdk::{
    NoConfig, Result, fail,
    fs::{self, Kind, Metadata, Query},
    harness::{FileHit, FilePage, FileQuery, FileRange},
    provide,
};

cordis_sdk::plugin!(apply, {
    "description": "The workspace's files",
    "grants": {
        "provide": ["cordis:harness/files"],
        "fs": [{ "path": "$workspace", "access": "write", "hideSecrets": true }],
    },
    "limits": { "memory": "1GiB", "message": "128MiB", "cpu": "1m", "time": "10m", "calls": 4096, "open": 4096 },
});
provide!(files, Files);

async fn apply(_: NoConfig) -> Result<()> {
    Ok(())
}

/// The host's refusal tells how to change the config, which is nothing that a model should try.
fn inside<T>(path: &str, done: Result<T>) -> Result<T> {
    match done {
        Err(cordis_sdk::Error::Denied(_)) => {
            fail!("{path} is outside the workspace, {}", fs::workspace())
        }
        other => other,
    }
}

fn query(FileQuery { path, glob, limit }: FileQuery) -> Query {
    Query { path, glob, limit }
}

struct Files;

impl provide::files::Guest for Files {
    async fn read(path: String, range: FileRange) -> Result<Option<FilePage>> {
        // The stamp is taken first, so that a change during the read makes it stale.
        let Some(found) = inside(&path, fs::stat(path.clone()).await)? else { return Ok(None) };
        if found.kind == Kind::Directory {
            fail!("{path} is a folder. List it with `glob`");
        }
        let (text, more) = page::read(&path, found.size, range).await?;
        Ok(Some(FilePage { path: found.path, stamp: found.stamp, text, more }))
    }

    async fn write(path: String, text: String, expected: Option<String>) -> Result<FilePage> {
        let written = fs::replace(path.clone(), text.into(), expected).await;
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
        inside(&wanted.path.clone(), fs::find(query(wanted)).await)
    }

    async fn grep(wanted: FileQuery, pattern: String) -> Result<Vec<FileHit>> {
        let hits = inside(&wanted.path.clone(), fs::search(query(wanted), pattern).await)?;
        Ok(hits
            .into_iter()
            .map(|fs::Hit { path, line, text }| FileHit { path, line, text })
            .collect())
    }
}

//! Keeps each conversation as `ID.jsonl` in its granted folder: a header line, then one event a line.

mod file;

use std::{cell::RefCell, cmp::Reverse, collections::BTreeMap, rc::Rc};

use cordis_sdk::{Error, NoConfig, Result, defer, fail, fs, provide};

use self::file::LogFile;

cordis_sdk::plugin!(apply, {
    "description": "Stores conversations as JSONL files",
    "grants": { "provide": ["cordis:harness/log-store"], "fs": [{ "path": "$home/sessions", "access": "write" }] },
    "limits": { "memory": "1GiB", "message": "128MiB", "calls": 4096, "open": 4096 },
});
provide!(log_store, Store);

thread_local! {
    static OPEN: RefCell<BTreeMap<String, Rc<LogFile>>> = RefCell::default();
}

async fn apply(_: NoConfig) -> Result<()> {
    folder()?;
    defer("sync", async || {
        for file in OPEN.take().into_values() {
            file.sync().await?;
        }
        Ok(())
    })?;
    Ok(())
}

fn folder() -> Result<String> {
    let folder = fs::folders().into_iter().find(|folder| folder.writable);
    Ok(folder
        .ok_or_else(|| {
            Error::failed("it needs an `fs` grant with `access: write` to keep logs in")
        })?
        .path)
}

fn path(session: &str) -> Result<String> {
    if session.is_empty()
        || !session.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_".contains(&c))
    {
        fail!(
            "`{session}` is not a conversation's id. An id is a file's name in {}, without .jsonl",
            folder()?
        );
    }
    Ok(format!("{}/{session}.jsonl", folder()?))
}

fn opened(session: &str) -> Result<Rc<LogFile>> {
    let file = OPEN.with_borrow(|open| open.get(session).cloned());
    file.ok_or_else(|| Error::Unavailable(format!("the log of {session} is not open")))
}

struct Store;

impl provide::log_store::Guest for Store {
    async fn create(session: String) -> Result<()> {
        let file = LogFile::create(path(&session)?, &session).await?;
        OPEN.with_borrow_mut(|open| open.insert(session, file.into()));
        Ok(())
    }

    async fn open(session: String) -> Result<()> {
        // If `sessions` has restarted, the lock is still ours.
        OPEN.with_borrow_mut(|open| open.remove(&session));
        if fs::stat(path(&session)?).await?.is_none() {
            fail!("there is no conversation {session} in {}", folder()?);
        }
        let file = LogFile::open(path(&session)?).await?;
        OPEN.with_borrow_mut(|open| open.insert(session, file.into()));
        Ok(())
    }

    async fn read(session: String) -> Result<Vec<String>> {
        opened(&session)?.read().await
    }

    async fn append(session: String, event: String) -> Result<()> {
        opened(&session)?.append(event).await
    }

    async fn sync(session: String) -> Result<()> {
        opened(&session)?.sync().await
    }

    async fn latest() -> Result<Option<String>> {
        let mut logs = Vec::new();
        for item in fs::read_dir(folder()?).await? {
            let Some(session) = item.name.strip_suffix(".jsonl") else { continue };
            if let Ok(path) = path(session)
                && let Ok(Some(metadata)) = fs::stat(path.clone()).await
            {
                logs.push((Reverse(metadata.modified), session.to_owned(), path));
            }
        }
        logs.sort();
        for (_, session, path) in logs {
            if file::workspace_of(path).await == Some(fs::workspace()) {
                return Ok(Some(session));
            }
        }
        Ok(None)
    }
}

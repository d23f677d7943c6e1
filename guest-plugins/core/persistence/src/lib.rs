//! Keeps each conversation as `ID.jsonl` in its granted folder: a header line, then one event a line.

mod file;
mod header;
mod read;

use std::{cell::RefCell, cmp::Reverse, collections::BTreeMap, rc::Rc};

use cordis_sdk::{
    Error, NoConfig, Result, defer, fail,
    fs::{self, Mode},
    harness::{LogPage, LogSummary},
    provide,
};

use self::{file::LogFile, header::Header};

cordis_sdk::plugin!(apply, {
    "description": "Stores conversations as JSONL files",
    "grants": { "provide": ["cordis:harness/log-store"], "fs": [{ "path": "$home/sessions", "access": "write" }] },
    "limits": { "memory": "1GiB", "message": "128MiB", "calls": 4096, "open": 4096 },
});
provide!(log_store, Store);

thread_local! {
    static OPEN: RefCell<BTreeMap<String, Rc<LogFile>>> = RefCell::default();
    static PROGRAMS_WORKSPACE: RefCell<String> = RefCell::default();
}

async fn apply(_: NoConfig) -> Result<()> {
    folder()?;
    PROGRAMS_WORKSPACE.set(fs::workspace());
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

async fn stored(session: &str) -> Result<String> {
    if fs::stat(path(session)?).await?.is_none() {
        fail!("there is no conversation {session} in {}. See `runtime sessions list`", folder()?);
    }
    path(session)
}

struct Store;

impl provide::log_store::Guest for Store {
    async fn create(session: String, parent: Option<String>) -> Result<()> {
        let header =
            Header::new(session.clone(), parent, PROGRAMS_WORKSPACE.with_borrow(String::clone));
        let file = LogFile::create(&path(&session)?, &header).await?;
        OPEN.with_borrow_mut(|open| open.insert(session, file.into()));
        Ok(())
    }

    async fn open(session: String) -> Result<()> {
        // Close the log first. If `sessions` has restarted, this plugin still has the file open and
        // locked.
        Self::close(session.clone()).await?;
        let file = LogFile::open(&stored(&session).await?).await?;
        OPEN.with_borrow_mut(|open| open.insert(session, file.into()));
        Ok(())
    }

    async fn close(session: String) -> Result<()> {
        match OPEN.with_borrow_mut(|open| open.remove(&session)) {
            Some(file) => file.close().await,
            None => Ok(()),
        }
    }

    async fn read(session: String, start: Option<u64>, bytes: u32) -> Result<LogPage> {
        read::page(stored(&session).await?, start, bytes).await
    }

    async fn append(session: String, events: Vec<String>) -> Result<()> {
        opened(&session)?.append(&events).await
    }

    async fn sync(session: String) -> Result<()> {
        opened(&session)?.sync().await
    }

    async fn list(here: bool, limit: u32) -> Result<Vec<LogSummary>> {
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
        let (mut listed, own) = (Vec::new(), fs::workspace());
        for (Reverse(nanoseconds), session, path) in logs {
            if listed.len() < limit as usize
                && let Ok(file) = fs::open(path, Mode::Read).await
                && let Ok(Some((Header { workspace, parent, started_in, .. }, _))) =
                    Header::of(&file).await
                && (!here
                    || ((workspace == own || started_in.as_ref() == Some(&own))
                        && parent.is_none()))
            {
                let (modified, title) = (nanoseconds / 1_000_000, String::new());
                listed.push(LogSummary { session, workspace, parent, modified, title });
            }
        }
        Ok(listed)
    }
}

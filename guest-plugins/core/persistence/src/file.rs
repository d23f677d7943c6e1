//! Writes one log file. It holds the file's lock, and ensures that a partly written line never
//! counts as an event.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use cordis_sdk::{
    Result, fail,
    fs::{self, File, Mode},
    log,
};
use futures::future::join;
use session_log::lines;

use crate::header::Header;

/// How much is read at a time in looking for the start of the last line.
const STRIDE: u64 = 64 << 10;
/// How much is copied at a time when a log is stored again.
const BLOCK: u32 = 4 << 20;

pub struct LogFile {
    path: String,
    file: RefCell<Rc<File>>,
    /// The length of the file in bytes, not counting a torn last line.
    size: Cell<u64>,
    tail: Cell<Tail>,
    unsynced: Cell<bool>,
}

/// The state of the end of the file. A damaged end is repaired by the next write, so that merely
/// opening a log does not change it.
#[derive(Clone, Copy)]
enum Tail {
    Clean,
    /// The last event lacks its line break.
    Unterminated,
    /// Part of an event, left by a crash or a full disk.
    Torn,
}

impl LogFile {
    pub async fn create(path: &str, header: &Header) -> Result<Self> {
        let log = Self::lock(path, Mode::Create).await?;
        log.append(&[serde_json::to_string(header)?]).await?;
        Ok(log)
    }

    pub async fn open(path: &str) -> Result<Self> {
        let log = Self::lock(path, Mode::Append).await?;
        Header::require(&log.file(), path).await?;
        let size = fs::stat(path.into()).await?.map_or(0, |metadata| metadata.size);
        // Search backwards for the last line break. There is always one, as the header ends with
        // one.
        let (mut start, mut last) = (size, Vec::new());
        while start > 0 {
            let from = start.saturating_sub(STRIDE);
            let block = log.file().read(from, (start - from) as u32).await?;
            let after = block.iter().rposition(|&byte| byte == b'\n').map(|at| at + 1);
            last.splice(..0, block[after.unwrap_or(0)..].iter().copied());
            start = if after.is_some() { 0 } else { from };
        }
        let (tail, size) = match last.len() as u64 {
            0 => (Tail::Clean, size),
            _ if lines::is_whole(&last) => (Tail::Unterminated, size),
            torn => (Tail::Torn, size - torn),
        };
        log.tail.set(tail);
        log.size.set(size);
        Ok(log)
    }

    async fn lock(path: &str, mode: Mode) -> Result<Self> {
        let file = fs::open(path.into(), mode).await?;
        if !file.try_lock()? {
            fail!("{path} is in use by another process. Close that one first, or fork it");
        }
        let (size, unsynced) = Default::default();
        Ok(Self {
            path: path.into(),
            file: Rc::new(file).into(),
            size,
            tail: Cell::new(Tail::Clean),
            unsynced,
        })
    }

    fn file(&self) -> Rc<File> {
        self.file.borrow().clone()
    }

    pub async fn append(&self, lines: &[String]) -> Result<()> {
        match self.tail.get() {
            Tail::Clean => {}
            Tail::Unterminated => self.write("\n".into()).await?,
            Tail::Torn => self.file().truncate(self.size.get()).await?,
        }
        // Mark the tail as torn until the write succeeds, so that a failed write is repaired later.
        self.tail.set(Tail::Torn);
        self.write(lines.iter().flat_map(|line| [line, "\n"]).collect()).await?;
        self.tail.set(Tail::Clean);
        Ok(())
    }

    async fn write(&self, text: String) -> Result<()> {
        let length = text.len() as u64;
        self.file().append(text.into()).await?;
        self.size.update(|size| size + length);
        self.unsynced.set(true);
        Ok(())
    }

    pub async fn sync(&self) -> Result<()> {
        if self.unsynced.replace(false) {
            self.sync_and_verify().await.inspect_err(|_| self.unsynced.set(true))?;
        }
        Ok(())
    }

    /// Syncs the log for the last time. If the file has been deleted, it is stored again, even when
    /// nothing has been written since the last sync.
    pub async fn close(&self) -> Result<()> {
        let is_deleted = fs::stat(self.path.clone()).await?.is_none();
        if is_deleted { self.store_again().await } else { self.sync().await }
    }

    /// Syncs the file, and checks that it is still at its path. Writes to an open file succeed even
    /// after the file has been deleted or replaced, so a successful sync is not enough.
    async fn sync_and_verify(&self) -> Result<()> {
        let (file, size) = (self.file(), self.size.get());
        let (synced, found) = join(file.sync(), fs::stat(self.path.clone())).await;
        synced?;
        match found? {
            None => self.store_again().await,
            Some(found) if found.size < size => fail!(
                "{} was cut or replaced by another program, so the conversation cannot be logged. Fork it to go on",
                self.path
            ),
            Some(_) => Ok(()),
        }
    }

    /// Recreates a deleted log at its path, by copying from the file handle that is still open.
    async fn store_again(&self) -> Result<()> {
        let (old, new) = (self.file(), Self::lock(&self.path, Mode::Create).await?.file());
        for offset in (0..self.size.get()).step_by(BLOCK as usize) {
            new.append(old.read(offset, BLOCK).await?).await?;
        }
        new.sync().await?;
        self.file.replace(new);
        log!(
            Warn,
            "{} had been deleted while its conversation was open, and is stored again",
            self.path
        );
        Ok(())
    }
}

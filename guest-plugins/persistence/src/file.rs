//! Writes one log: its lock, and lines that are there whole or not at all.

use std::cell::Cell;

use cordis_sdk::{
    Result, fail,
    fs::{self, File, Mode},
};

use crate::{header::Header, read};

/// How much is read at a time in looking for the start of the last line.
const STRIDE: u64 = 64 << 10;

pub struct LogFile {
    file: File,
    /// The length of its whole lines.
    size: Cell<u64>,
    tail: Cell<Tail>,
    unsynced: Cell<bool>,
}

/// What follows the last whole event. It is mended by the next write, so opening changes nothing.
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
        Header::require(&log.file, path).await?;
        let size = fs::stat(path.into()).await?.map_or(0, |metadata| metadata.size);
        // The header has a line break, so one is found.
        let (mut start, mut last) = (size, Vec::new());
        while start > 0 {
            let from = start.saturating_sub(STRIDE);
            let block = log.file.read(from, (start - from) as u32).await?;
            let after = block.iter().rposition(|&byte| byte == b'\n').map(|at| at + 1);
            last.splice(..0, block[after.unwrap_or(0)..].iter().copied());
            start = if after.is_some() { 0 } else { from };
        }
        let (tail, size) = match last.len() as u64 {
            0 => (Tail::Clean, size),
            _ if read::is_whole(&last) => (Tail::Unterminated, size),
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
        Ok(Self { file, size, tail: Cell::new(Tail::Clean), unsynced })
    }

    pub async fn append(&self, lines: &[String]) -> Result<()> {
        match self.tail.get() {
            Tail::Clean => {}
            Tail::Unterminated => self.write("\n".into()).await?,
            Tail::Torn => self.file.truncate(self.size.get()).await?,
        }
        // Until the write is known to be whole.
        self.tail.set(Tail::Torn);
        self.write(lines.iter().flat_map(|line| [line, "\n"]).collect()).await?;
        self.tail.set(Tail::Clean);
        Ok(())
    }

    async fn write(&self, text: String) -> Result<()> {
        let length = text.len() as u64;
        self.file.append(text.into()).await?;
        self.size.update(|size| size + length);
        self.unsynced.set(true);
        Ok(())
    }

    pub async fn sync(&self) -> Result<()> {
        if self.unsynced.replace(false) {
            self.file.sync().await.inspect_err(|_| self.unsynced.set(true))?;
        }
        Ok(())
    }
}

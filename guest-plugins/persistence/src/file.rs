//! One log file: its header, its lock, and lines that are written whole or not at all.

use std::cell::{Cell, RefCell};

use cordis_sdk::{
    Result, clock, fail,
    fs::{self, File, Mode},
};
use serde::{Deserialize, Serialize, de::IgnoredAny};

const FORMAT: &str = "cordis-session";
const VERSION: u32 = 1;
const BATCH: u32 = 1 << 20;
const MAX_HEADER: u32 = 16 << 10;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Header {
    format: String,
    version: u32,
    id: String,
    created_at: u64,
    workspace: String,
}

pub struct LogFile {
    path: String,
    file: File,
    /// The length of the lines that have been read or written.
    size: Cell<u64>,
    lines: Cell<u64>,
    tail: Cell<Tail>,
    unsynced: Cell<bool>,
    /// The start of a line whose end has not been read yet.
    partial: RefCell<Vec<u8>>,
}

/// What follows the last whole event. It is mended by the next write, so reading changes nothing.
#[derive(Clone, Copy, PartialEq)]
enum Tail {
    Unread,
    Clean,
    /// The last event lacks its line break.
    Unterminated,
    /// Part of an event, left by a crash or a full disk.
    Torn,
}

/// Returns the header and the length of its line.
async fn header(file: &File) -> Result<Option<(Header, usize)>> {
    let start = file.read(0, MAX_HEADER).await?;
    let line =
        start.split_inclusive(|&byte| byte == b'\n').next().filter(|line| line.ends_with(b"\n"));
    let parse = |line| {
        serde_json::from_str(String::from_utf8_lossy(line).trim_start_matches('\u{feff}')).ok()
    };
    Ok(line
        .and_then(|line| Some((parse(line)?, line.len())))
        .filter(|(h, _): &(Header, _)| h.format == FORMAT))
}

/// The folder that the conversation at `path` was started in.
pub async fn workspace_of(path: String) -> Option<String> {
    let (header, _) = header(&fs::open(path, Mode::Read).await.ok()?).await.ok()??;
    Some(header.workspace)
}

impl LogFile {
    pub async fn create(path: String, id: &str) -> Result<Self> {
        let log = Self::lock(path, Mode::Create, Tail::Clean).await?;
        let (created_at, workspace) = (clock::now(), fs::workspace());
        let header = Header {
            format: FORMAT.into(),
            version: VERSION,
            id: id.into(),
            created_at,
            workspace,
        };
        log.append(serde_json::to_string(&header)?).await?;
        Ok(log)
    }

    pub async fn open(path: String) -> Result<Self> {
        let log = Self::lock(path, Mode::Append, Tail::Unread).await?;
        let path = &log.path;
        let Some((Header { version, .. }, length)) = header(&log.file).await? else {
            fail!("{path}:1: this is not the header of a conversation log");
        };
        if version != VERSION {
            fail!(
                "{path} has format version {version}, and this release reads version {VERSION}. Upgrade to open it"
            );
        }
        log.size.set(length as u64);
        Ok(log)
    }

    async fn lock(path: String, mode: Mode, tail: Tail) -> Result<Self> {
        let file = fs::open(path.clone(), mode).await?;
        if !file.try_lock()? {
            fail!("{path} is in use by another process. Close that one first");
        }
        let (size, unsynced, partial) = Default::default();
        Ok(Self { path, file, size, lines: Cell::new(1), tail: Cell::new(tail), unsynced, partial })
    }

    /// The next events, or none at the end.
    pub async fn read(&self) -> Result<Vec<String>> {
        let mut events = Vec::new();
        while events.is_empty() && self.tail.get() == Tail::Unread {
            let mut bytes = self.partial.take();
            let more = self.file.read(self.size.get() + bytes.len() as u64, BATCH).await?;
            bytes.extend_from_slice(&more);
            let mut tail = if more.is_empty() { Tail::Clean } else { Tail::Unread };
            for line in bytes.split_inclusive(|&byte| byte == b'\n') {
                let whole = line.ends_with(b"\n");
                if !whole && !more.is_empty() {
                    self.partial.replace(line.to_vec());
                    break;
                }
                let is_json = |text: &&str| {
                    text.is_empty() || serde_json::from_str::<IgnoredAny>(text).is_ok()
                };
                self.lines.update(|lines| lines + 1);
                match str::from_utf8(line.trim_ascii()).ok().filter(is_json) {
                    Some(event) => {
                        events.extend((!event.is_empty()).then(|| event.to_owned()));
                        self.size.update(|size| size + line.len() as u64);
                        tail = if whole { tail } else { Tail::Unterminated };
                    }
                    None if whole => fail!(
                        "{}:{}: this line is not JSON. Mend it, or delete it and all after it",
                        self.path,
                        self.lines.get()
                    ),
                    None => tail = Tail::Torn,
                }
            }
            self.tail.set(tail);
        }
        Ok(events)
    }

    pub async fn append(&self, mut line: String) -> Result<()> {
        match self.tail.get() {
            Tail::Unread => fail!("{} must be read to its end first", self.path),
            Tail::Clean => {}
            Tail::Unterminated => self.write("\n".into()).await?,
            Tail::Torn => self.file.truncate(self.size.get()).await?,
        }
        line.push('\n');
        // Until the write is known to be whole.
        self.tail.set(Tail::Torn);
        self.write(line).await?;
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

//! Reads a stored log from its first event.

use std::{collections::VecDeque, mem};

use cordis_sdk::{
    Error, Result, fail,
    harness::{
        LogEvent, LogPage, LogSummary, Logged, Note, UserMessage, WORKSPACE_NOTE, log_store,
    },
    text,
};

use session_log::{Change, Log};

use crate::{STORE, is_stored};

const PAGE: u32 = 1 << 20;
/// The page size used to search a log for its first message. `TITLE` is how much of that message
/// becomes the title.
const TITLE_PAGE: u32 = 16 << 10;
const TITLE: usize = 200;

pub struct Reader {
    session: String,
    source: String,
    lines: VecDeque<String>,
    next: Option<u64>,
    /// The number of the line that was last read. The header is the first.
    line: u64,
}

/// An event that has been checked to be a valid continuation of the log.
pub struct Checked {
    pub line: String,
    pub event: LogEvent,
    pub change: Change,
}

/// Why a log could not be read to its end.
pub enum ReadError {
    /// A line is damaged, for the reason given. All earlier lines are valid.
    Damaged(String),
    /// The store failed. The log itself may be intact.
    Store(Error),
}

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Damaged(damage) => Self::Failed(damage),
            ReadError::Store(error) => error,
        }
    }
}

impl Reader {
    pub async fn new(session: &str) -> Result<Self> {
        if !is_stored() {
            fail!("the conversation {session} is not on record, as no entry provides `{STORE}`");
        }
        let LogPage { source, lines, next } = log_store::read(session.into(), None, PAGE).await?;
        Ok(Self { session: session.into(), source, lines: lines.into(), next, line: 1 })
    }

    /// The next event, checked against the `log` of those before it.
    pub async fn next(&mut self, log: &Log) -> Result<Option<Checked>, ReadError> {
        let Some(line) = self.next_line().await.map_err(ReadError::Store)? else { return Ok(None) };
        let (event, change) = log.read_line(&line).map_err(|error| {
            let (source, number, why) = (&self.source, self.line, error.message());
            ReadError::Damaged(format!("{source}:{number}: this line is damaged: {why}"))
        })?;
        Ok(Some(Checked { line, event, change }))
    }

    async fn next_line(&mut self) -> Result<Option<String>> {
        loop {
            self.line += 1;
            while self.lines.is_empty() {
                let Some(start) = mem::take(&mut self.next) else { return Ok(None) };
                let page = log_store::read(self.session.clone(), Some(start), PAGE).await?;
                (self.lines, self.next) = (page.lines.into(), page.next);
            }
            if let Some(line) = self.lines.pop_front().filter(|line| !line.is_empty()) {
                return Ok(Some(line));
            }
        }
    }
}

/// Fills in the title of `log`, and its workspace if it was given one.
pub async fn describe(log: &mut LogSummary) {
    log.title = read_start(log).await.unwrap_or_default();
}

/// Returns the start of the first thing that the user said, on one line. A workspace is
/// noted before that, and is put into `log`.
async fn read_start(log: &mut LogSummary) -> Option<String> {
    let mut start = None;
    // Read up to two pages. If the message does not fit in the first page, it starts the second.
    for _ in 0..2 {
        let page = log_store::read(log.session.clone(), start, TITLE_PAGE).await.ok()?;
        let events = page.lines.iter().flat_map(|line| serde_json::from_str::<LogEvent>(line));
        for event in events.flat_map(|event| event.parse()) {
            match event {
                Logged::Note(Note { key, value }) if key == WORKSPACE_NOTE => {
                    log.workspace = serde_json::from_str(value.get()).ok()?;
                }
                Logged::UserMessage(UserMessage { content, source: None }) => {
                    return Some(
                        text::start(&content.text(), TITLE)
                            .split_whitespace()
                            .collect::<Vec<_>>()
                            .join(" "),
                    );
                }
                _ => {}
            }
        }
        start = Some(page.next?);
    }
    None
}

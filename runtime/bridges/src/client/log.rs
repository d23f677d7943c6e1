//! Reads a stored conversation. No file or lock is held between two reads.

use std::{future::ready, sync::Arc};

use cordis_kernel::{Callback, Error, Result, Scope};
use parking_lot::Mutex;
use serde_json::value::RawValue;

use super::Client;
use crate::harness::{LogEvent, LogPage, Replayed, log_store, sessions};

/// The size of one page, in bytes.
const PAGE: u32 = 128 << 10;

/// Reads a log one page at a time.
pub struct LogReader {
    scope: Scope,
    pub(super) conversation: String,
    /// The offset of the next page. At the end of the log it stays at the start of the last page,
    /// so reading again picks up new events.
    start: Option<u64>,
    /// Whether the last page reached the end of the log.
    pub is_at_end: bool,
}

impl LogReader {
    /// Reads the next page.
    pub async fn page(&mut self) -> Result<Vec<LogEvent>> {
        let LogPage { source, lines, next } = self.read(PAGE).await?;
        (self.start, self.is_at_end) = (next.or(self.start), next.is_none());
        let damaged = |_| {
            Error::Failed(format!("{source} is damaged. Fork it to keep what comes before that"))
        };
        let lines = lines.iter().filter(|line| !line.is_empty());
        lines.map(|line| serde_json::from_str(line).map_err(damaged)).collect()
    }

    async fn read(&self, bytes: u32) -> Result<LogPage> {
        log_store::read(&*self.scope.begin()?, self.conversation.clone(), self.start, bytes)
            .now()
            .await
    }
}

impl Client {
    /// A reader at the start of a conversation's log.
    pub fn read_log(&self, conversation: &str) -> LogReader {
        LogReader {
            scope: self.scope.clone(),
            conversation: conversation.into(),
            start: None,
            is_at_end: false,
        }
    }

    /// If the store has no such conversation, returns its message about that.
    pub async fn absence(&self, conversation: &str) -> Option<String> {
        match self.read_log(conversation).read(1).await {
            Err(Error::Failed(why)) => Some(why),
            _ => None,
        }
    }

    /// Rebuilds the request whose `request/start` has this `seq`. Returns None for any other event.
    pub async fn replay(&self, conversation: &str, seq: u64) -> Result<Option<Box<RawValue>>> {
        let found = Arc::new(Mutex::new(None));
        let slot = found.clone();
        let each = Callback::typed(&self.scope, move |_, Replayed { request, .. }| {
            *slot.lock() = Some(request);
            ready(Ok(()))
        });
        sessions::replay(&*self.scope.begin()?, conversation.into(), None, Some(seq), each)
            .now()
            .await?;
        Ok(found.lock().take())
    }
}

//! Reads a stored conversation one page at a time. No file or lock is held between pages.

use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::Value;

use super::{LOG_STORE, Web};
use crate::local_server::Problem;
use cordis_kernel::{Error, Result};

/// The size of one page, in bytes.
const PAGE: u32 = 128 << 10;

/// What every event has, apart from its data.
#[derive(Deserialize)]
pub struct Head {
    pub seq: u64,
    #[serde(rename = "type")]
    pub kind: String,
    pub time: u64,
}

pub struct Reader {
    pub conversation: String,
    /// The offset of the next page. At the end of the log it stays at the start of the last page,
    /// so reading again picks up new events.
    start: Option<u64>,
    pub is_at_end: bool,
}

#[derive(Deserialize)]
struct Page {
    source: String,
    lines: Vec<String>,
    next: Option<u64>,
}

impl Reader {
    pub fn new(conversation: &str) -> Self {
        Self { conversation: conversation.into(), start: None, is_at_end: false }
    }

    /// Reads the next page, and returns each event's head together with its full JSON line.
    pub async fn page(&mut self, web: &Web) -> Result<Vec<(Head, String)>> {
        let Page { source, lines, next } = self.read(web, PAGE).await?;
        (self.start, self.is_at_end) = (next.or(self.start), next.is_none());
        let damaged = |_| {
            Error::Failed(format!("{source} is damaged. Fork it to keep what comes before that"))
        };
        let event = |line: String| Ok((serde_json::from_str(&line).map_err(damaged)?, line));
        lines.into_iter().filter(|line| !line.is_empty()).map(event).collect()
    }

    async fn read(&self, web: &Web, bytes: u32) -> Result<Page> {
        let arguments =
            [self.conversation.clone().into(), Value::from(self.start).into(), bytes.into()];
        LOG_STORE.call_now(&*web.scope.begin()?, "read", arguments).await
    }
}

impl Web {
    /// Converts the `outcome` of an operation on a conversation for an HTTP reply. An error becomes
    /// a 404 if the conversation does not exist.
    pub(super) async fn about<T>(
        &self,
        conversation: &str,
        outcome: Result<T>,
    ) -> Result<T, Problem> {
        let error = match outcome {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        Err(match Reader::new(conversation).read(self, 1).await {
            Err(Error::Failed(why)) => Problem::new(StatusCode::NOT_FOUND, why),
            _ => error.into(),
        })
    }
}

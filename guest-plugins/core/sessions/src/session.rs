//! One live conversation.

use cordis_sdk::{
    Effect, Error, Result, clock, events,
    harness::{EndReason, LogData, LogEvent, SessionEvent, log_store},
    random,
};
use serde_json::value::RawValue;
use session_log::{Log, draft};

use crate::{
    deltas::LastRequest,
    is_stored,
    stored::{Checked, ReadError, Reader},
};

/// How much of a fork is written at once.
const COPY_BYTES: usize = 1 << 20;

pub struct Session {
    pub id: String,
    pub log: Log,
    /// Closes the open turn if its owner unloads.
    pub guard: Option<Effect>,
    pub last_request: Option<LastRequest>,
}

impl Session {
    pub async fn create(parent: Option<String>) -> Result<Self> {
        let id = format!("{:012x}", random::bits() >> 16);
        if is_stored() {
            log_store::create(id.clone(), parent).await?;
        }
        Ok(Self { id, log: Log::default(), guard: None, last_request: None })
    }

    /// Reads a log that has been opened for writing.
    pub async fn load(id: String) -> Result<Self> {
        let (mut reader, mut log) = (Reader::new(&id).await?, Log::default());
        let advice = |error| match error {
            ReadError::Damaged(damage) => Error::Failed(format!(
                "{damage}. Mend it, or keep all before it with `runtime sessions fork {id}`"
            )),
            ReadError::Store(error) => error,
        };
        while let Some(Checked { change, .. }) = reader.next(&log).await.map_err(advice)? {
            log.apply(change);
        }
        let mut session = Self { id, log, guard: None, last_request: None };
        session.close_turn(EndReason::Interrupted, None).await.map(|()| session)
    }

    /// Copies events unchanged from `reader` until `stop` returns true. If a damaged line ends the
    /// copy early, returns a description of the damage.
    pub async fn copy(
        &mut self,
        mut reader: Reader,
        stop: impl Fn(&Log) -> bool,
    ) -> Result<Option<String>> {
        let (mut lines, mut bytes) = (Vec::new(), 0);
        let damage = loop {
            let next = if stop(&self.log) { Ok(None) } else { reader.next(&self.log).await };
            let Checked { line, change, .. } = match next {
                Ok(Some(checked)) => checked,
                Ok(None) => break None,
                Err(ReadError::Damaged(damage)) => break Some(damage),
                Err(ReadError::Store(error)) => return Err(error),
            };
            self.log.apply(change);
            bytes += line.len();
            lines.push(line);
            if bytes > COPY_BYTES {
                bytes = 0;
                log_store::append(self.id.clone(), std::mem::take(&mut lines)).await?;
            }
        };
        log_store::append(self.id.clone(), lines).await?;
        Ok(damage)
    }

    pub async fn append(&mut self, data: &impl LogData) -> Result<()> {
        let (kind, data) = draft(data)?;
        self.append_json(kind, data).await
    }

    /// Appends an event. The state in memory changes only after the store has accepted the event.
    pub async fn append_json(&mut self, kind: &str, data: Box<RawValue>) -> Result<()> {
        let seq = self.log.next_seq;
        let event = LogEvent { seq, kind: kind.to_owned(), time: clock::now(), data };
        let change = self.log.read(&event)?;
        if is_stored() {
            log_store::append(self.id.clone(), vec![serde_json::to_string(&event)?]).await?;
        }
        self.log.apply(change);
        // Ignore errors: a failing listener must not fail the turn.
        let _ = events::emit(&SessionEvent { session: self.id.clone(), event }).await;
        Ok(())
    }

    pub async fn sync(&self) -> Result<()> {
        if is_stored() { log_store::sync(self.id.clone()).await } else { Ok(()) }
    }

    pub async fn close_turn(&mut self, reason: EndReason, error: Option<&str>) -> Result<()> {
        while let Some((kind, data)) = self.log.next_to_close(reason, error).transpose()? {
            self.append_json(kind, data).await?;
        }
        self.sync().await
    }
}

//! The append-only log of each conversation. Everything that a model sees is derived from it.

mod deltas;
mod session;
mod stored;

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, sync::Arc};

use cordis_sdk::{
    Callback, Error, NoConfig, Result, Scope, callback, events, fail,
    harness::{
        Aside, EndReason, ForkPoint, Forked, Header, LogData, LogSummary, PreAppend, Replayed,
        RequestSize, RequestStarted, SessionClosed, SideQuestion, TurnEnd, TurnEnded, TurnStarted,
        log_store,
    },
    json,
    lifecycle::{self, Binding},
    provide,
};
use futures::lock::{Mutex, OwnedMutexGuard};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::{RawValue, to_raw_value};
use session_log::{Change, Log};

use self::{
    session::Session,
    stored::{Checked, Reader},
};

cordis_sdk::plugin!(apply, {
    "description": "The log of each conversation",
    "optional": [STORE],
    "extensions": { "cordis:harness/session-deltas": "cordis:harness/sessions" },
    "grants": { "provide": ["cordis:harness/sessions"], "use": [STORE], "dispatch": ["session/*"] },
    "limits": { "memory": "2GiB", "message": "128MiB", "cpu": "1m", "time": "1h", "calls": 4096, "handles": 100000 },
});
provide!(sessions, Sessions);
provide!(session_deltas, Sessions);

const STORE: &str = "cordis:harness/log-store";
/// The prefixes of the event kinds that skip `session/pre-append`. These events hold no text, text
/// that the model wrote, or a result that has already been through `tools/post-execute`.
const UNCHECKED: [&str; 4] = ["step/", "assistant/", "tool/", "approval/"];
/// The approximate size of each batch that `events` delivers.
const BATCH_BYTES: usize = 64 << 10;

thread_local! {
    /// The live conversations. Each has a lock, so that its events are in the same order in the
    /// store, in memory and on the event bus.
    static LIVE: RefCell<BTreeMap<String, Arc<Mutex<Session>>>> = RefCell::default();
    /// Held while opening or closing a conversation, so that two callers cannot open or close the
    /// same one at once.
    static OPEN_CLOSE_LOCK: Rc<Mutex<()>> = Rc::default();
}

async fn apply(_: NoConfig) -> Result<()> {
    if lifecycle::provider(STORE) == Binding::Down {
        fail!("the provider of `{STORE}` is not running, so conversations would be lost");
    }
    Ok(())
}

fn is_stored() -> bool {
    lifecycle::provider(STORE) == Binding::Up
}

async fn live(id: &str) -> Result<OwnedMutexGuard<Session>> {
    let session = LIVE.with_borrow(|live| live.get(id).cloned());
    let closed = || Error::Unavailable(format!("the conversation {id} is not open"));
    Ok(session.ok_or_else(closed)?.lock_owned().await)
}

fn admit(session: Session) -> String {
    let id = session.id.clone();
    LIVE.with_borrow_mut(|live| live.insert(id.clone(), Mutex::new(session).into()));
    id
}

/// Replaces line breaks with spaces, because an event must stay on one line. This is safe, as a raw
/// line break in JSON can only be white space.
fn one_line(json: &str) -> Result<Box<RawValue>> {
    Ok(RawValue::from_string(json.replace(['\n', '\r'], " "))?)
}

/// Passes an event's data through the listeners on `session/pre-append`, and returns the result.
async fn checked(id: &str, kind: &str, data: Box<RawValue>) -> Result<Box<RawValue>> {
    if UNCHECKED.iter().any(|start| kind.starts_with(start)) {
        return Ok(data);
    }
    let event =
        events::waterfall(PreAppend { session: id.into(), kind: kind.into(), data }).await?;
    one_line(event.data.get())
}

async fn checked_as<T: Serialize + DeserializeOwned>(id: &str, kind: &str, data: &T) -> Result<T> {
    Ok(serde_json::from_str(checked(id, kind, to_raw_value(data)?).await?.get())?)
}

/// Logs `header` if it is not the one in force, logs `request/start` and syncs. Returns the locked
/// conversation, and the `aside` as it was logged.
async fn start_request(
    id: &str,
    header: String,
    aside: Option<SideQuestion>,
) -> Result<(OwnedMutexGuard<Session>, Option<SideQuestion>)> {
    // The conversation is not locked while listeners run, as one of them may log something itself.
    let is_new = live(id).await?.log.history.header() != Some(&header);
    let header =
        if is_new { Some(checked(id, Header::TYPE, one_line(&header)?).await?) } else { None };
    let mut start = RequestStarted { aside };
    if start.aside.is_some() {
        start = checked_as(id, RequestStarted::TYPE, &start).await?;
    }
    let mut session = live(id).await?;
    if let Some(header) = header.filter(|new| session.log.history.header() != Some(new.get())) {
        session.append_json(Header::TYPE, header).await?;
    }
    session.append(&start).await?;
    session.sync().await?;
    Ok((session, start.aside))
}

struct Sessions;

impl provide::sessions::Guest for Sessions {
    async fn create(parent: Option<String>) -> Result<String> {
        Session::create(parent).await.map(admit)
    }

    async fn fork(from: String, turns: Option<u32>, parent: Option<String>) -> Result<Forked> {
        let running = live(&from).await.ok().filter(|source| source.log.in_turn);
        let end = running.map(|source| source.log.last_request);
        let (reader, mut fork) = (Reader::new(&from).await?, Session::create(parent).await?);
        let stop =
            |log: &Log| Some(log.next_seq) == end || (Some(log.turns) == turns && !log.in_turn);
        let damage = match fork.copy(reader, stop).await {
            Ok(damage) => damage,
            Err(error) => {
                let _ = log_store::close(fork.id.clone()).await;
                fail!(
                    "cannot copy {from}: {}. Do not use the partial copy {}, but try again",
                    error.message(),
                    fork.id
                );
            }
        };
        fork.append(&ForkPoint { from }).await?;
        fork.close_turn(EndReason::Interrupted, None).await?;
        Ok(Forked { session: admit(fork), damage })
    }

    async fn open(id: String) -> Result<()> {
        let is_live = || LIVE.with_borrow(|live| live.contains_key(&id));
        // Check before taking `OPEN_CLOSE_LOCK`, so that opening a conversation that is already
        // live does not wait while another one loads.
        if is_live() {
            return Ok(());
        }
        let lock = OPEN_CLOSE_LOCK.with(Rc::clone);
        let _held = lock.lock().await;
        if is_live() {
            return Ok(());
        }
        if is_stored() {
            log_store::open(id.clone()).await?;
        }
        let loaded = Session::load(id.clone()).await.map(admit);
        if loaded.is_err() && is_stored() {
            log_store::close(id).await?;
        }
        loaded.map(drop)
    }

    async fn close(id: String) -> Result<()> {
        let lock = OPEN_CLOSE_LOCK.with(Rc::clone);
        let _held = lock.lock().await;
        let Ok(session) = live(&id).await else { return Ok(()) };
        if session.guard.is_some() {
            fail!("the conversation {id} is in the middle of a turn");
        }
        LIVE.with_borrow_mut(|live| live.remove(&id));
        let _ = events::emit(&SessionClosed { session: id.clone() }).await;
        if is_stored() { log_store::close(id).await } else { Ok(()) }
    }

    async fn list(here: bool, limit: u32) -> Result<Vec<LogSummary>> {
        let mut logs = if is_stored() { log_store::list(here, limit).await? } else { Vec::new() };
        for log in &mut logs {
            stored::describe(log).await;
        }
        Ok(logs)
    }

    async fn events(id: String, each: Callback) -> Result<()> {
        let (mut reader, mut log) = (Reader::new(&id).await?, Log::default());
        let (mut batch, mut bytes) = (Vec::new(), 0);
        loop {
            let next = reader.next(&log).await;
            if !batch.is_empty() && (bytes > BATCH_BYTES || !matches!(next, Ok(Some(_)))) {
                each.call(format!("[{}]", std::mem::take(&mut batch).join(",")), None).await?;
                bytes = 0;
            }
            let Some(Checked { line, change, .. }) = next? else { return Ok(()) };
            log.apply(change);
            bytes += line.len();
            batch.push(line);
        }
    }

    async fn replay(id: String, turn: Option<u32>, seq: Option<u64>, each: Callback) -> Result<()> {
        let (mut reader, mut log) = (Reader::new(&id).await?, Log::default());
        while let Some(Checked { event, change, .. }) = reader.next(&log).await? {
            if seq.is_some_and(|seq| seq < event.seq) || turn.is_some_and(|turn| turn < log.turns) {
                break;
            }
            if let Change::Request(aside) = &change
                && seq.is_none_or(|seq| seq == event.seq)
                && turn.is_none_or(|turn| turn == log.turns)
            {
                let request = RawValue::from_string(log.history.request(aside.as_ref())?)?;
                let replayed =
                    Replayed { seq: event.seq, turn: log.turns, step: log.step, request };
                each.call(serde_json::to_string(&replayed)?, None).await?;
            }
            log.apply(change);
        }
        Ok(())
    }

    async fn begin_turn(owner: &Scope, id: String) -> Result<u32> {
        let mut session = live(&id).await?;
        if session.guard.is_some() {
            fail!("the conversation {id} is in the middle of a turn");
        }
        if session.log.in_turn {
            // The previous turn is still open because the store was failing when it ended.
            session.close_turn(EndReason::Interrupted, None).await?;
        }
        let turn = session.log.turns + 1;
        let abandon = callback(async move |(), _| {
            let Ok(mut session) = live(&id).await else { return Ok(()) };
            if session.log.turns == turn && session.guard.take().is_some() {
                session.close_turn(EndReason::Interrupted, None).await?;
            }
            Ok(())
        });
        let guard = owner.defer("open turn", abandon)?;
        session.append(&TurnStarted { turn }).await?;
        session.guard = Some(guard);
        Ok(turn)
    }

    async fn end_turn(id: String, end: TurnEnd) -> Result<()> {
        let (reason, error) = match &end {
            TurnEnd::Completed(_) => (EndReason::Completed, None),
            TurnEnd::MaxSteps => (EndReason::MaxSteps, None),
            TurnEnd::Cancelled => (EndReason::Cancelled, None),
            TurnEnd::Rejected(why) => (EndReason::Rejected, Some(why.as_str())),
            TurnEnd::Failed(error) => (EndReason::Error, Some(error.as_str())),
        };
        let error = match error {
            // The turn must be closed even if `session/pre-append` fails, as it does while a guard
            // is down. The unchecked error text is then withheld, and that failure is logged
            // instead.
            Some(error) => {
                Some(match checked_as(&id, TurnEnded::TYPE, &json!({ "error": error })).await {
                    Ok(data) => data["error"].as_str().unwrap_or_default().to_owned(),
                    Err(unchecked) => unchecked.message().to_owned(),
                })
            }
            None => None,
        };
        let mut session = live(&id).await?;
        let Some(guard) = session.guard.take() else {
            fail!("the conversation {id} has no open turn")
        };
        let closed = session.close_turn(reason, error.as_deref()).await;
        drop(session);
        guard.dispose().await;
        closed
    }

    async fn request(id: String, header: String, aside: Option<Aside>) -> Result<String> {
        let aside = aside.map(|Aside { count, text }| SideQuestion { count, text });
        let (session, aside) = start_request(&id, header, aside).await?;
        session.log.history.request(aside.as_ref())
    }

    async fn append(id: String, kind: String, data: String) -> Result<()> {
        if [TurnStarted::TYPE, TurnEnded::TYPE, Header::TYPE, RequestStarted::TYPE]
            .contains(&&*kind)
        {
            fail!("`{kind}` is logged by `begin-turn`, `end-turn` or `request`");
        }
        let data = checked(&id, &kind, one_line(&data)?).await?;
        let mut session = live(&id).await?;
        // A cancelled agent loop may still send these events after its turn has been closed.
        if !session.log.in_turn && (kind.starts_with("assistant/") || kind.starts_with("step/")) {
            fail!("`{kind}` belongs in a turn, and the conversation {id} has none open");
        }
        session.append_json(&kind, data).await
    }

    async fn sync(id: String) -> Result<()> {
        live(&id).await?.sync().await
    }

    async fn history(id: String) -> Result<String> {
        live(&id).await?.log.history.request(None)
    }

    async fn size(id: String) -> Result<RequestSize> {
        Ok(live(&id).await?.log.size())
    }

    async fn note(id: String, key: String) -> Result<Option<String>> {
        Ok(live(&id).await?.log.notes.get(&key).cloned())
    }
}

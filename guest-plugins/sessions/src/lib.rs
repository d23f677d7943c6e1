//! The append-only log of each conversation. Everything that a model sees is derived from it.

mod log;

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use cordis_sdk::{
    Effect, Error, NoConfig, Result, Scope, callback, clock, events, fail,
    harness::{LogEvent, SessionEvent, TurnEnd, log_store},
    json,
    lifecycle::{self, Binding},
    provide, random,
};
use futures::lock::Mutex;
use serde_json::value::{RawValue, to_raw_value};

use self::log::Log;

cordis_sdk::plugin!(apply, {
    "description": "The log of each conversation",
    "optional": [STORE],
    "grants": { "provide": ["cordis:harness/sessions"], "use": [STORE], "dispatch": ["session/event"] },
    "limits": { "memory": "2GiB", "message": "128MiB", "cpu": "1m", "calls": 4096, "handles": 100000 },
});
provide!(sessions, Sessions);

const STORE: &str = "cordis:harness/log-store";

thread_local! {
    /// The lock keeps each conversation's events in one order: in the store, here and on the bus.
    static LIVE: RefCell<BTreeMap<String, Rc<Mutex<Session>>>> = RefCell::default();
}

async fn apply(_: NoConfig) -> Result<()> {
    if lifecycle::provider(STORE) == Binding::Down {
        fail!("the provider of `{STORE}` is not running, so conversations would be lost");
    }
    Ok(())
}

struct Session {
    id: String,
    log: Log,
    /// Closes the open turn if its owner unloads.
    guard: Option<Effect>,
}

fn is_stored() -> bool {
    lifecycle::provider(STORE) == Binding::Up
}

fn live(id: &str) -> Result<Rc<Mutex<Session>>> {
    let session = LIVE.with_borrow(|live| live.get(id).cloned());
    session.ok_or_else(|| Error::Unavailable(format!("the conversation {id} is not open")))
}

fn admit(id: &str) -> Rc<Mutex<Session>> {
    let session =
        Rc::new(Mutex::new(Session { id: id.to_owned(), log: Log::default(), guard: None }));
    LIVE.with_borrow_mut(|live| live.insert(id.to_owned(), session.clone()));
    session
}

impl Session {
    /// An event counts only once the store has taken it.
    async fn append(&mut self, kind: &str, data: Box<RawValue>) -> Result<()> {
        let event =
            LogEvent { seq: self.log.next_seq(), kind: kind.to_owned(), time: clock::now(), data };
        let change = self.log.read(&event)?;
        if is_stored() {
            log_store::append(self.id.clone(), serde_json::to_string(&event)?).await?;
        }
        self.log.apply(change);
        // What becomes of a listener is no reason to fail a turn.
        let _ = events::emit(&SessionEvent { session: self.id.clone(), event }).await;
        Ok(())
    }

    async fn sync(&self) -> Result<()> {
        if is_stored() { log_store::sync(self.id.clone()).await } else { Ok(()) }
    }

    async fn close_turn(&mut self, reason: &str, error: Option<&str>) -> Result<()> {
        while let Some((kind, data)) = self.log.next_to_close(reason, error) {
            self.append(kind, to_raw_value(&data)?).await?;
        }
        self.sync().await
    }

    async fn load(&mut self) -> Result<()> {
        log_store::open(self.id.clone()).await?;
        while let lines @ [_, ..] = &log_store::read(self.id.clone()).await?[..] {
            for line in lines {
                let change =
                    serde_json::from_str(line).map_err(Error::from).and_then(|e| self.log.read(&e));
                match change {
                    Ok(change) => self.log.apply(change),
                    Err(error) => fail!(
                        "event {} of {} is damaged: {}",
                        self.log.next_seq(),
                        self.id,
                        error.message()
                    ),
                }
            }
        }
        self.close_turn("interrupted", None).await
    }
}

struct Sessions;

impl provide::sessions::Guest for Sessions {
    async fn create() -> Result<String> {
        let id = format!("{:012x}", random::bits() >> 16);
        if is_stored() {
            log_store::create(id.clone()).await?;
        }
        admit(&id);
        Ok(id)
    }

    async fn open(id: String) -> Result<()> {
        if live(&id).is_ok() {
            return Ok(());
        }
        if !is_stored() {
            fail!("the conversation {id} is not on record, as no entry provides `{STORE}`");
        }
        let loaded = admit(&id).lock().await.load().await;
        loaded.inspect_err(|_| drop(LIVE.with_borrow_mut(|live| live.remove(&id))))
    }

    async fn latest() -> Result<Option<String>> {
        if is_stored() { log_store::latest().await } else { Ok(None) }
    }

    async fn begin_turn(owner: &Scope, id: String) -> Result<u32> {
        let session = live(&id)?;
        let mut session = session.lock().await;
        if session.guard.is_some() {
            fail!("the conversation {id} is in the middle of a turn");
        }
        if session.log.has_open_turn() {
            // The store was failing when that turn ended.
            session.close_turn("interrupted", None).await?;
        }
        let turn = session.log.turns() + 1;
        let abandon = callback(async move |(), _| {
            let session = live(&id)?;
            let mut session = session.lock().await;
            if session.log.turns() == turn && session.guard.take().is_some() {
                session.close_turn("interrupted", None).await?;
            }
            Ok(())
        });
        let guard = owner.defer("open turn", abandon)?;
        session.append("turn/start", to_raw_value(&json!({ "turn": turn }))?).await?;
        session.guard = Some(guard);
        Ok(turn)
    }

    async fn end_turn(id: String, end: TurnEnd) -> Result<()> {
        let (reason, error) = match &end {
            TurnEnd::Completed(_) => ("completed", None),
            TurnEnd::MaxSteps => ("max-steps", None),
            TurnEnd::Cancelled => ("cancelled", None),
            TurnEnd::Failed(error) => ("error", Some(error.as_str())),
        };
        let session = live(&id)?;
        let mut session = session.lock().await;
        let Some(guard) = session.guard.take() else {
            fail!("the conversation {id} has no open turn")
        };
        let closed = session.close_turn(reason, error).await;
        drop(session);
        guard.dispose().await;
        closed
    }

    async fn append(id: String, kind: String, data: String) -> Result<()> {
        if matches!(kind.as_str(), "turn/start" | "turn/end") {
            fail!("`{kind}` is logged by `begin-turn` and `end-turn`");
        }
        // In JSON a line break can only be white space, and an event must stay on one line.
        let data = RawValue::from_string(data.replace(['\n', '\r'], " "))?;
        let session = live(&id)?;
        let mut session = session.lock().await;
        if kind == "request/header" && session.log.header() == Some(data.get()) {
            return Ok(());
        }
        session.append(&kind, data).await
    }

    async fn sync(id: String) -> Result<()> {
        live(&id)?.lock().await.sync().await
    }

    async fn request(id: String) -> Result<String> {
        live(&id)?.lock().await.log.request()
    }
}

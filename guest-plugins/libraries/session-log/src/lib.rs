//! Derives a conversation's state from the events of its log. Live and stored events go through the
//! same two steps, `read` and `apply`, so a resumed conversation has the same state as the
//! original.

mod history;
pub mod lines;

use std::{collections::BTreeMap, mem};

use cordis_sdk::{
    Result, Value, fail,
    harness::{
        Aside, Chunk, Failure, Fault, Header, LogEvent, Message, Note, Outcome, Reply, RequestSize,
        Said, Summary,
    },
    json,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use self::history::{Encoded, History};

#[derive(Default)]
pub struct Log {
    pub history: History,
    pub next_seq: u64,
    pub turns: u32,
    pub in_turn: bool,
    pub step: Option<u32>,
    /// The seq of the open turn's last request, or of the turn's start if it has made no request.
    pub last_request: u64,
    pub notes: BTreeMap<String, String>,
    /// The tool calls that the model has made and that have no result yet.
    calls: Vec<OpenCall>,
    /// The text received so far of a reply that is still streaming.
    streamed: Chunk,
    sample: Option<(u64, u64)>,
}

struct OpenCall {
    id: String,
    name: String,
    /// Whether its body may have run.
    began: bool,
}

/// What one event does to the log.
pub enum Change {
    TurnStarted,
    TurnEnded,
    Step(Option<u32>),
    Header(String),
    Request(Option<Aside>),
    Streamed(Chunk),
    Unstreamed,
    Began(String, bool),
    Message(Box<Message>, Encoded),
    /// The first field is how many messages each replacement covers. The second holds each
    /// replacement, with the index at which it starts.
    Compacted(usize, Vec<(usize, Encoded)>),
    Note(String, String),
    None,
}

/// The data of `request/start`.
#[derive(Default, Serialize, Deserialize)]
pub struct RequestStart {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aside: Option<Question>,
}

#[derive(Serialize, Deserialize)]
pub struct Question {
    pub count: u32,
    pub text: String,
}

#[derive(Deserialize)]
struct Step {
    step: u32,
}

#[derive(Deserialize)]
struct OfCall {
    id: String,
    /// Present only in an `approval/decision` event.
    #[serde(default)]
    approved: bool,
}

impl Log {
    /// Parses one stored line, and checks that its event can come next.
    pub fn read_line(&self, line: &str) -> Result<(LogEvent, Change)> {
        let Ok(event) = serde_json::from_str(line) else {
            fail!(
                "it is not {}",
                if line == lines::NOT_TEXT { "UTF-8" } else { "an event in JSON" }
            )
        };
        self.read(&event).map(|change| (event, change))
    }

    /// Checks that `event` can come next. An unknown type changes nothing.
    pub fn read(&self, event: &LogEvent) -> Result<Change> {
        if event.seq != self.next_seq {
            fail!("its seq is {}, and should be {}", event.seq, self.next_seq);
        }
        let awaiting = !self.calls.is_empty();
        Ok(match event.kind.as_str() {
            "turn/start" => Change::TurnStarted,
            "turn/end" => Change::TurnEnded,
            "step/start" => Change::Step(Some(event.data::<Step>()?.step)),
            "step/end" => Change::Step(None),
            "request/header" => {
                event.data::<Header>().map(|_| Change::Header(event.data.get().to_owned()))?
            }
            "request/start" => {
                let aside = event.data::<RequestStart>()?.aside;
                let aside = aside.map(|Question { count, text }| Aside { count, text });
                aside
                    .iter()
                    .try_for_each(|a| self.history.check_cut(a.count as usize, awaiting))?;
                Change::Request(aside)
            }
            // Discard the streamed text of a failed request, unless it only hit the token limit. In
            // that case the model can continue from the partial reply.
            "request/error" if event.data::<Failure>()?.code != Fault::Length => Change::Unstreamed,
            "assistant/chunk" => Change::Streamed(event.data()?),
            "tool/call" => Change::Began(event.data::<OfCall>()?.id, true),
            "approval/request" | "approval/decision" => {
                event.data().map(|OfCall { id, approved }| Change::Began(id, approved))?
            }
            "user/message" => self.message(Message::User(event.data()?))?,
            "assistant/message" => self.message(Message::Assistant(event.data()?))?,
            "tool/result" => self.message(Message::Tool(event.data()?))?,
            "compaction/prune" => Change::Compacted(1, self.history.pruned(&event.data()?)?),
            "compaction/summary" => {
                let Summary { count, content, .. } = event.data()?;
                self.history.check_cut(count, awaiting)?;
                let summary = Encoded::new(&Message::User(Said::by("compaction", content)))?;
                Change::Compacted(count, vec![(0, summary)])
            }
            "session/note" => {
                let Note::<&RawValue> { key, value } = event.data()?;
                Change::Note(key, value.get().into())
            }
            _ => Change::None,
        })
    }

    /// Checks that `message` keeps tool calls and results paired, because providers reject a
    /// history in which they are not.
    fn message(&self, message: Message) -> Result<Change> {
        match (&message, self.calls.first()) {
            (Message::Tool(Outcome { id, .. }), _) if self.waiting(id).is_none() => {
                fail!("no call `{id}` is waiting for a result")
            }
            (Message::Tool(_), _) | (_, None) => {}
            (_, Some(OpenCall { id, .. })) => fail!("the call `{id}` has had no result"),
        }
        Encoded::new(&message).map(|encoded| Change::Message(message.into(), encoded))
    }

    fn waiting(&self, id: &str) -> Option<usize> {
        self.calls.iter().position(|call| call.id == id)
    }

    pub fn apply(&mut self, change: Change) {
        let seq = self.next_seq;
        self.next_seq += 1;
        match change {
            Change::TurnStarted => {
                (self.turns, self.in_turn, self.last_request) = (self.turns + 1, true, seq)
            }
            Change::TurnEnded => (self.in_turn, self.streamed) = Default::default(),
            Change::Step(step) => self.step = step,
            Change::Header(header) => self.history.header = Some(header),
            Change::Request(_) => (self.last_request, self.streamed) = (seq, Chunk::default()),
            Change::Streamed(Chunk { content, reasoning }) => {
                self.streamed.content += &content;
                self.streamed.reasoning += &reasoning;
            }
            Change::Unstreamed => self.streamed = Chunk::default(),
            Change::Began(id, began) => {
                self.waiting(&id).into_iter().for_each(|at| self.calls[at].began = began)
            }
            Change::Message(message, encoded) => {
                self.follow(*message);
                self.history.push(encoded);
            }
            Change::Compacted(count, messages) => {
                messages.into_iter().for_each(|(at, new)| self.history.replace(at, count, new));
                self.sample = None;
            }
            Change::Note(key, value) if value == "null" => drop(self.notes.remove(&key)),
            Change::Note(key, value) => drop(self.notes.insert(key, value)),
            Change::None => {}
        }
    }

    fn follow(&mut self, message: Message) {
        match message {
            Message::User(_) => {}
            Message::Assistant(Reply { tool_calls, usage, .. }) => {
                drop(mem::take(&mut self.streamed));
                self.sample = usage.map(|used| (self.history.bytes(), used.input)).or(self.sample);
                let calls = tool_calls.into_iter();
                self.calls.extend(calls.map(|c| OpenCall { id: c.id, name: c.name, began: false }));
            }
            Message::Tool(Outcome { id, .. }) => {
                drop(self.waiting(&id).map(|at| self.calls.remove(at)))
            }
        }
    }

    pub fn size(&self) -> RequestSize {
        RequestSize { bytes: self.history.bytes(), sample: self.sample }
    }

    /// Returns the next event to append in order to close the open turn, or None once it is closed.
    pub fn next_to_close(
        &self,
        reason: &str,
        error: Option<&str>,
    ) -> Option<(&'static str, Value)> {
        let turn = self.turns;
        if let Some(OpenCall { id, name, began }) = self.calls.first() {
            let fate =
                if *began { "was running, and its outcome is unknown" } else { "was not started" };
            let content = format!("The turn ended ({reason}). This call {fate}.");
            let outcome = Outcome { id: id.clone(), name: name.clone(), content, is_error: true };
            return Some(("tool/result", json!(outcome)));
        }
        if self.in_turn && !self.streamed.content.trim().is_empty() {
            let (content, reasoning) =
                (self.streamed.content.clone(), self.streamed.reasoning.clone());
            let reply = Reply { content, reasoning, interrupted: true, ..Reply::default() };
            return Some(("assistant/message", json!(reply)));
        }
        if let Some(step) = self.step {
            return Some(("step/end", json!({ "turn": turn, "step": step })));
        }
        let mut end = json!({ "turn": turn, "reason": reason });
        error.inspect(|error| end["error"] = json!(error));
        self.in_turn.then_some(("turn/end", end))
    }
}

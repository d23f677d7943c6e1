//! Derives a conversation's state from the events of its log. Live and stored events go through the
//! same two steps, `read` and `apply`, so a resumed conversation has the same state as the
//! original.

mod history;
pub mod lines;

use std::{collections::BTreeMap, mem};

use cordis_sdk::{
    Result, fail,
    harness::{
        ApprovalDecided, Chunk, Content, EndReason, Fault, LogData, LogEvent, Logged, Message,
        Note, Outcome, Reply, RequestSize, SideQuestion, StepEnded, Summary, ToolEnded, TurnEnded,
        UserMessage,
    },
};
use serde_json::value::{RawValue, to_raw_value};

use self::history::{Encoded, History};
pub use self::history::{Mark, image_bytes, result_bytes};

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
    Header(Box<RawValue>),
    Request(Option<SideQuestion>),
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

/// An event that has no place in a log yet: its type and its data.
pub type Draft = (&'static str, Box<RawValue>);

pub fn draft<T: LogData>(data: &T) -> Result<Draft> {
    Ok((T::TYPE, to_raw_value(data)?))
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
        Ok(match event.parse()? {
            Logged::TurnStarted(_) => Change::TurnStarted,
            Logged::TurnEnded(_) => Change::TurnEnded,
            Logged::StepStarted(started) => Change::Step(Some(started.step)),
            Logged::StepEnded(_) => Change::Step(None),
            Logged::Header(_) => Change::Header(event.data.clone()),
            Logged::RequestStarted(started) => {
                if let Some(aside) = &started.aside {
                    self.history.check_cut(aside.count as usize, awaiting)?;
                }
                Change::Request(started.aside)
            }
            // Discard the streamed text of a failed request, unless it only hit the token limit. In
            // that case the model can continue from the partial reply.
            Logged::RequestFailed(failure) if failure.code != Fault::Length => Change::Unstreamed,
            Logged::Chunk(chunk) => Change::Streamed(chunk),
            Logged::ToolCalled(call) => Change::Began(call.id, true),
            Logged::ApprovalAsked(asked) => Change::Began(asked.id, false),
            Logged::ApprovalDecided(ApprovalDecided { id, approved, .. }) => {
                Change::Began(id, approved)
            }
            Logged::UserMessage(message) => self.message(Message::User(message))?,
            Logged::Reply(reply) => self.message(Message::Assistant(reply))?,
            Logged::ToolEnded(ended) => self.message(Message::Tool(ended.outcome))?,
            Logged::Prune(prune) => Change::Compacted(1, self.history.pruned(&prune)?),
            Logged::Summary(Summary { count, content, .. }) => {
                self.history.check_cut(count, awaiting)?;
                let summary =
                    Encoded::new(&Message::User(UserMessage::by(Summary::SOURCE, content)))?;
                Change::Compacted(count, vec![(0, summary)])
            }
            Logged::Note(Note { key, value }) => Change::Note(key, value.get().into()),
            Logged::RequestFailed(_)
            | Logged::Retry(_)
            | Logged::ForkPoint(_)
            | Logged::Todos(_)
            | Logged::Other => Change::None,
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
            Change::Header(header) => self.history.set_header(header),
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
            Message::Assistant(Reply { content, usage, .. }) => {
                drop(mem::take(&mut self.streamed));
                self.sample = usage.map(|used| (self.history.bytes(), used.input)).or(self.sample);
                let calls = content.tool_calls().cloned();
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
    pub fn next_to_close(&self, reason: EndReason, error: Option<&str>) -> Option<Result<Draft>> {
        let turn = self.turns;
        if let Some(OpenCall { id, name, began }) = self.calls.first() {
            let fate =
                if *began { "was running, and its outcome is unknown" } else { "was not started" };
            let content = format!("The turn ended ({reason}). This call {fate}.").into();
            let outcome = Outcome { id: id.clone(), name: name.clone(), content, is_error: true };
            return Some(draft(&ToolEnded::from(outcome)));
        }
        if self.in_turn && !self.streamed.content.trim().is_empty() {
            let Chunk { content, reasoning } = &self.streamed;
            let content = Content::of_reply(reasoning.clone(), None, content.clone(), Vec::new());
            return Some(draft(&Reply { content, interrupted: true, ..Reply::default() }));
        }
        if let Some(step) = self.step {
            return Some(draft(&StepEnded { turn, step }));
        }
        self.in_turn.then(|| draft(&TurnEnded { turn, reason, error: error.map(String::from) }))
    }
}

#[cfg(test)]
mod tests;

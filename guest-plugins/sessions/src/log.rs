//! What a log's events add up to. Live and stored events go through the same two steps, so a
//! resumed conversation is the one that was left.

use cordis_sdk::{
    Result, Value, fail,
    harness::{Header, Invocation, LogEvent, Message, Outcome},
    json,
};
use serde::Deserialize;

#[derive(Default)]
pub struct Log {
    events: u64,
    turns: u32,
    in_turn: bool,
    step: Option<u32>,
    /// The calls that the model has asked for and has had no result of, and whether each has begun.
    calls: Vec<(Invocation, bool)>,
    header: Option<String>,
    /// The items of a JSON array, kept as text so that a request is not encoded anew at each step.
    messages: String,
}

/// What one event does to the log.
pub enum Change {
    TurnStarted,
    TurnEnded,
    Step(Option<u32>),
    Header(String),
    CallBegan(String),
    Message(Message, String),
    None,
}

#[derive(Deserialize)]
struct Step {
    step: u32,
}

impl Log {
    pub fn next_seq(&self) -> u64 {
        self.events
    }

    pub fn turns(&self) -> u32 {
        self.turns
    }

    pub fn has_open_turn(&self) -> bool {
        self.in_turn
    }

    pub fn header(&self) -> Option<&str> {
        self.header.as_deref()
    }

    /// Checks that `event` can come next. An unknown type changes nothing.
    pub fn read(&self, event: &LogEvent) -> Result<Change> {
        if event.seq != self.events {
            fail!("its seq is {}", event.seq);
        }
        let message = |message| {
            Ok(serde_json::to_string(&message).map(|text| Change::Message(message, text))?)
        };
        match event.kind.as_str() {
            "turn/start" => Ok(Change::TurnStarted),
            "turn/end" => Ok(Change::TurnEnded),
            "step/start" => Ok(Change::Step(Some(event.data::<Step>()?.step))),
            "step/end" => Ok(Change::Step(None)),
            "request/header" => {
                event.data::<Header>().map(|_| Change::Header(event.data.get().to_owned()))
            }
            "tool/call" => Ok(Change::CallBegan(event.data::<Invocation>()?.id)),
            "user/message" => message(Message::User(event.data()?)),
            "assistant/message" => message(Message::Assistant(event.data()?)),
            "tool/result" => message(Message::Tool(event.data()?)),
            _ => Ok(Change::None),
        }
    }

    pub fn apply(&mut self, change: Change) {
        self.events += 1;
        let waiting = |id: &str| self.calls.iter().position(|(call, _)| call.id == id);
        match change {
            Change::TurnStarted => (self.turns, self.in_turn) = (self.turns + 1, true),
            Change::TurnEnded => self.in_turn = false,
            Change::Step(step) => self.step = step,
            Change::Header(header) => self.header = Some(header),
            Change::CallBegan(id) => {
                waiting(&id).into_iter().for_each(|at| self.calls[at].1 = true)
            }
            Change::Message(message, text) => {
                match message {
                    Message::User(_) => {}
                    Message::Assistant(reply) => {
                        self.calls.extend(reply.tool_calls.into_iter().map(|c| (c, false)))
                    }
                    Message::Tool(outcome) => {
                        drop(waiting(&outcome.id).map(|at| self.calls.remove(at)))
                    }
                }
                self.messages += if self.messages.is_empty() { "" } else { "," };
                self.messages += &text;
            }
            Change::None => {}
        }
    }

    /// The next event on the way to ending the open turn. Providers refuse a history in which a
    /// call has no result.
    pub fn next_to_close(
        &self,
        reason: &str,
        error: Option<&str>,
    ) -> Option<(&'static str, Value)> {
        let turn = self.turns;
        if let Some((Invocation { id, name, .. }, began)) = self.calls.first().cloned() {
            let fate =
                if began { "was running, and its outcome is unknown" } else { "was not started" };
            let content = format!("The turn ended ({reason}). This call {fate}.");
            return Some(("tool/result", json!(Outcome { id, name, content, is_error: true })));
        }
        if let Some(step) = self.step {
            return Some(("step/end", json!({ "turn": turn, "step": step })));
        }
        let mut end = json!({ "turn": turn, "reason": reason });
        error.inspect(|error| end["error"] = json!(error));
        self.in_turn.then_some(("turn/end", end))
    }

    pub fn request(&self) -> Result<String> {
        let Some(header) = &self.header else { fail!("no `request/header` has been logged") };
        Ok(format!(r#"{{"header":{header},"messages":[{}]}}"#, self.messages))
    }
}

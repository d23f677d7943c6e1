//! The messages that a model sees. Each is kept as JSON, so that it is encoded only once.

use cordis_sdk::{
    Result, fail,
    harness::{Message, Outcome, Prune, Request, SideQuestion, UserMessage},
};
use serde_json::value::{RawValue, to_raw_value};

pub struct Encoded {
    json: Box<RawValue>,
    is_result: bool,
}

impl Encoded {
    pub fn new(message: &Message) -> Result<Self> {
        Ok(Self { json: to_raw_value(message)?, is_result: matches!(message, Message::Tool(_)) })
    }

    fn len(&self) -> usize {
        self.json.get().len()
    }
}

/// A [`Request`] that borrows its parts from a [`History`]. It has no header before the first request.
pub type EncodedRequest<'a> = Request<Option<&'a RawValue>, Vec<&'a RawValue>>;

/// The state of a history at one moment, from which to ask later what has been added.
#[derive(Clone, Copy)]
pub struct Mark {
    rewrites: u64,
    messages: usize,
}

#[derive(Default)]
pub struct History {
    header: Option<Box<RawValue>>,
    messages: Vec<Encoded>,
    bytes: usize,
    /// How often the header or an earlier message has been replaced.
    rewrites: u64,
}

impl History {
    pub fn header(&self) -> Option<&str> {
        self.header.as_deref().map(RawValue::get)
    }

    pub fn set_header(&mut self, header: Box<RawValue>) {
        (self.header, self.rewrites) = (Some(header), self.rewrites + 1);
    }

    pub fn bytes(&self) -> u64 {
        (self.bytes + self.header().map_or(0, str::len)) as u64
    }

    pub fn push(&mut self, message: Encoded) {
        self.bytes += message.len();
        self.messages.push(message);
    }

    /// Checks that a cut after the first `count` messages does not separate a tool call from its
    /// result. `awaiting` means that the last reply has calls with no result yet.
    pub fn check_cut(&self, count: usize, awaiting: bool) -> Result<()> {
        if count > self.messages.len() {
            fail!("it covers {count} messages, and there are {}", self.messages.len());
        }
        if self.messages.get(count).map_or(awaiting, |next| next.is_result) {
            fail!("it parts a tool call from its result");
        }
        Ok(())
    }

    /// Returns the index and the replacement of each tool result that `prune` applies to.
    pub fn pruned(&self, prune: &Prune) -> Result<Vec<(usize, Encoded)>> {
        let mut pruned = Vec::new();
        for (at, message) in self.messages.iter().enumerate().take(prune.count) {
            if message.is_result && message.len() > prune.over {
                let outcome: Outcome = serde_json::from_str(message.json.get())?;
                if outcome.content.text().len() > prune.over {
                    let outcome = Outcome { content: prune.content.as_str().into(), ..outcome };
                    pruned.push((at, Encoded::new(&Message::Tool(outcome))?));
                }
            }
        }
        Ok(pruned)
    }

    /// Replaces the `count` messages that start at index `at` with `message`.
    pub fn replace(&mut self, at: usize, count: usize, message: Encoded) {
        self.bytes += message.len();
        let gone = self.messages.splice(at..at + count, [message]);
        self.bytes -= gone.map(|message| message.len()).sum::<usize>();
        self.rewrites += 1;
    }

    pub fn mark(&self) -> Mark {
        Mark { rewrites: self.rewrites, messages: self.messages.len() }
    }

    /// The header and the messages that were added after `mark`. Returns None if anything else has
    /// changed since then.
    pub fn since(&self, mark: Mark) -> Option<EncodedRequest<'_>> {
        (mark.rewrites == self.rewrites).then(|| self.with(&self.messages[mark.messages..]))
    }

    /// The header and the messages as they were at `mark`. Returns None if any has been replaced.
    pub fn until(&self, mark: Mark) -> Option<EncodedRequest<'_>> {
        (mark.rewrites == self.rewrites).then(|| self.with(&self.messages[..mark.messages]))
    }

    pub fn whole(&self) -> EncodedRequest<'_> {
        self.with(&self.messages)
    }

    /// The whole request as JSON. With an `aside`, it has only that many messages, followed by the
    /// question as a user's message.
    pub fn request(&self, aside: Option<&SideQuestion>) -> Result<String> {
        let Some(SideQuestion { count, text }) = aside else {
            return Ok(serde_json::to_string(&self.whole())?);
        };
        let question = Encoded::new(&Message::User(UserMessage::user(text.as_str())))?;
        let messages = self.messages.iter().take(*count as usize).chain([&question]);
        Ok(serde_json::to_string(&self.with(messages))?)
    }

    fn with<'a>(&'a self, messages: impl IntoIterator<Item = &'a Encoded>) -> EncodedRequest<'a> {
        let messages = messages.into_iter().map(|message| &*message.json).collect();
        Request { header: self.header.as_deref(), messages, revision: None, base: None }
    }
}

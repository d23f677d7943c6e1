//! The messages that a model sees. Each is kept as JSON, so that it is encoded only once.

use cordis_sdk::{
    Result, fail,
    harness::{Content, Message, Outcome, Prune, Reply, Request, SideQuestion, UserMessage},
};
use serde_json::value::{RawValue, to_raw_value};

pub struct Encoded {
    json: Box<RawValue>,
    is_result: bool,
    image_bytes: usize,
}

impl Encoded {
    pub fn new(message: &Message) -> Result<Self> {
        let (Message::User(UserMessage { content, .. })
        | Message::Assistant(Reply { content, .. })
        | Message::Tool(Outcome { content, .. })) = message;
        Ok(Self {
            json: to_raw_value(message)?,
            is_result: matches!(message, Message::Tool(_)),
            image_bytes: image_bytes(content),
        })
    }

    /// The length of the JSON, plus the weight of the images that it refers to.
    fn len(&self) -> usize {
        self.json.get().len() + self.image_bytes
    }
}

/// What the images of one message count for, in bytes of text. Any plugin can claim any size for an
/// image, so this has a ceiling that keeps sums from overflowing.
pub fn image_bytes(content: &Content) -> usize {
    content.image_bytes().min(1 << 20)
}

/// The size that [`Prune::over`] is compared with: the result's text and its images.
pub fn result_bytes(outcome: &Outcome) -> usize {
    outcome.content.text().len() + image_bytes(&outcome.content)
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
                if result_bytes(&outcome) > prune.over && !prune.except.contains(&outcome.name) {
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

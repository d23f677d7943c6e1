//! The messages that a model sees. Each is kept as JSON, so that a request is not encoded anew at
//! each step.

use cordis_sdk::{
    Result, fail,
    harness::{Aside, Message, Outcome, Prune, Said},
};

pub struct Encoded {
    json: String,
    is_result: bool,
}

impl Encoded {
    pub fn new(message: &Message) -> Result<Self> {
        let mut json = serde_json::to_string(message)?;
        json.shrink_to_fit();
        Ok(Self { json, is_result: matches!(message, Message::Tool(_)) })
    }
}

#[derive(Default)]
pub struct History {
    pub header: Option<String>,
    messages: Vec<Encoded>,
    bytes: usize,
}

impl History {
    pub fn bytes(&self) -> u64 {
        (self.bytes + self.header.as_ref().map_or(0, String::len)) as u64
    }

    pub fn push(&mut self, message: Encoded) {
        self.bytes += message.json.len();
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
            if message.is_result && message.json.len() > prune.over {
                let outcome: Outcome = serde_json::from_str(&message.json)?;
                if outcome.content.len() > prune.over {
                    let outcome = Outcome { content: prune.content.clone(), ..outcome };
                    pruned.push((at, Encoded::new(&Message::Tool(outcome))?));
                }
            }
        }
        Ok(pruned)
    }

    /// Replaces the `count` messages that start at index `at` with `message`.
    pub fn replace(&mut self, at: usize, count: usize, message: Encoded) {
        self.bytes += message.json.len();
        let gone = self.messages.splice(at..at + count, [message]);
        self.bytes -= gone.map(|message| message.json.len()).sum::<usize>();
    }

    /// Builds the JSON request `{header, messages}`. With an `aside`, only its first `count`
    /// messages are included, followed by its text as a user message.
    pub fn request(&self, aside: Option<&Aside>) -> Result<String> {
        let count = aside.map_or(usize::MAX, |aside| aside.count as usize);
        let question =
            aside.map(|aside| Encoded::new(&Message::User(Said::user(aside.text.clone()))));
        let question = question.transpose()?;
        let mut request = String::with_capacity(self.bytes() as usize + self.messages.len() + 64);
        request.extend([
            r#"{"header":"#,
            self.header.as_deref().unwrap_or("null"),
            r#","messages":["#,
        ]);
        for (at, message) in self.messages.iter().take(count).chain(&question).enumerate() {
            request.extend([if at == 0 { "" } else { "," }, &message.json]);
        }
        Ok(request + "]}")
    }
}

//! The sizes of a conversation's messages, and where it may be cut.

use cordis_sdk::{
    Result,
    harness::{Header, Message, Request, Summary, sessions},
};
use serde_json::value::RawValue;

pub struct Outline {
    pub header: Header,
    header_bytes: usize,
    items: Vec<Item>,
    /// Whether the first message is a summary of earlier messages.
    pub summarised: bool,
}

struct Item {
    bytes: usize,
    /// The length of its content, if it is a tool's result.
    result: Option<usize>,
}

impl Outline {
    pub async fn of(session: &str) -> Result<Self> {
        Self::parse(&sessions::history(session.into()).await?)
    }

    /// Reads what `sessions.history` returns.
    fn parse(history: &str) -> Result<Self> {
        let Request::<Option<Header>, Vec<&RawValue>> { header, messages, .. } =
            serde_json::from_str(history)?;
        let (mut items, mut summarised) = (Vec::new(), false);
        for json in messages.into_iter().map(RawValue::get) {
            let result = match serde_json::from_str(json)? {
                Message::Tool(outcome) => Some(outcome.content.text().len()),
                Message::User(message) if items.is_empty() => {
                    summarised = message.source.is_some_and(|source| source == Summary::SOURCE);
                    None
                }
                _ => None,
            };
            items.push(Item { bytes: json.len(), result });
        }
        let header_bytes = history.len() - items.iter().map(|item| item.bytes).sum::<usize>();
        Ok(Self { header: header.unwrap_or_default(), header_bytes, items, summarised })
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// The size in bytes of a request that holds the header and the first `count` messages.
    pub fn bytes(&self, count: usize) -> usize {
        self.header_bytes + self.items[..count].iter().map(|item| item.bytes).sum::<usize>()
    }

    /// The lengths of the results among the first `count` messages.
    pub fn results(&self, count: usize) -> impl Iterator<Item = usize> {
        self.items[..count].iter().filter_map(|item| item.result)
    }

    /// The points at which the conversation can be cut without separating a tool call from its
    /// result. Each is a number of leading messages, with the size in bytes of a request that holds
    /// them.
    pub fn cuts(&self) -> Vec<(usize, usize)> {
        let (mut cuts, mut bytes) = (Vec::new(), self.header_bytes);
        for (count, item) in self.items.iter().enumerate() {
            cuts.extend(item.result.is_none().then_some((count, bytes)));
            bytes += item.bytes;
        }
        cuts.push((self.len(), bytes));
        cuts
    }

    /// How many leading messages to cut so that the rest take at most `bytes`. The last assistant
    /// or user message is never cut, even if it is larger.
    pub fn before_last(&self, bytes: usize) -> usize {
        let (mut cuts, total) = (self.cuts(), self.bytes(self.len()));
        cuts.pop();
        let recent = cuts.iter().find(|(_, before)| total - before <= bytes);
        recent.or(cuts.last()).map_or(0, |&(count, _)| count)
    }
}

#[cfg(test)]
mod tests;

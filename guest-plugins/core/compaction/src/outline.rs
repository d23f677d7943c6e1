//! The sizes of a conversation's messages, and where it may be cut.

use cordis_sdk::{
    Result,
    harness::{Header, Message, Request, Summary, sessions},
};
use serde_json::value::RawValue;
use session_log::{image_bytes, result_bytes};

pub struct Outline {
    pub header: Header,
    header_bytes: usize,
    items: Vec<Item>,
    /// Whether the first message is a summary of earlier messages.
    pub summarised: bool,
}

struct Item {
    /// The length of its JSON, plus the weight of its images.
    bytes: usize,
    text: String,
    /// The tool's name and the size of the content, if it is a tool's result.
    result: Option<(String, usize)>,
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
        let mut header_bytes = history.len();
        for json in messages.into_iter().map(RawValue::get) {
            let (content, result) = match serde_json::from_str(json)? {
                Message::Tool(outcome) => {
                    let bytes = result_bytes(&outcome);
                    (outcome.content, Some((outcome.name, bytes)))
                }
                Message::User(message) => {
                    summarised |=
                        items.is_empty() && message.source.as_deref() == Some(Summary::SOURCE);
                    (message.content, None)
                }
                Message::Assistant(reply) => (reply.content, None),
            };
            header_bytes -= json.len();
            let bytes = json.len() + image_bytes(&content);
            items.push(Item { bytes, text: content.text(), result });
        }
        Ok(Self { header: header.unwrap_or_default(), header_bytes, items, summarised })
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// The size in bytes of a request that holds the header and the first `count` messages.
    pub fn bytes(&self, count: usize) -> usize {
        self.header_bytes + self.items[..count].iter().map(|item| item.bytes).sum::<usize>()
    }

    /// The sizes of the results among the first `count` messages, `except` for those tools' results.
    pub fn results(&self, count: usize, except: &[String]) -> impl Iterator<Item = usize> {
        let results = self.items[..count].iter().filter_map(|item| item.result.as_ref());
        results.filter(|(tool, _)| !except.contains(tool)).map(|&(_, bytes)| bytes)
    }

    /// Whether a message after the first `count` contains `text`. Of the results, only those of the
    /// `spared` tools count, since the others will be pruned.
    pub fn has_after(&self, count: usize, text: &str, spared: &[String]) -> bool {
        let stays =
            |item: &&Item| item.result.as_ref().is_none_or(|(tool, _)| spared.contains(tool));
        self.items[count..].iter().filter(stays).any(|item| item.text.contains(text))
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

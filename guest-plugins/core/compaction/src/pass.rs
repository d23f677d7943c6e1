//! One compaction pass over a conversation. It prunes old tool results, and summarises old messages
//! if that is not enough.

use cordis_sdk::{
    Result, fail,
    harness::{
        self, Aside, Block, Fault, Header, LogData, Message, Prune, Request, RequestError, Summary,
        append, sessions,
    },
};

use crate::{kept::Kept, outline::Outline};

/// A result this short is not worth pruning.
const SHORT: usize = 400;
const PRUNED: &str =
    "[This old result was removed to save room. Call the tool again if you need it.]";
const TOO_LONG: &str = "[This result is too long for your context. Ask for a smaller part of it.]";
const NO_IMAGE: &str = "\n[An image was left out here.]\n";
const INSTRUCTION: &str = "Write a summary of the conversation so far. It will replace those \
    messages, and you will go on from it alone. Give, under headings: what the user has asked for, \
    with the latest request and any standing instructions word for word; what has been done and \
    decided; the files, commands, names and errors that still matter; and what is left to do, with \
    any to-do list. Answer with the summary only, and call no tool.";
const NO_COPIES: &str = " Do not copy the text of skills or of instruction files, which is kept \
    separately.";
const PREFACE: &str = "The start of this conversation has been replaced by this summary of it.";

pub struct Pass {
    session: String,
    turn: u32,
    /// The header for summary requests. It is the conversation's own header, so that the provider's
    /// prompt cache is hit.
    pub header: Header,
    outline: Outline,
    kept: Kept,
    changed: bool,
}

impl Pass {
    /// If `header` is None, the last header in the log is used.
    pub async fn new(session: &str, turn: u32, header: Option<Header>) -> Result<Self> {
        let kept = Kept::ask(session).await?;
        let outline = Outline::of(session).await?;
        let header = header.unwrap_or_else(|| outline.header.clone());
        Ok(Self { session: session.into(), turn, header, outline, kept, changed: false })
    }

    /// Shortens the conversation to well under `room` bytes, so that another pass is not needed
    /// soon. Returns whether anything changed.
    pub async fn fit(self, room: usize) -> Result<bool> {
        let free = room.saturating_sub(self.outline.bytes(0));
        self.reduce(room, room, (free / 5).max(SHORT * 10)).await
    }

    /// Like [`Pass::fit`], but for use after the provider has refused a request as too long. The
    /// real limit is unknown, so this aims for at most three quarters of the refused messages'
    /// size.
    pub async fn shrink(self, room: usize) -> Result<bool> {
        let (fixed, refused) = (self.outline.bytes(0), self.bytes());
        self.reduce(room.min(fixed + (refused - fixed) * 3 / 4), room.min(refused), 0).await
    }

    /// Shortens the conversation to fit in `room` bytes. Each summary request may take up to
    /// `asked` bytes. A summary is requested only if it would replace more than `worth` bytes.
    async fn reduce(mut self, room: usize, asked: usize, worth: usize) -> Result<bool> {
        let fixed = self.outline.bytes(0);
        let free = room.saturating_sub(fixed);
        let old = self.outline.before_last(free / 4);
        let spared = self.kept.tools.clone();
        self.prune(old, SHORT, PRUNED, &spared).await?;

        // The kept texts come back with the summary, so replacing them gains nothing.
        let appendix = self.appendix(old, room);
        if self.bytes() > fixed + free * 3 / 4
            && self.outline.bytes(old) - fixed > worth + appendix.len()
        {
            self.summarise(old, asked, &appendix).await?;
        }
        // The remaining results are recent, so they are pruned only while the request still does
        // not fit, longest first. The spared ones go last, as the alternative is a refused request.
        for except in [&spared[..], &[]] {
            while self.bytes() > room
                && let Some(longest) = self.longest_result(except)
                && longest > (free / 20).max(SHORT)
            {
                self.prune(self.outline.len(), longest - 1, TOO_LONG, except).await?;
            }
        }
        Ok(self.changed)
    }

    /// Summarises every message, in requests of `room` bytes at most.
    pub async fn all(mut self, room: usize) -> Result<bool> {
        let appendix = self.appendix(self.outline.len(), room);
        self.summarise(self.outline.len(), room, &appendix).await.map(|()| self.changed)
    }

    /// The kept texts for a summary of the first `count` messages. They get a third of the `room`
    /// that the header leaves.
    fn appendix(&self, count: usize, room: usize) -> String {
        let free = room.saturating_sub(self.outline.bytes(0));
        self.kept.appendix(free / 3, |text| self.outline.has_after(count, text, &self.kept.tools))
    }

    fn longest_result(&self, except: &[String]) -> Option<usize> {
        self.outline.results(self.outline.len(), except).max()
    }

    fn bytes(&self) -> usize {
        self.outline.bytes(self.outline.len())
    }

    async fn prune(
        &mut self,
        count: usize,
        over: usize,
        content: &str,
        except: &[String],
    ) -> Result<()> {
        if self.outline.results(count, except).any(|length| length > over) {
            self.log(&Prune { count, over, content: content.into(), except: except.into() })
                .await?;
        }
        Ok(())
    }

    /// Summarises the first `count` messages. If they do not fit in one request, they are
    /// summarised in parts, and each request includes the summary so far. The last part's summary
    /// ends with `appendix`.
    async fn summarise(&mut self, mut count: usize, mut room: usize, appendix: &str) -> Result<()> {
        loop {
            let done = usize::from(self.outline.summarised);
            let mut cuts = self.outline.cuts();
            cuts.retain(|&(cut, _)| done < cut && cut <= count);
            let Some(&least) = cuts.first() else { return Ok(()) };
            let (part, bytes) =
                cuts.into_iter().rfind(|&(_, bytes)| bytes <= room).unwrap_or(least);
            match self.ask(part).await? {
                Some(mut summary) => {
                    if part == count {
                        summary.content += appendix;
                    }
                    self.log(&summary).await?;
                    count -= part - 1;
                }
                None if part > least.0 => room = (bytes + self.outline.bytes(0)) / 2,
                None => fail!("the model cannot take even its first messages. Start a new one"),
            }
        }
    }

    /// Asks the model to summarise the first `count` messages. Returns None if they are too long
    /// for it.
    async fn ask(&self, count: usize) -> Result<Option<Summary>> {
        let (session, turn) = (self.session.clone(), self.turn);
        let (mut header, mut earlier) = (self.header.clone(), Vec::new());
        loop {
            let no_copies = if self.kept.texts.is_empty() { "" } else { NO_COPIES };
            let aside = Aside { count: count as u32, text: format!("{INSTRUCTION}{no_copies}") };
            let request =
                sessions::request(session.clone(), serde_json::to_string(&header)?, Some(aside));
            let request = request.await?;
            let mut answer = harness::chat(request.clone(), None).await?;
            // An image that the provider refuses must not block the summary that would remove it.
            if matches!(&answer, Err(error) if matches!(error.code, Fault::Final | Fault::Overflow))
                && let Some(request) = without_images(&request)?
            {
                answer = harness::chat(request, None).await?;
            }
            match answer {
                Ok(reply) if reply.content.tool_calls().next().is_none() => {
                    let content = format!("{PREFACE}\n\n{}", reply.content.text().trim());
                    return Ok(Some(Summary { count, content, usage: reply.usage }));
                }
                Ok(_) if header.tools.is_empty() => fail!("the model wrote no summary"),
                Ok(_) => header.tools.clear(),
                Err(error) if error.code == Fault::Overflow => return Ok(None),
                Err(error) if error.code == Fault::Length => {
                    fail!("the summary was cut short at the model's token limit. Raise `maxTokens`")
                }
                Err(error) => {
                    let (session, provider) = (session.clone(), header.provider.clone());
                    earlier =
                        harness::recover(RequestError { session, turn, provider, earlier, error })
                            .await?;
                }
            }
        }
    }

    async fn log(&mut self, data: &impl LogData) -> Result<()> {
        append(&self.session, data).await?;
        (self.outline, self.changed) = (Outline::of(&self.session).await?, true);
        Ok(())
    }
}

/// Returns the JSON of `request` with a remark in the place of each image, or None if it has none.
fn without_images(request: &str) -> Result<Option<String>> {
    let (mut request, mut had_any): (Request, _) = (serde_json::from_str(request)?, false);
    for message in &mut request.messages {
        let content = match message {
            Message::User(message) => &mut message.content,
            Message::Tool(outcome) => &mut outcome.content,
            Message::Assistant(_) => continue,
        };
        for block in content.0.iter_mut().filter(|block| matches!(block, Block::Image(_))) {
            (*block, had_any) = (Block::Text { text: NO_IMAGE.into() }, true);
        }
    }
    Ok(had_any.then(|| serde_json::to_string(&request)).transpose()?)
}

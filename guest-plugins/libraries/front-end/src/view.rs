//! What the user sees of a conversation.

use std::cell::{Cell, RefCell};

use cordis_sdk::{
    Result, Value,
    harness::{
        Chunk, EndReason, Invocation, LogEvent, Logged, Outcome, Reply, Retry, Summary, ToolEnded,
        TurnEnd, TurnEnded, Usage, UserMessage,
    },
    terminal::{self, Channel, Style},
    text,
};

use crate::{error, note, usage::Tally, write};

/// How much of a tool's arguments or result is shown. The log has all of it.
const PREVIEW_LINES: usize = 10;
const PREVIEW_BYTES: usize = 1000;
/// The tools whose arguments hold a file's text. The diff in an approval shows that text better
/// than a preview of the arguments would.
const WRITERS: [&str; 2] = ["write", "edit"];

/// What goes to standard output.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// The whole conversation, as it streams in.
    Chat,
    /// The answer alone.
    Answer,
    /// The log's events.
    Json,
    /// A finished conversation, including the user's messages.
    Transcript,
}

/// The kind of streamed text that the current line holds.
#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Nothing,
    Reasoning,
    Content,
}

pub struct View {
    mode: Mode,
    flow: Cell<Flow>,
    /// Whether the current reply's text has already been shown while it streamed.
    streamed: Cell<bool>,
    /// The message of the last failed request. It is kept to be shown together with the retry.
    failure: RefCell<String>,
    usage: Cell<Tally>,
}

impl View {
    pub fn new(mode: Mode) -> Self {
        let (streamed, failure, usage) = Default::default();
        Self { mode, flow: Cell::new(Flow::Nothing), streamed, failure, usage }
    }

    pub fn show(&self, event: &LogEvent) -> Result<()> {
        if self.mode == Mode::Json {
            write(Channel::Stdout, Style::Plain, &(serde_json::to_string(event)? + "\n"));
            return Ok(());
        }
        self.show_parsed(event.parse()?);
        Ok(())
    }

    fn show_parsed(&self, event: Logged) {
        let is_past = self.mode == Mode::Transcript;
        match event {
            Logged::RequestStarted(started) => {
                self.busy(if started.aside.is_some() { "summarising" } else { "thinking" });
            }
            Logged::UserMessage(UserMessage { content, source: Some(source) }) => {
                self.labelled(&source, &content.text());
            }
            Logged::UserMessage(message) if is_past => {
                self.print(&format!("you> {}\n", message.content.text()));
            }
            Logged::Chunk(Chunk { content, reasoning }) if self.mode == Mode::Chat => {
                // Restarting the spinner resets its delay, so it stays hidden until the text
                // pauses.
                let _ = terminal::status(None);
                self.stream(Flow::Reasoning, &reasoning);
                self.stream(Flow::Content, &content);
                self.streamed.update(|streamed| streamed || !content.is_empty());
                self.busy("writing");
            }
            Logged::Reply(reply) => self.reply(reply),
            Logged::RequestFailed(failure) => {
                self.end_reply();
                self.failure.replace(failure.message);
            }
            Logged::Retry(Retry { note, .. }) => {
                let failure = self.failure.take();
                let failure = failure.lines().next().unwrap_or_default();
                self.notice(&format!("{failure}; {note}"));
                self.busy("waiting");
            }
            Logged::ToolCalled(call) => self.call("tool", call),
            Logged::ToolEnded(ToolEnded { outcome: Outcome { content, is_error, .. }, .. }) => {
                self.labelled(if is_error { "error" } else { "result" }, &content.text());
            }
            Logged::Prune(_) => self.notice("removed tool results from what the model sees"),
            Logged::Summary(Summary { count, usage, .. }) => {
                self.count(usage);
                self.notice(&format!("summarised {count} messages"));
            }
            Logged::TurnEnded(TurnEnded { reason, error, .. }) if is_past => {
                if reason != EndReason::Completed {
                    self.labelled(
                        &reason.to_string(),
                        error.as_deref().unwrap_or("the turn ended early"),
                    );
                }
                self.report_usage();
            }
            _ => {}
        }
    }

    /// Shows an event from a subagent. Only tool calls and request failures are shown, but token
    /// usage is counted too.
    pub fn show_subagent(&self, event: &LogEvent) -> Result<()> {
        match event.parse()? {
            _ if self.mode == Mode::Json => {}
            Logged::ToolCalled(call) => self.call("subagent", call),
            Logged::Reply(Reply { usage, .. }) | Logged::Summary(Summary { usage, .. }) => {
                self.count(usage)
            }
            failure @ (Logged::RequestFailed(_) | Logged::Retry(_)) => self.show_parsed(failure),
            _ => {}
        }
        Ok(())
    }

    pub fn end(&self, end: &TurnEnd) {
        self.rest();
        match end {
            TurnEnd::Completed(answer) if self.mode == Mode::Answer => {
                write(
                    Channel::Stdout,
                    Style::Plain,
                    &format!("{}\n", answer.trim_end_matches('\n')),
                );
            }
            TurnEnd::Completed(_) => {}
            TurnEnd::MaxSteps => {
                error("the turn reached its step limit. Raise it with --max-steps or `maxSteps`")
            }
            TurnEnd::Cancelled => note("the turn was cancelled"),
            TurnEnd::Rejected(why) => error(&format!("the turn was stopped: {why}")),
            TurnEnd::Failed(why) => error(why),
        }
        self.report_usage();
    }

    /// Ends the line and takes the spinner away.
    pub fn rest(&self) {
        self.end_reply();
        let _ = terminal::status(None);
    }

    pub fn print(&self, text: &str) {
        write(self.channel(), Style::Plain, text);
    }

    pub fn report_usage(&self) {
        self.usage.take().describe().inspect(|line| self.notice(line));
    }

    fn channel(&self) -> Channel {
        if matches!(self.mode, Mode::Chat | Mode::Transcript) {
            Channel::Stdout
        } else {
            Channel::Stderr
        }
    }

    fn busy(&self, label: &str) {
        if self.mode != Mode::Transcript {
            let _ = terminal::status(Some(label));
        }
    }

    fn notice(&self, text: &str) {
        self.stream(Flow::Nothing, "");
        if self.mode == Mode::Transcript { self.labelled("note", text) } else { note(text) }
    }

    fn count(&self, more: Option<Usage>) {
        self.usage.update(|tally| tally.add(more));
    }

    fn reply(&self, Reply { content, usage, interrupted, .. }: Reply) {
        let is_answer =
            self.mode == Mode::Answer && content.tool_calls().next().is_none() && !interrupted;
        let is_shown = self.streamed.get() || (interrupted && self.mode == Mode::Chat);
        if !is_shown && !is_answer {
            self.stream(Flow::Content, &content.text());
        }
        self.end_reply();
        self.usage.update(|tally| tally.add_own(usage));
    }

    fn end_reply(&self) {
        self.stream(Flow::Nothing, "");
        self.streamed.set(false);
    }

    fn call(&self, label: &str, Invocation { name, arguments, .. }: Invocation) {
        let path = || {
            let arguments: Value = serde_json::from_str(&arguments).ok()?;
            Some(arguments.get("file_path")?.to_string())
        };
        let path = WRITERS.contains(&&*name).then(path).flatten();
        self.labelled(label, &format!("{name} {}", path.as_ref().unwrap_or(&arguments)));
        self.busy(&name);
    }

    /// Adds `text` to the current line if that is of the same `flow`, and starts a line otherwise.
    fn stream(&self, flow: Flow, text: &str) {
        let (label, style) = match flow {
            Flow::Nothing => ("", Style::Plain),
            _ if text.is_empty() => return,
            Flow::Reasoning => ("thinking> ", Style::Dim),
            Flow::Content => ("assistant> ", Style::Plain),
        };
        let before = self.flow.replace(flow);
        let start = match before {
            _ if before == flow => String::new(),
            Flow::Nothing => label.into(),
            _ => format!("\n{label}"),
        };
        write(self.channel(), style, &(start + text));
    }

    fn labelled(&self, label: &str, text: &str) {
        let text = text.trim_end();
        let lines = text::start(text, PREVIEW_BYTES).split_inclusive('\n');
        let shown: String = lines.take(PREVIEW_LINES).collect();
        let rest = match text.len() - shown.len() {
            0 => String::new(),
            more => format!(" … ({more} more bytes)"),
        };
        // Indent continuation lines, so that a tool's output cannot imitate a prompt.
        let line = format!("[{label}] {}{rest}", shown.trim_end()).replace('\n', "\n  ");
        write(self.channel(), Style::Dim, &(line + "\n"));
    }
}

//! What the user sees of a conversation.

use std::cell::Cell;

use cordis_sdk::{
    Result,
    harness::{Chunk, Invocation, LogEvent, Outcome, Reply, TurnEnd},
    terminal::{self, Channel, Style},
};

/// How much of a tool's arguments or result is shown. The log has all of it.
const PREVIEW_LINES: usize = 10;
const PREVIEW_BYTES: usize = 1000;

/// What goes to standard output.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// The whole conversation, as it streams in.
    Chat,
    /// The answer alone.
    Answer,
    /// The log's events.
    Json,
}

/// What the cursor is in the middle of.
#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Nothing,
    Reasoning,
    Content,
}

pub struct View {
    mode: Mode,
    flow: Cell<Flow>,
}

impl View {
    pub fn new(mode: Mode) -> Self {
        Self { mode, flow: Cell::new(Flow::Nothing) }
    }

    pub fn show(&self, event: &LogEvent) -> Result<()> {
        match (self.mode, event.kind.as_str()) {
            (Mode::Json, _) => {
                write(Channel::Stdout, Style::Plain, &(serde_json::to_string(event)? + "\n"))
            }
            (Mode::Chat, "assistant/chunk") => {
                let Chunk { content, reasoning } = event.data()?;
                self.stream(Flow::Reasoning, &reasoning);
                self.stream(Flow::Content, &content);
            }
            (_, "assistant/message") => {
                let Reply { content, tool_calls, .. } = event.data()?;
                let is_answer = self.mode == Mode::Answer && tool_calls.is_empty();
                if self.flow.get() != Flow::Content && !is_answer {
                    self.stream(Flow::Content, &content);
                }
                self.stream(Flow::Nothing, "");
            }
            (_, "tool/call") => {
                let Invocation { name, arguments, .. } = event.data()?;
                self.aside("tool", &format!("{name} {arguments}"));
            }
            (_, "tool/result") => {
                let Outcome { content, is_error, .. } = event.data()?;
                self.aside(if is_error { "error" } else { "result" }, &content);
            }
            _ => {}
        }
        Ok(())
    }

    pub fn end(&self, end: &TurnEnd) {
        self.stream(Flow::Nothing, "");
        match end {
            TurnEnd::Completed(answer) if self.mode == Mode::Answer => {
                write(
                    Channel::Stdout,
                    Style::Plain,
                    &format!("{}\n", answer.trim_end_matches('\n')),
                );
            }
            TurnEnd::Completed(_) => {}
            TurnEnd::MaxSteps => self
                .error("the turn reached its step limit. Raise it with --max-steps or `maxSteps`"),
            TurnEnd::Cancelled => self.note("the turn was cancelled"),
            TurnEnd::Failed(error) => self.error(error),
        }
    }

    pub fn print(&self, text: &str) {
        write(self.channel(), Style::Plain, text);
    }

    pub fn note(&self, text: &str) {
        write(Channel::Stderr, Style::Dim, &format!("{text}\n"));
    }

    pub fn error(&self, text: &str) {
        write(Channel::Stderr, Style::Alert, &format!("error: {}\n", text.replace('\n', "\n  ")));
    }

    fn channel(&self) -> Channel {
        if self.mode == Mode::Chat { Channel::Stdout } else { Channel::Stderr }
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

    fn aside(&self, label: &str, text: &str) {
        let text = text.trim_end();
        let start = &text[..text.floor_char_boundary(PREVIEW_BYTES)];
        let shown: String = start.split_inclusive('\n').take(PREVIEW_LINES).collect();
        let rest = if shown.len() < text.len() {
            format!(" … ({} more bytes)", text.len() - shown.len())
        } else {
            String::new()
        };
        // Indented, so that a tool's output cannot pass for a prompt.
        write(
            self.channel(),
            Style::Dim,
            &format!("[{label}] {}{rest}\n", shown.trim_end().replace('\n', "\n  ")),
        );
    }
}

/// If the terminal is gone, the host is already shutting down.
fn write(channel: Channel, style: Style, text: &str) {
    if !text.is_empty() {
        let _ = terminal::write(channel, style, text);
    }
}

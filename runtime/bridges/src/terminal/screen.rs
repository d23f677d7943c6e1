//! The footer (`foot` in the code): one line below the output that shows a spinner and what the
//! user is typing. It is erased before each write and redrawn afterwards, so it never enters the
//! scrollback.

use std::{
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use rustix::termios::tcgetwinsize;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Work that takes less than this gets no spinner.
const DELAY: Duration = Duration::from_millis(300);
/// How long each frame of the spinner is shown.
pub(super) const FRAME: Duration = Duration::from_millis(100);
const FRAMES: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

/// Moves down and up again in the same column, which scrolls if the cursor is on the last row.
const MAKE_ROOM: &str = "\x0b\x1b[A";
const SAVE_CURSOR: &str = "\x1b7";
const RETURN_AND_ERASE: &str = "\x1b8\x1b[J";

#[derive(Default)]
pub(super) struct Screen {
    /// Whether standard error is a terminal that can move its cursor.
    capable: bool,
    /// The column at which the last row of output ends.
    column: usize,
    drawn: bool,
    label: Option<(String, Instant)>,
    /// A prompt and what has been typed at it so far, already escaped.
    pub draft: String,
    /// Whether the line editor is using the bottom line, in which case the footer is not drawn.
    pub editing: bool,
}

impl Screen {
    pub fn new() -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self { capable: io::stderr().is_terminal() && !is_dumb, ..Self::default() }
    }

    pub fn is_spinning(&self) -> bool {
        self.capable && self.label.is_some()
    }

    pub fn is_mid_line(&self) -> bool {
        self.column > 0
    }

    /// `label` must already be escaped.
    pub fn set_label(&mut self, label: Option<String>) {
        if label.as_ref() != self.label.as_ref().map(|(shown, _)| shown) {
            self.label = label.map(|label| (label, Instant::now()));
        }
    }

    /// Updates `column` to where the cursor will be after `text` is written.
    pub fn advance(&mut self, text: &str) {
        let width = width();
        for c in text.chars() {
            self.column = match (c, c.width().unwrap_or(0)) {
                ('\n', _) => 0,
                ('\t', _) => (self.column / 8 * 8 + 8).min(width),
                (_, cells) if self.column + cells > width => cells,
                (_, cells) => self.column + cells,
            };
        }
    }

    pub fn erase(&mut self) {
        if std::mem::take(&mut self.drawn) {
            control(RETURN_AND_ERASE);
        }
    }

    pub fn draw(&mut self) {
        if !self.capable || self.editing {
            return;
        }
        let width = width();
        let foot = self.foot(width - 1);
        // Draw no footer after a full row. The terminal is then waiting to wrap at the next
        // character, and moving the cursor would clear that state.
        if foot.is_empty() || self.column >= width {
            return self.erase();
        }
        let erase = if std::mem::replace(&mut self.drawn, true) { RETURN_AND_ERASE } else { "" };
        let (room, below) = if self.is_mid_line() { (MAKE_ROOM, "\r\n") } else { ("", "") };
        control(&format!("{erase}{room}{SAVE_CURSOR}{below}{foot}"));
    }

    /// Builds a footer of at most `room` columns. The end of the draft has priority, and the start
    /// of the spinner's label fills the space that is left.
    fn foot(&self, room: usize) -> String {
        let one_line = |text: &str| text.replace('\n', "↵").replace('\t', " ");
        let draft: Vec<char> = fit(one_line(&self.draft).chars().rev(), room).collect();
        let draft: String = draft.into_iter().rev().collect();
        let spinner = self.label.as_ref().and_then(|(label, since)| {
            let frame = since.elapsed().checked_sub(DELAY)?.as_millis() / FRAME.as_millis();
            let (mark, seconds) =
                (FRAMES[frame as usize % FRAMES.len()], since.elapsed().as_secs());
            Some(format!("{mark} {} {seconds}s  ", one_line(label)))
        });
        let room = room.saturating_sub(draft.width());
        fit(spinner.unwrap_or_default().chars(), room).chain(draft.chars()).collect()
    }
}

fn fit(text: impl Iterator<Item = char>, room: usize) -> impl Iterator<Item = char> {
    text.scan(room, |room, c| {
        *room = room.checked_sub(c.width().unwrap_or(0))?;
        Some(c)
    })
}

/// The terminal's width in columns. A terminal with no size reports 0, which is taken as 80.
fn width() -> usize {
    let columns = tcgetwinsize(io::stderr()).map_or(0, |size| size.ws_col);
    if columns == 0 { 80 } else { columns.into() }
}

/// Writes to standard error and ignores failure. If the terminal has closed, the next write of real
/// output reports that.
pub(super) fn control(sequence: &str) {
    let _ = io::stderr().write_all(sequence.as_bytes());
}

//! The foot of the screen: one line under the output, for a spinner and for what is being typed.
//! It is erased before each write and drawn again afterwards, so it never enters the scrollback.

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
    /// Where the output ends on its last row.
    column: usize,
    drawn: bool,
    label: Option<(String, Instant)>,
    /// A prompt and what has been typed at it so far, already escaped.
    pub draft: String,
    /// Whether the line editor has the foot of the screen.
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

    /// Follows the cursor through `text`, which is about to be written.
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
        // On a full row the cursor is waiting to wrap, and would forget that if it moved.
        if foot.is_empty() || self.column >= width {
            return self.erase();
        }
        let erase = if std::mem::replace(&mut self.drawn, true) { RETURN_AND_ERASE } else { "" };
        let (room, below) = if self.is_mid_line() { (MAKE_ROOM, "\r\n") } else { ("", "") };
        control(&format!("{erase}{room}{SAVE_CURSOR}{below}{foot}"));
    }

    /// The end of the draft comes first for the room, and then the start of the label.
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

/// A terminal that was given no size reports 0.
fn width() -> usize {
    let columns = tcgetwinsize(io::stderr()).map_or(0, |size| size.ws_col);
    if columns == 0 { 80 } else { columns.into() }
}

/// If the terminal has gone, the next real write reports it.
pub(super) fn control(sequence: &str) {
    let _ = io::stderr().write_all(sequence.as_bytes());
}

//! Finds private keys in PEM form, also where a tool has numbered their lines or shown only some.
//!
//! Only the body is a secret. A marker with no body next to it, as in code that parses keys, is
//! left alone, and so is all that follows the body.

use std::ops::Range;

const LABEL: &str = "PRIVATE KEY";
const DASHES: &str = "-----";
/// The shortest run of base64 that is taken for a line of a key, unless it is the last line.
const MIN_LINE: usize = 16;
/// A key has no more lines than this, and no longer gap between two of them.
const MAX_LINES: usize = 1000;
const MAX_GAP: usize = 300;

/// A `-----BEGIN … PRIVATE KEY-----` or its `END`.
struct Marker {
    range: Range<usize>,
    begins: bool,
}

pub fn find(text: &str) -> Vec<Range<usize>> {
    let markers: Vec<Marker> =
        text.match_indices(LABEL).filter_map(|(at, _)| marker(text, at)).collect();
    let mut found = Vec::new();
    for (at, Marker { range, begins }) in markers.iter().enumerate() {
        let (before, after) = (at.checked_sub(1).map(|at| &markers[at]), markers.get(at + 1));
        if *begins {
            let end = after.map_or(text.len(), |after| after.range.start);
            found.extend(body_after(
                text,
                range.end..end,
                after.is_some_and(|after| !after.begins),
            ));
        } else if found.last().is_none_or(|last: &Range<usize>| last.end < range.start) {
            found.extend(body_before(
                text,
                before.map_or(0, |before| before.range.end)..range.start,
            ));
        }
    }
    found
}

fn marker(text: &str, label: usize) -> Option<Marker> {
    let rest = &text[label + LABEL.len()..];
    let closing = rest.strip_prefix(" BLOCK").unwrap_or(rest).strip_prefix(DASHES)?;
    let from = text.ceil_char_boundary(label.saturating_sub(30));
    let start = from + text[from..label].rfind(DASHES)?;
    let kind = &text[start + DASHES.len()..label];
    let range = start..text.len() - closing.len();
    let begins = kind.starts_with("BEGIN ");
    (begins || kind.starts_with("END ")).then_some(Marker { range, begins })
}

/// The range of each line in `within`. A line ends at a line break, or at `\n` as JSON writes one.
fn lines(text: &str, within: Range<usize>) -> impl DoubleEndedIterator<Item = Range<usize>> {
    // Two markers can share their dashes, and then nothing lies between them.
    let part = &text[within.start.min(within.end)..within.end];
    let pieces = part.split('\n').flat_map(|line| line.split("\\n").collect::<Vec<_>>());
    pieces.map(move |piece| {
        let start = piece.as_ptr().addr() - text.as_ptr().addr();
        start..start + piece.len()
    })
}

/// The base64 in a line, without the line number, quotes or indentation around it.
fn base64(text: &str, line: Range<usize>) -> Option<Range<usize>> {
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    let runs = text[line].split(|c| !is_base64(c)).filter(|run| run.len() >= MIN_LINE);
    let mut runs = runs.filter(|run| crate::token::is_random(run) || run.contains("AAAA"));
    let offset = |run: &str| run.as_ptr().addr() - text.as_ptr().addr();
    let first = runs.next()?;
    let last = runs.next_back().unwrap_or(first);
    Some(offset(first)..offset(last) + last.len())
}

/// The body that follows a `BEGIN`. If it reaches the `END`, it is all that lies between the two.
fn body_after(text: &str, within: Range<usize>, has_end: bool) -> Option<Range<usize>> {
    let (mut end, mut gap) = (None, 0);
    for line in lines(text, within.clone()).take(MAX_LINES) {
        match base64(text, line.clone()) {
            Some(run) if run.start - end.unwrap_or(within.start) <= MAX_GAP => {
                (end, gap) = (Some(run.end), 0);
            }
            // Headers such as `DEK-Info`, and a blank line, may come before the body.
            _ if gap < if end.is_none() { 5 } else { 3 } && line.len() <= MAX_GAP => gap += 1,
            _ => return end.map(|end| within.start..end),
        }
    }
    end.map(|end| {
        within.start..if has_end && within.end - end <= MAX_GAP { within.end } else { end }
    })
}

/// The body that comes before an `END` whose `BEGIN` was not shown.
fn body_before(text: &str, within: Range<usize>) -> Option<Range<usize>> {
    let mut start = None;
    for (distance, line) in lines(text, within.clone()).rev().take(MAX_LINES).enumerate() {
        match base64(text, line) {
            Some(run) => start = Some(run.start),
            // What comes before the marker in its own line, and a short last line.
            None if start.is_none() && distance < 2 => {}
            None => break,
        }
    }
    start.map(|start| start..within.end)
}

//! A file as the model sees it, with `\n` for every line end and no byte-order mark, and the way
//! back to how it is stored.

use std::{collections::VecDeque, mem, ops::Range};

use cordis_sdk::text;
use diffy::{DiffOptions, Hunk, Line};

pub const BOM: &str = "\u{feff}";

pub struct Document {
    pub stored: String,
    pub plain: String,
    /// Where `plain` has a `\n` that is stored as `\r\n`.
    crlf: Vec<usize>,
}

impl Document {
    pub fn new(stored: String) -> Self {
        let body = stored.strip_prefix(BOM).unwrap_or(&stored);
        let crlf =
            body.match_indices("\r\n").zip(0..).map(|((at, _), before)| at - before).collect();
        Self { plain: text::plain(&stored), crlf, stored }
    }

    /// What is stored once each of the `ranges` of `plain`, in order, is replaced by `new`. All else
    /// stays byte for byte, and so does the end of each line that `new` only repeats. So a file with
    /// mixed line ends keeps them.
    pub fn replace(&self, ranges: &[Range<usize>], new: &str) -> String {
        let (mut result, mut done) = (String::with_capacity(self.stored.len()), 0);
        for range in ranges {
            result += &self.stored[done..self.in_stored(range.start)];
            let mut ends = self.line_ends(range.clone(), new).into_iter();
            for line in new.split_inclusive('\n') {
                match line.strip_suffix('\n').filter(|_| ends.next() == Some(true)) {
                    Some(text) => result.extend([text, "\r\n"]),
                    None => result += line,
                }
            }
            done = self.in_stored(range.end);
        }
        result + &self.stored[done..]
    }

    /// For each line of `new`, which replaces `range`, whether it ends in `\r\n`. A line that stays
    /// keeps its end, a changed line takes that of the line it replaces, and an added one its neighbour's.
    fn line_ends(&self, range: Range<usize>, new: &str) -> Vec<bool> {
        let (old, count) = (&self.plain[range.clone()], new.split_inclusive('\n').count());
        if !new.contains('\n') {
            return Vec::new();
        }
        let starts = old
            .split_inclusive('\n')
            .scan(range.start, |at, line| Some(mem::replace(at, *at + line.len())));
        let old_ends: Vec<bool> = starts.map(|start| self.is_crlf(start)).collect();
        if old_ends.iter().all(|end| *end == old_ends[0]) {
            return vec![self.is_crlf(range.start); count];
        }
        let end_of = |line: usize| old_ends[line.min(old_ends.len() - 1)];
        // With a line break after both, a last line is the same line whether or not it has one.
        let whole = |text: &str| format!("{}\n", text.strip_suffix('\n').unwrap_or(text));
        let (old, new) = (whole(old), whole(new));
        let patch =
            DiffOptions::new().set_context_len(old_ends.len() + count).create_patch(&old, &new);
        let (mut ends, mut next, mut replaced) = (Vec::new(), 0, VecDeque::new());
        for line in patch.hunks().iter().flat_map(Hunk::lines) {
            match line {
                Line::Insert(_) => {
                    ends.push(replaced.pop_front().unwrap_or(end_of(next.max(1) - 1)))
                }
                Line::Delete(_) => replaced.push_back(end_of(next)),
                Line::Context(_) => {
                    ends.push(end_of(next));
                    replaced.clear();
                }
            }
            next += usize::from(!matches!(line, Line::Insert(_)));
        }
        if patch.hunks().is_empty() { old_ends } else { ends }
    }

    fn in_stored(&self, at: usize) -> usize {
        let mark = if self.stored.starts_with(BOM) { BOM.len() } else { 0 };
        mark + at + self.crlf.partition_point(|&end| end < at)
    }

    /// How the line at `at` ends, or else the one before it.
    fn is_crlf(&self, at: usize) -> bool {
        let end =
            self.plain[at..].find('\n').map(|end| at + end).or_else(|| self.plain.rfind('\n'));
        end.is_some_and(|end| self.crlf.binary_search(&end).is_ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is stored once every `old` has become `new`.
    fn edit(stored: &str, old: &str, new: &str) -> String {
        let document = Document::new(stored.into());
        let ranges: Vec<_> =
            document.plain.match_indices(old).map(|(at, _)| at..at + old.len()).collect();
        document.replace(&ranges, new)
    }

    #[test]
    fn an_edit_keeps_the_byte_order_mark_and_uses_the_files_line_ends() {
        assert_eq!(edit("\u{feff}a\r\nb\r\na", "a", "x\ny"), "\u{feff}x\r\ny\r\nb\r\nx\r\ny");
        assert_eq!(edit("a\nb\n", "a", "x\ny"), "x\ny\nb\n");
    }

    #[test]
    fn a_line_that_an_edit_only_quotes_keeps_its_own_end() {
        assert_eq!(edit("a\r\nb\nc\r\n", "a\nb\nc\n", "a\nB\nc\nd\n"), "a\r\nB\nc\r\nd\r\n");
        assert_eq!(edit("a\r\nb\nc\r\n", "a\nb\nc\n", "b\nc\n"), "b\nc\r\n");
    }

    #[test]
    fn replacing_any_range_with_itself_changes_nothing() {
        let document = Document::new("\u{feff}a\r\n\nb\r\n\r\nc\nd".into());
        for start in 0..document.plain.len() {
            for end in start + 1..=document.plain.len() {
                let same = &document.plain[start..end];
                let stored = document.replace(std::slice::from_ref(&(start..end)), same);
                assert_eq!(stored, document.stored, "{same:?}");
            }
        }
    }
}

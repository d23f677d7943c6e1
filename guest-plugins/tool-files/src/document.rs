//! A file as the model sees it, with `\n` for every line end and no byte-order mark, and the way
//! back to how it is stored.

use std::ops::Range;

use cordis_sdk::text;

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
    /// stays byte for byte, so a file with mixed line ends keeps them.
    pub fn replace(&self, ranges: &[Range<usize>], new: &str) -> String {
        let (mut result, mut done) = (String::with_capacity(self.stored.len()), 0);
        let windows = new.replace('\n', "\r\n");
        for range in ranges {
            let is_crlf = new.contains('\n') && self.is_crlf(range.start);
            result.extend([
                &self.stored[done..self.in_stored(range.start)],
                if is_crlf { &windows } else { new },
            ]);
            done = self.in_stored(range.end);
        }
        result + &self.stored[done..]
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

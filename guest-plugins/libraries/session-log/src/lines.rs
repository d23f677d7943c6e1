//! Splits the bytes of a log into lines.

use serde::de::IgnoredAny;

/// The placeholder for a line that is not UTF-8. It does not parse as an event, so a reader reports
/// the log as damaged. Returning an error instead would suggest a temporary failure to read.
pub const NOT_TEXT: &str = "\u{fffd}";

/// Whether a last line with no line break was written to its end.
pub fn is_whole(line: &[u8]) -> bool {
    str::from_utf8(line).is_ok_and(|line| serde_json::from_str::<IgnoredAny>(line).is_ok())
}

/// The whole lines at the start of `bytes`, and how many bytes they take. `at_end` says that the log
/// has no more, in which case a last line needs no line break.
pub fn split(bytes: &[u8], at_end: bool) -> (Vec<String>, usize) {
    let is_line = |line: &&[u8]| line.ends_with(b"\n") || (at_end && is_whole(line));
    let lines = bytes.split_inclusive(|&byte| byte == b'\n').take_while(is_line);
    let mut length = 0;
    let text = |line: &[u8]| {
        length += line.len();
        str::from_utf8(line.trim_ascii()).unwrap_or(NOT_TEXT).to_owned()
    };
    (lines.map(text).collect(), length)
}

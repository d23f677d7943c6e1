//! Small things to do to a text. A cut never splits a character.

/// The first `bytes` of `text` at most.
pub fn start(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The start and the end of a text that is longer than `bytes`, which they come to at most. The end
/// is kept because that is where errors and totals are.
pub fn ends(text: &str, bytes: usize) -> Option<(&str, &str)> {
    let tail = || &text[text.ceil_char_boundary(text.len() - bytes / 4)..];
    (text.len() > bytes).then(|| (start(text, bytes - bytes / 4), tail()))
}

/// A file's text with no byte-order mark, and with `\n` for each line end.
pub fn plain(text: &str) -> String {
    text.strip_prefix('\u{feff}').unwrap_or(text).replace("\r\n", "\n")
}

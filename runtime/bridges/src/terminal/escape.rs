//! Makes any text safe to show. Escapes are written as in JSON, so a line of JSON keeps its value.

use std::{borrow::Cow, fmt::Write};

/// Escapes what could move the cursor, restyle the screen or reorder the text.
pub(super) fn escape(text: &str) -> Cow<'_, str> {
    escape_where(text, is_control)
}

/// Like `escape`, but also escapes invisible characters. Use it for text that the user is asked to
/// approve.
pub fn escape_invisible(text: &str) -> Cow<'_, str> {
    escape_where(text, |c| {
        is_control(c)
            || matches!(c,
                '\u{a0}' | '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
                | '\u{180b}'..='\u{180f}' | '\u{2000}'..='\u{200f}' | '\u{2028}'..='\u{202f}'
                | '\u{205f}'..='\u{206f}' | '\u{2800}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}'
                | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}' | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
    })
}

fn is_control(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t'))
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape_where(text: &str, hidden: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&hidden) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if hidden(c) {
            for unit in c.encode_utf16(&mut [0; 2]) {
                let _ = write!(shown, "\\u{unit:04x}");
            }
        } else {
            shown.push(c);
        }
    }
    shown.into()
}

#[test]
fn control_characters_are_shown_and_text_is_left_alone() {
    assert_eq!(escape("a\x1b[2J\rb\r\n\u{9b}\u{202e}"), "a\\u001b[2J\\u000db\n\\u009b\\u202e");
    assert_eq!(escape("naïve\t👩\u{200d}💻\n"), "naïve\t👩\u{200d}💻\n");
    assert_eq!(escape_invisible("rm\u{200b}\u{e0041}"), "rm\\u200b\\udb40\\udc41");
}

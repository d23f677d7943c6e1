//! Server-sent events, of which only the `data` matters here.

use std::mem;

use serde::de::IgnoredAny;

/// An event that is longer than [`MAX_BODY`](crate::MAX_BODY).
#[derive(Debug, PartialEq)]
pub struct TooLong;

#[derive(Default)]
pub struct EventStream {
    line: Vec<u8>,
    data: String,
    after_carriage_return: bool,
}

impl EventStream {
    /// Returns the data of each event that `bytes` completes. The input may be split at any byte.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<String>, TooLong> {
        let mut events = Vec::new();
        for &byte in bytes {
            match (byte, mem::replace(&mut self.after_carriage_return, byte == b'\r')) {
                (b'\n', true) => {}
                (b'\n' | b'\r', _) => events.extend(self.end_line()),
                _ => self.line.push(byte),
            }
        }
        if self.line.len() + self.data.len() > crate::MAX_BODY { Err(TooLong) } else { Ok(events) }
    }

    /// Ends the stream. Returns the last event if it is complete except for its closing blank line.
    pub fn finish(&mut self) -> Vec<String> {
        let is_whole = |data: &String| {
            data.trim() == "[DONE]" || serde_json::from_str::<IgnoredAny>(data).is_ok()
        };
        self.push(b"\n\n").into_iter().flatten().filter(is_whole).collect()
    }

    fn end_line(&mut self) -> Option<String> {
        let line = mem::take(&mut self.line);
        if let Some(data) =
            String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').strip_prefix("data:")
        {
            self.data += data;
            self.data.push('\n');
        }
        line.is_empty().then(|| mem::take(&mut self.data)).filter(|data| !data.trim().is_empty())
    }
}

//! Caches each conversation's encoded request, so that only new messages need encoding. A history
//! can be megabytes long, and each step sends all of it again.

use std::{cell::RefCell, collections::VecDeque};

use cordis_sdk::{
    Result,
    harness::{self, Header, Message},
};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{Config, Encoder};

/// How many bytes of requests are cached, not counting the most recent request.
const CAPACITY: usize = 16 << 20;
/// How many conversations are cached. The limit ensures that closed ones are soon evicted.
const CONVERSATIONS: usize = 128;

/// The last request of each conversation, the least recent first.
pub struct Memo<E>(RefCell<VecDeque<Encoded<E>>>);

struct Encoded<E> {
    conversation: Option<String>,
    /// The request, up to the end of its last message.
    text: String,
    model: String,
    encoder: E,
}

impl<E: Encoder> Memo<E> {
    pub fn new() -> Self {
        Self(RefCell::default())
    }

    /// Returns the model's name and the body.
    pub fn encode(&self, config: &Config, mut request: String) -> Result<(String, Vec<u8>)> {
        let (conversation, mut known) = (harness::conversation(), self.0.borrow_mut());
        let last = known
            .iter()
            .position(|last| last.conversation == conversation)
            .and_then(|at| known.remove(at));
        let extended = last
            .and_then(|last| Some((added(&last.text, &request)?, last.model, last.encoder, true)));
        let (messages, model, mut encoder, is_extensible) =
            extended.map_or_else(|| afresh(config, &request), Ok)?;
        messages.iter().try_for_each(|message| encoder.push(message))?;
        let body = encoder.body();
        if is_extensible {
            let mut bytes: usize = known.iter().map(|other| other.text.len()).sum();
            while bytes > CAPACITY || known.len() >= CONVERSATIONS {
                bytes -= known.pop_front().map_or(bytes, |oldest| oldest.text.len());
            }
            request.truncate(request.len() - "]}".len());
            known.push_back(Encoded { conversation, text: request, model: model.clone(), encoder });
        }
        Ok((model, body))
    }
}

/// Parses a whole request and creates a new encoder. The returned flag says whether `messages` is
/// the request's last field, as it is when `sessions` writes it. Only such a request can be
/// extended.
fn afresh<E: Encoder>(config: &Config, request: &str) -> Result<(Vec<Message>, String, E, bool)> {
    #[derive(Deserialize)]
    struct Request<'a> {
        header: Header,
        #[serde(borrow)]
        messages: &'a RawValue,
    }
    let Request { header, messages } = serde_json::from_str(request)?;
    let end = messages.get().as_bytes().as_ptr_range().end;
    let is_last = end.wrapping_add("}".len()) == request.as_bytes().as_ptr_range().end;
    let (messages, encoder) = (serde_json::from_str(messages.get())?, E::new(config, &header)?);
    Ok((messages, header.model, encoder, is_last))
}

/// Returns the messages that `request` adds to `earlier`, or None if it does not start with
/// `earlier`.
fn added(earlier: &str, request: &str) -> Option<Vec<Message>> {
    let (start, rest) = request.split_at_checked(earlier.len())?;
    // Compare 16 bytes at a time, because `str` comparison goes byte by byte in WebAssembly.
    let ((ours, our_end), (theirs, their_end)) =
        (earlier.as_bytes().as_chunks(), start.as_bytes().as_chunks());
    let is_same = our_end == their_end
        && ours.iter().zip(theirs).all(|(a, b)| u128::from_ne_bytes(*a) == u128::from_ne_bytes(*b));
    let rest = rest.strip_suffix('}').filter(|_| is_same)?;
    serde_json::from_str(&format!("[{}", rest.strip_prefix(',').unwrap_or(rest))).ok()
}

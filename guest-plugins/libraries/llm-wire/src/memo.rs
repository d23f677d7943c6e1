//! Keeps each conversation's last request in the provider's own format, so that a step needs to
//! pass and encode only its new messages.

use std::{cell::RefCell, collections::VecDeque};

use cordis_sdk::{
    Result,
    harness::{Header, Request},
};
use serde_json::value::RawValue;

use crate::{Config, Encoder};

/// How many bytes of requests are kept, not counting the most recent request.
const CAPACITY: usize = 16 << 20;
/// How many conversations are kept. The limit ensures that closed ones are soon evicted.
const CONVERSATIONS: usize = 128;

/// The last request of each conversation, the least recent first.
pub struct Memo<E>(RefCell<VecDeque<Kept<E>>>);

struct Kept<E> {
    conversation: Option<String>,
    revision: String,
    bytes: usize,
    model: String,
    encoder: E,
}

/// A request that is ready to be sent.
pub struct Encoded {
    pub model: String,
    pub body: Vec<u8>,
    /// Whether a later request may name this one as its base.
    pub is_kept: bool,
}

impl<E: Encoder> Memo<E> {
    pub fn new() -> Self {
        Self(RefCell::default())
    }

    /// Encodes a [`Request`] that was made in `conversation`. Returns None if it has a base which
    /// is not kept.
    pub fn encode(
        &self,
        config: &Config,
        conversation: Option<String>,
        request: &str,
    ) -> Result<Option<Encoded>> {
        let Request::<&RawValue> { header, messages, revision, base } =
            serde_json::from_str(request)?;
        let (model, mut encoder) = match base {
            Some(base) => match self.take(|kept| kept.revision == base) {
                Some(Kept { model, encoder, .. }) => (model, encoder),
                None => return Ok(None),
            },
            None => {
                let header: Header = serde_json::from_str(header.get())?;
                (header.model.clone(), E::new(config, &header)?)
            }
        };
        messages.iter().try_for_each(|message| encoder.push(message))?;
        let (body, is_kept) = (encoder.body()?, revision.is_some());
        if let Some(revision) = revision {
            self.keep(Kept {
                conversation,
                revision,
                bytes: body.len(),
                model: model.clone(),
                encoder,
            });
        }
        Ok(Some(Encoded { model, body, is_kept }))
    }

    fn take(&self, is_meant: impl Fn(&Kept<E>) -> bool) -> Option<Kept<E>> {
        let mut all = self.0.borrow_mut();
        let at = all.iter().position(is_meant)?;
        all.remove(at)
    }

    fn keep(&self, new: Kept<E>) {
        self.take(|old| old.conversation == new.conversation);
        let mut all = self.0.borrow_mut();
        let mut bytes: usize = all.iter().map(|other| other.bytes).sum();
        while bytes > CAPACITY || all.len() >= CONVERSATIONS {
            bytes -= all.pop_front().map_or(bytes, |oldest| oldest.bytes);
        }
        all.push_back(new);
    }
}

#[cfg(test)]
mod tests;

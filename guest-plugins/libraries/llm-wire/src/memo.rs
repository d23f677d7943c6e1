//! Keeps each conversation's last request in the provider's own format, so that a step needs to
//! pass and encode only its new messages.

use std::{cell::RefCell, collections::VecDeque};

use cordis_sdk::{
    Result,
    harness::{Header, Message, Request},
};
use serde_json::value::RawValue;

use crate::{Config, Encoder, Images, schema};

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
    follows_results: bool,
    image_count: usize,
    encoder: E,
}

/// A request that is ready to be sent.
pub struct Encoded {
    pub model: String,
    /// See [`Encoder::origin`].
    pub origin: String,
    pub body: Vec<u8>,
    /// Whether the model has had tool results since it or the user last spoke.
    pub follows_results: bool,
    /// Whether a later request may name this one as its base.
    pub is_kept: bool,
}

impl<E: Encoder> Memo<E> {
    pub fn new() -> Self {
        Self(RefCell::default())
    }

    /// Encodes a [`Request`] that was made in `conversation`. Returns None if it has a base which
    /// is not kept, or which must now lose some of its images.
    pub fn encode(
        &self,
        config: &Config,
        conversation: Option<String>,
        Request { header, messages, revision, base }: Request<&RawValue>,
        images: &Images,
    ) -> Result<Option<Encoded>> {
        let (model, mut follows_results, earlier_images, mut encoder) = match base {
            Some(base) => match self.take(|kept| kept.revision == base) {
                Some(Kept { model, follows_results, image_count, encoder, .. })
                    if images.fit_after(image_count) =>
                {
                    (model, follows_results, image_count, encoder)
                }
                _ => return Ok(None),
            },
            None => {
                let mut header: Header = serde_json::from_str(header.get())?;
                header.tools = schema::fit(header.tools, E::vendor(config, &header.model))?;
                (header.model.clone(), false, 0, E::new(config, &header)?)
            }
        };
        for message in &messages {
            encoder.push(message, images)?;
            follows_results = match message {
                Message::Tool(_) => true,
                Message::User(message) => follows_results && message.source.is_some(),
                Message::Assistant(_) => false,
            };
        }
        let (body, origin, is_kept) = (encoder.body()?, encoder.origin(), revision.is_some());
        if let Some(revision) = revision {
            let (bytes, model) = (body.len(), model.clone());
            let image_count = earlier_images + images.count;
            self.keep(Kept {
                conversation,
                revision,
                bytes,
                model,
                follows_results,
                image_count,
                encoder,
            });
        }
        Ok(Some(Encoded { model, origin, body, follows_results, is_kept }))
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

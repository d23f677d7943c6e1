//! The text and the images of a message, ready to be put into a request.

use std::{cell::Cell, collections::BTreeMap};

use base64::{Engine, prelude::BASE64_STANDARD};
use cordis_sdk::{
    Error, Result,
    harness::{Block, Content, Image, Message, images},
    lifecycle::{self, Binding},
    log,
};

use crate::IMAGES;

const HOW_TO_SEND: &str =
    "If it does, set `images: true` in its config, or run `runtime setup` with --images";

/// The images of a request that can be sent, in base64, by their SHA-256.
#[derive(Default)]
pub struct Images {
    loaded: BTreeMap<String, String>,
    are_taken: bool,
    limit: Option<usize>,
    /// How many images the messages have, or 0 if the model takes none.
    pub(crate) count: usize,
    /// How many of the next images `parts` must leave out to stay within the limit.
    to_skip: Cell<usize>,
}

/// How many of the oldest of `count` images are left out. The number grows by half of the limit at
/// a time, because each change to earlier messages empties the provider's cache.
fn surplus(count: usize, limit: Option<usize>) -> usize {
    limit.map_or(0, |limit| count.saturating_sub(limit).next_multiple_of((limit / 2).max(1)))
}

pub enum Part<'a> {
    Text(String),
    Image { media_type: &'a str, base64: &'a str },
}

impl Part<'_> {
    /// The text, or the `data:` URL of an image.
    pub fn into_string(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Image { media_type, base64 } => format!("data:{media_type};base64,{base64}"),
        }
    }
}

impl Images {
    /// Reads the images of `messages` from their store, if the model takes images. The provider
    /// takes at most `limit` in one request.
    pub(crate) async fn load(
        messages: &[Message],
        are_taken: bool,
        limit: Option<usize>,
    ) -> Result<Self> {
        let contents = messages.iter().filter_map(|message| match message {
            Message::User(message) => Some(&message.content),
            Message::Assistant(_) => None,
            Message::Tool(outcome) => Some(&outcome.content),
        });
        let mut all: Vec<&Image> = contents.flat_map(Content::images).collect();
        if !are_taken && !all.is_empty() {
            log!(
                Warn,
                "images are left out, as the model is not known to take them. {HOW_TO_SEND}"
            );
            all.clear();
        }
        let (mut loaded, surplus) = (BTreeMap::new(), surplus(all.len(), limit));
        for image in all[surplus..].iter().filter(|_| lifecycle::provider(IMAGES) == Binding::Up) {
            match images::get(image.sha256.clone()).await {
                Ok(bytes) => {
                    drop(loaded.insert(image.sha256.clone(), BASE64_STANDARD.encode(bytes)))
                }
                // A deleted image must not end its conversation for good.
                Err(Error::Failed(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Self { loaded, are_taken, limit, count: all.len(), to_skip: surplus.into() })
    }

    /// Whether these images can be added to a request that has `earlier` ones, with no change to it.
    pub(crate) fn fit_after(&self, earlier: usize) -> bool {
        surplus(earlier + self.count, self.limit) == surplus(earlier, self.limit)
    }

    /// The parts of `content` in order, with adjacent texts joined. A remark takes the place of an
    /// image that cannot be sent, so that the model knows what it has missed. Call this once for each
    /// message, from the oldest to the newest.
    pub fn parts<'a>(&'a self, content: &'a Content) -> Vec<Part<'a>> {
        let mut parts = Vec::new();
        for block in &content.0 {
            let text = match block {
                Block::Text { text } => text.clone(),
                Block::Image(image) if self.to_skip.get() > 0 => {
                    self.to_skip.update(|left| left - 1);
                    remark(image, "this model takes only the most recent images")
                }
                Block::Image(image) => match self.loaded.get(&image.sha256) {
                    Some(base64) => {
                        parts.push(Part::Image { media_type: &image.media_type, base64 });
                        continue;
                    }
                    None if self.are_taken => remark(image, "it is no longer stored"),
                    None => remark(image, "this model is not set up to take images"),
                },
                Block::Reasoning { .. } | Block::ToolCall(_) => continue,
            };
            match parts.last_mut() {
                Some(Part::Text(so_far)) => *so_far += &text,
                _ => parts.push(Part::Text(text)),
            }
        }
        parts
    }
}

fn remark(Image { width, height, .. }: &Image, why: &str) -> String {
    format!("\n[An image of {width}x{height} pixels was left out, because {why}.]\n")
}

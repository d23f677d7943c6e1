//! The content of a message, which is an ordered list of blocks.
//!
//! Most readers want only a message's text. So in JSON a message always has plain fields, such as
//! `content` with all of its text. It has `blocks` as well only if the plain fields leave something
//! out, such as an image or the order of the parts. If a plugin changes the plain fields and not
//! `blocks`, the plain fields count.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

/// One part of a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Block {
    /// Text for the user or the model to read.
    Text {
        /// The text.
        text: String,
    },
    /// An image, by reference.
    Image(Image),
    /// What a model thought before it went on.
    Reasoning {
        /// As much of it as the provider shows.
        text: String,
        /// What the provider has signed, and wants back with this block.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        signed: Option<Opaque>,
    },
    /// A tool that the model asks for.
    ToolCall(Invocation),
}

/// A reference to an image. The bytes are never part of a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Image {
    /// The SHA-256 of the bytes, in hexadecimal.
    pub sha256: String,
    /// Such as `image/png`.
    pub media_type: String,
    /// In pixels.
    #[serde(default)]
    pub width: u32,
    /// In pixels.
    #[serde(default)]
    pub height: u32,
}

impl Image {
    /// How many bytes of text take as much of a model's window as this image. Providers charge
    /// about a token for 750 pixels, and a token is about three bytes.
    pub fn text_bytes(&self) -> usize {
        (u64::from(self.width) * u64::from(self.height) / 250) as usize
    }
}

/// Data that means something to one model alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Opaque {
    /// The protocol and the model that it came from. No other is sent it.
    pub from: String,
    /// Its shape depends on the provider's API.
    pub data: Value,
}

/// A call that the model asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Invocation {
    /// Ties the call to its result.
    pub id: String,
    /// The tool.
    pub name: String,
    /// The arguments as the model's own text, which may not be JSON.
    pub arguments: String,
    /// What the provider has signed, and wants back with this call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signed: Option<Opaque>,
}

/// The blocks of one message, in order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Content(pub Vec<Block>);

impl Content {
    /// The content of a reply that has its reasoning first, then its text and then its calls. Empty
    /// parts are left out.
    pub fn of_reply(
        reasoning: String,
        signed: Option<Opaque>,
        text: String,
        calls: Vec<Invocation>,
    ) -> Self {
        let has_reasoning = !reasoning.is_empty() || signed.is_some();
        let reasoning = has_reasoning.then_some(Block::Reasoning { text: reasoning, signed });
        let calls = calls.into_iter().map(Block::ToolCall);
        Self(reasoning.into_iter().chain(Self::from(text).0).chain(calls).collect())
    }

    /// The text of all text blocks.
    pub fn text(&self) -> String {
        let texts = self.0.iter().filter_map(|block| match block {
            Block::Text { text } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// The text of all reasoning blocks.
    pub fn reasoning(&self) -> String {
        self.reasoning_blocks().map(|(text, _)| text).collect()
    }

    /// What providers have signed, in order.
    pub fn signed(&self) -> impl Iterator<Item = &Opaque> {
        self.reasoning_blocks().filter_map(|(_, signed)| signed)
    }

    /// The tools that are asked for, in order.
    pub fn tool_calls(&self) -> impl Iterator<Item = &Invocation> {
        self.0.iter().filter_map(|block| match block {
            Block::ToolCall(call) => Some(call),
            _ => None,
        })
    }

    /// The images, in order.
    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.0.iter().filter_map(|block| match block {
            Block::Image(image) => Some(image),
            _ => None,
        })
    }

    /// Adds `images` at the end.
    #[must_use]
    pub fn with_images(mut self, images: impl IntoIterator<Item = Image>) -> Self {
        self.0.extend(images.into_iter().map(Block::Image));
        self
    }

    /// The sum of [`Image::text_bytes`] over all images.
    pub fn image_bytes(&self) -> usize {
        self.images().map(Image::text_bytes).fold(0, usize::saturating_add)
    }

    /// Replaces the text of each text block with what `change` makes of it.
    pub fn map_text(&mut self, change: impl Fn(&str) -> String) {
        for block in &mut self.0 {
            if let Block::Text { text } = block {
                *text = change(text);
            }
        }
    }

    fn reasoning_blocks(&self) -> impl Iterator<Item = (&str, Option<&Opaque>)> {
        self.0.iter().filter_map(|block| match block {
            Block::Reasoning { text, signed } => Some((text.as_str(), signed.as_ref())),
            _ => None,
        })
    }

    /// All that was signed, as one value. Lists from one model are joined.
    fn joined_signatures(&self) -> Option<Opaque> {
        self.signed().cloned().reduce(|mut all, next| {
            if let (Value::Array(items), Value::Array(more)) = (&mut all.data, next.data)
                && all.from == next.from
            {
                items.extend(more);
            }
            all
        })
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self(if text.is_empty() { Vec::new() } else { vec![Block::Text { text }] })
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

/// The JSON fields for the content of a user's message or a tool's result.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub(crate) struct TextFields {
    /// All of the text. A plugin that makes a message may give `blocks` in its place.
    #[cfg_attr(feature = "schema", schemars(with = "String", default))]
    content: Option<String>,
    /// The parts in order, if there is more to them than `content` says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    blocks: Option<Vec<Block>>,
}

impl TextFields {
    pub fn write<S: Serializer>(content: &Content, serializer: S) -> Result<S::Ok, S::Error> {
        let is_plain = matches!(content.0[..], [] | [Block::Text { .. }]);
        let blocks = (!is_plain).then(|| content.0.clone());
        Self { content: Some(content.text()), blocks }.serialize(serializer)
    }

    pub fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Content, D::Error> {
        let Self { content, blocks } = Self::deserialize(deserializer)?;
        match (content, blocks.map(Content)) {
            (None, None) => Err(de::Error::missing_field("content")),
            (Some(text), None) => Ok(text.into()),
            (Some(text), Some(blocks)) if text != blocks.text() => {
                Ok(Content::from(text).with_images(blocks.images().cloned()))
            }
            (_, Some(blocks)) => Ok(blocks),
        }
    }
}

/// The JSON fields for the content of a model's reply.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ReplyFields {
    /// All of the text for the user. A plugin that makes a message may give `blocks` in its place.
    content: String,
    /// What the model thought first, where it shows that.
    #[serde(skip_serializing_if = "String::is_empty")]
    reasoning: String,
    /// The tools that it asks for, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Invocation>,
    /// What the provider wants back with this message, such as signed reasoning.
    #[serde(skip_serializing_if = "Option::is_none")]
    opaque: Option<Opaque>,
    /// The parts in order, if they are not simply the reasoning, the text and then the calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    blocks: Option<Vec<Block>>,
}

impl ReplyFields {
    fn plain(content: &Content) -> Self {
        Self {
            content: content.text(),
            reasoning: content.reasoning(),
            tool_calls: content.tool_calls().cloned().collect(),
            opaque: content.joined_signatures(),
            blocks: None,
        }
    }

    fn into_content(self) -> Content {
        Content::of_reply(self.reasoning, self.opaque, self.content, self.tool_calls)
    }

    pub fn write<S: Serializer>(content: &Content, serializer: S) -> Result<S::Ok, S::Error> {
        let plain = Self::plain(content);
        let blocks = (plain.clone().into_content() != *content).then(|| content.0.clone());
        Self { blocks, ..plain }.serialize(serializer)
    }

    pub fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Content, D::Error> {
        let mut plain = Self::deserialize(deserializer)?;
        Ok(match plain.blocks.take().map(Content) {
            None => plain.into_content(),
            Some(blocks) if plain == Self::default() || plain == Self::plain(&blocks) => blocks,
            Some(blocks) => plain.into_content().with_images(blocks.images().cloned()),
        })
    }
}

#[cfg(test)]
mod tests;

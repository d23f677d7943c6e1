//! Gets a file from the `files` service. What that refuses as not UTF-8 may still be an image, or
//! text in a legacy encoding.

use cordis_sdk::{
    Error, Result, fail,
    harness::{FilePage, FileRange, file_bytes, files},
    lifecycle::{self, Binding},
};
use legacy_text::{Encoding, Refusal};

use crate::{FILE_BYTES, MAX_FILE_BYTES};

pub enum Loaded {
    Missing,
    /// The lines that were asked for, and the file's encoding unless that is UTF-8.
    Text(FilePage, Option<&'static Encoding>),
    /// The bytes, and the name of their format.
    Image(Vec<u8>, &'static str),
}

pub async fn load(path: &str, range: FileRange) -> Result<Loaded> {
    let refused = match files::read(path.into(), range).await {
        Ok(page) => return Ok(page.map_or(Loaded::Missing, |page| Loaded::Text(page, None))),
        Err(error @ Error::Failed(_)) if lifecycle::provider(FILE_BYTES) == Binding::Up => error,
        Err(error) => return Err(error),
    };
    // Take the stamp before the bytes, so that a change between the two makes the stamp stale.
    let no_lines = FileRange { skip: 0, lines: 0, bytes: 0 };
    let Ok(Some(page)) = files::read(path.into(), no_lines).await else { return Err(refused) };
    let Ok(bytes) = file_bytes::read(path.into()).await else { return Err(refused) };
    if let Some(format) = image_format(&bytes) {
        return Ok(Loaded::Image(bytes, format));
    }
    if bytes.len() > MAX_FILE_BYTES as usize {
        return Err(refused);
    }
    match legacy_text::decode(&bytes) {
        Ok((text, encoding)) => {
            let (text, more) = lines(&text, range);
            Ok(Loaded::Text(FilePage { text, more, ..page }, Some(encoding)))
        }
        Err(Refusal::Binary) => fail!("{path} is a binary file of {} bytes, not text", bytes.len()),
        Err(Refusal::Utf8) => Err(refused),
        Err(Refusal::Lossy(encoding)) => fail!(
            "{path} seems to be {0}, but has bytes that could not be written back unchanged. Read it with a command, such as `iconv -c -f {0} -t utf-8`",
            encoding.name()
        ),
    }
}

fn image_format(bytes: &[u8]) -> Option<&'static str> {
    let has = |at: usize, mark: &[u8]| bytes.get(at..).is_some_and(|rest| rest.starts_with(mark));
    match () {
        () if has(0, b"\x89PNG\r\n\x1a\n") => Some("PNG"),
        () if has(0, b"\xff\xd8\xff") => Some("JPEG"),
        () if has(0, b"GIF87a") || has(0, b"GIF89a") => Some("GIF"),
        () if has(0, b"RIFF") && has(8, b"WEBP") => Some("WebP"),
        () => None,
    }
}

/// The lines of `text` that are in `range`, and whether more follow.
fn lines(text: &str, range: FileRange) -> (String, bool) {
    let mut page = String::new();
    let skip = usize::try_from(range.skip).unwrap_or(usize::MAX);
    for (line, count) in text.split_inclusive('\n').skip(skip).zip(0..) {
        if count == range.lines || (count > 0 && page.len() + line.len() > range.bytes as usize) {
            return (page, true);
        }
        page += line;
    }
    (page, false)
}

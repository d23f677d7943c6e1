//! Undoes a response's `content-encoding`. The host asks for none, but some servers compress anyway.

use std::io::{self, Read};

use cordis_sdk::{Result, fail};
use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use ruzstd::decoding::StreamingDecoder;

/// The most codings that one response may have.
const MAX_CODINGS: usize = 4;
/// The most memory that a Zstandard frame may ask for.
const MAX_WINDOW: u64 = 128 << 20;

/// Returns the content, and whether it is whole. At most `limit` bytes are ever decompressed.
pub fn decompress(mut bytes: Vec<u8>, codings: &str, limit: usize) -> Result<(Vec<u8>, bool)> {
    let (codings, mut is_whole) = (codings.to_lowercase(), bytes.len() <= limit);
    let codings: Vec<&str> = codings.rsplit(',').map(str::trim).collect();
    if codings.len() > MAX_CODINGS {
        fail!("it is compressed more than {MAX_CODINGS} times");
    }
    for coding in codings {
        let mut content = Vec::new();
        let mut fill = |reader: &mut dyn Read| {
            let room = (limit + 1).saturating_sub(content.len());
            reader.take(room as u64).read_to_end(&mut content).map(|read| read < room)
        };
        let ended = match coding {
            _ if bytes.is_empty() => break,
            "gzip" | "x-gzip" => fill(&mut MultiGzDecoder::new(&bytes[..])),
            "deflate" if has_zlib_header(&bytes) => fill(&mut ZlibDecoder::new(&bytes[..])),
            // Some servers leave out the header that the standard asks for.
            "deflate" => fill(&mut DeflateDecoder::new(&bytes[..])),
            "br" => fill(&mut brotli_decompressor::Decompressor::new(&bytes[..], 4096)),
            "zstd" => zstd_frames(&bytes, fill),
            // This is `identity`, or a mistake such as `utf-8`. Browsers also pass over those.
            _ => continue,
        };
        match ended {
            Err(error) if content.is_empty() => fail!("it is not valid {coding}: {error}"),
            ended => is_whole &= ended.unwrap_or(false),
        }
        bytes = content;
    }
    bytes.truncate(limit);
    Ok((bytes, is_whole))
}

fn has_zlib_header(bytes: &[u8]) -> bool {
    matches!(*bytes, [first, second, ..] if first & 0x0f == 8 && u16::from_be_bytes([first, second]).is_multiple_of(31))
}

/// Gives each frame to `fill`, for as long as that reads a frame to its end.
fn zstd_frames(
    mut bytes: &[u8],
    mut fill: impl FnMut(&mut dyn Read) -> io::Result<bool>,
) -> io::Result<bool> {
    while !bytes.is_empty() {
        let frame = StreamingDecoder::new_with_max_window_size(&mut bytes, MAX_WINDOW);
        if !fill(&mut frame.map_err(io::Error::other)?)? {
            return Ok(false);
        }
    }
    Ok(true)
}

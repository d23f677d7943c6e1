//! What the decoders do not tell: which bytes of a file are its picture, and whether all are there.

/// The chunks that say how a still PNG looks.
const OF_PICTURE: [&[u8]; 9] =
    [b"IHDR", b"PLTE", b"tRNS", b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"IDAT", b"IEND"];

/// Returns `png` without its metadata, its later frames and whatever follows its end. Returns None
/// if it has no end.
pub fn bare_png(png: &[u8]) -> Option<Vec<u8>> {
    let (signature, mut rest) = png.split_at_checked(8)?;
    let mut bare = signature.to_vec();
    loop {
        // A chunk is its length, its type, its data and a checksum.
        let length = u32::from_be_bytes(*rest.first_chunk()?) as usize;
        let (chunk, after) = rest.split_at_checked(length.checked_add(12)?)?;
        if OF_PICTURE.contains(&&chunk[4..8]) {
            bare.extend(chunk);
        }
        if &chunk[4..8] == b"IEND" {
            return Some(bare);
        }
        rest = after;
    }
}

/// Whether `jpeg` has its end marker. The decoder would fill what is missing with grey.
pub fn is_whole_jpeg(jpeg: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    // The segments before the picture are skipped, as a thumbnail in one has an end of its own.
    let mut rest = jpeg.get(2..).unwrap_or_default();
    while let [0xff, marker, high, low, ..] = *rest
        && ![START_OF_SCAN, 0xff].contains(&marker)
    {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    rest.windows(2).any(|pair| pair == [0xff, 0xd9])
}

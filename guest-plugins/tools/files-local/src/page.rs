//! Reads a range of lines from a text file without loading the whole file into memory.

use cordis_sdk::{
    Error, Result, context, fail,
    fs::{self, Mode},
    harness::FileRange,
};

/// The first read is small, as it usually covers a page. Later reads use the larger `BLOCK`, to get
/// far into a file quickly.
const FIRST_BLOCK: u32 = 64 << 10;
const BLOCK: u32 = 4 << 20;
const MAX_LINE: usize = 16 << 20;

/// Returns the lines, and whether there are more.
pub async fn read(path: &str, size: u64, range: FileRange) -> Result<(String, bool)> {
    let file = fs::open(path.into(), Mode::Read).await?;
    let (mut offset, mut skip, mut lines) = (0, range.skip, 0);
    // `page` holds the bytes collected so far, and `whole` is the length of its complete lines.
    let (mut page, mut whole) = (Vec::new(), 0);
    let more = 'reading: loop {
        let block = if offset < size {
            file.read(offset, if offset == 0 { FIRST_BLOCK } else { BLOCK }).await?
        } else {
            Vec::new()
        };
        // A caller that asks for no lines wants only the stamp, which any file has.
        if offset == 0 && range.lines > 0 {
            require_text(path, size, &block)?;
        }
        if context::is_cancelled() {
            return Err(Error::Cancelled);
        }
        offset += block.len() as u64;
        for piece in block.split_inclusive(|&byte| byte == b'\n') {
            let ends_line = piece.ends_with(b"\n");
            if skip > 0 {
                skip -= u64::from(ends_line);
            } else if lines == range.lines
                || (lines > 0 && page.len() + piece.len() > range.bytes as usize)
            {
                page.truncate(whole);
                break 'reading true;
            } else {
                page.extend_from_slice(piece);
                if ends_line {
                    (lines, whole) = (lines + 1, page.len());
                }
            }
        }
        if page.len() - whole > MAX_LINE {
            fail!("{path} has a line of over {} MiB. Search it with `grep`", MAX_LINE >> 20);
        }
        if block.is_empty() {
            break false;
        }
    };
    let text = String::from_utf8(page).map_err(|error| {
        let good = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = range.skip + 1 + good.iter().filter(|&&byte| byte == b'\n').count() as u64;
        Error::Failed(match legacy_text::guess(error.as_bytes()) {
            found if found == legacy_text::UTF_8 => format!("{path} is mostly UTF-8, but has invalid bytes from line {line}. Read it with a command, such as `iconv -c -f utf-8 -t utf-8`"),
            found => format!("{path} is not UTF-8, from line {line}, and seems to be {0}. Convert it first, as with `iconv -f {0} -t utf-8`", found.name()),
        })
    })?;
    Ok((text, more))
}

fn require_text(path: &str, size: u64, start: &[u8]) -> Result<()> {
    match start {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            fail!(
                "{path} is UTF-16, not UTF-8. Convert it first, as with `iconv -f utf-16 -t utf-8`"
            )
        }
        _ if start.contains(&0) => fail!("{path} is a binary file of {size} bytes, not text"),
        _ => Ok(()),
    }
}

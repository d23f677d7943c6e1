//! Text that is not UTF-8: which encoding it has, and the way to UTF-8 and back.

mod declaration;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
pub use encoding_rs::{Encoding, UTF_8};
use encoding_rs::{UTF_16BE, UTF_16LE, WINDOWS_1252};

/// How many bytes the guess looks at, from the first line that is not ASCII.
const SAMPLE: usize = 256 << 10;
/// With fewer bytes than this that are not ASCII, there is too little to tell Latin alphabets apart.
const ENOUGH: usize = 8;

/// The encoding that `bytes` most likely have. It is UTF-8 also if only a few bytes are invalid.
pub fn guess(bytes: &[u8]) -> &'static Encoding {
    if let Some((encoding, _)) = Encoding::for_bom(bytes) {
        return encoding;
    }
    let (mut valid, mut invalid) = (0, 0);
    for chunk in bytes.utf8_chunks() {
        valid += chunk.valid().chars().filter(|character| !character.is_ascii()).count();
        invalid += usize::from(!chunk.invalid().is_empty());
    }
    if valid >= invalid {
        return UTF_8;
    }
    let ascii = &bytes[..Encoding::ascii_valid_up_to(bytes)];
    let rest = &bytes[ascii.iter().rposition(|&byte| byte == b'\n').unwrap_or(0)..];
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&rest[..rest.len().min(SAMPLE)], rest.len() <= SAMPLE);
    let found = detector.guess(None, Utf8Detection::Deny);
    // For a few scattered bytes, such as a `£`, the most common encoding is the better guess.
    let is_scattered = || !rest.windows(2).any(|pair| !pair[0].is_ascii() && !pair[1].is_ascii());
    if invalid < ENOUGH && found.is_single_byte() && is_scattered() { WINDOWS_1252 } else { found }
}

/// Why a file cannot be taken as text in a legacy encoding.
#[derive(Debug, PartialEq)]
pub enum Refusal {
    Binary,
    /// It is UTF-8, perhaps with some invalid bytes.
    Utf8,
    /// It seems to have this encoding, but writing its text back would change some bytes.
    Lossy(&'static Encoding),
}

/// Decodes a file, provided that [`encode`] gives back the same bytes. A byte-order mark is kept.
/// The encoding that the file declares goes before a guess.
pub fn decode(bytes: &[u8]) -> Result<(String, &'static Encoding), Refusal> {
    // Text has no control characters, other than white space, a backspace, an escape or the end
    // mark of DOS.
    let is_control = |byte: &u8| matches!(byte, 0..=7 | 14..=25 | 28..=31);
    if Encoding::for_bom(bytes).is_none() && bytes.iter().any(is_control) {
        return Err(Refusal::Binary);
    }
    if Encoding::for_bom(bytes).is_none()
        && str::from_utf8(bytes).is_err()
        && let Some(Ok(decoded)) = declaration::find(bytes).map(|found| decode_as(bytes, found))
    {
        return Ok(decoded);
    }
    match guess(bytes) {
        encoding if encoding == UTF_8 => Err(Refusal::Utf8),
        encoding => decode_as(bytes, encoding),
    }
}

fn decode_as(
    bytes: &[u8],
    encoding: &'static Encoding,
) -> Result<(String, &'static Encoding), Refusal> {
    match encoding.decode_without_bom_handling_and_without_replacement(bytes) {
        // UTF-32 starts with the mark of UTF-16, and then looks like this.
        Some(text) if text.contains('\0') => Err(Refusal::Binary),
        Some(text) if encode(&text, encoding).is_ok_and(|again| again == bytes) => {
            Ok((text.into(), encoding))
        }
        _ => Err(Refusal::Lossy(encoding)),
    }
}

/// The bytes of `text`, or an error that completes the sentence "The file ...".
pub fn encode(text: &str, encoding: &'static Encoding) -> Result<Vec<u8>, String> {
    if encoding == UTF_16LE || encoding == UTF_16BE {
        let bytes = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        return Ok(text.encode_utf16().flat_map(bytes).collect());
    }
    // An encoder writes a substitute for some characters, so decode its output to check it.
    let exact = |text: &str| {
        let (bytes, ..) = encoding.encode(text);
        (encoding.decode_without_bom_handling(&bytes).0 == text).then(|| bytes.into_owned())
    };
    exact(text).ok_or_else(|| {
        let lacking = text.matches(|c: char| !c.is_ascii()).find(|one| exact(one).is_none());
        format!(
            "is in {}, which has no `{}`. Write it another way, or convert the file to UTF-8 with `iconv` first",
            encoding.name(),
            lacking.unwrap_or_default()
        )
    })
}

#[cfg(test)]
mod tests {
    use encoding_rs::{EUC_KR, GBK, SHIFT_JIS, WINDOWS_1251};

    use super::*;

    #[test]
    fn common_encodings_are_recognised() {
        for (text, encoding) in [
            ("Le café coûte 3 €, déjà payé.\n", WINDOWS_1252),
            ("price £5\n", WINDOWS_1252),
            ("20°C ±1 µs\n", WINDOWS_1252),
            ("// Проверка входных данных\n", WINDOWS_1251),
            ("// 設定ファイルを読み込みます\n", SHIFT_JIS),
            ("// 读取配置文件并检查参数\n", GBK),
            ("// 설정 파일을 읽습니다\n", EUC_KR),
            ("\u{feff}a 😀\r\n", UTF_16LE),
            ("\u{feff}a 😀\r\n", UTF_16BE),
        ] {
            assert_eq!(decode(&encode(text, encoding).unwrap()), Ok((text.into(), encoding)));
        }
    }

    #[test]
    fn what_could_not_be_written_back_is_refused() {
        assert_eq!(decode(b"\xff\xfea\0b"), Err(Refusal::Lossy(UTF_16LE)));
        assert_eq!(decode(b"\xff\xfe\0\0a\0\0\0"), Err(Refusal::Binary));
        assert_eq!(decode(b"\x01\x02\xe9"), Err(Refusal::Binary));
        assert_eq!(decode(b"d\xc3\xa9j\xc3\xa0 \xff"), Err(Refusal::Utf8));
    }

    #[test]
    fn a_character_is_never_replaced_by_another() {
        assert!(encode("é → e", WINDOWS_1252).unwrap_err().contains("has no `→`"));
        // The encoder would write a backslash for this.
        assert!(encode("¥", SHIFT_JIS).unwrap_err().contains("has no `¥`"));
    }
}

//! Decodes a response's body to text.

use legacy_text::Encoding;

/// How far into a document its own declaration of a charset is looked for.
const HEAD: usize = 4096;

/// Uses the first of these that there is: a byte-order mark, the charset in `content_type`, the
/// one that an HTML or XML document declares, and a guess. Returns None if the body is not text.
pub fn decode(bytes: &[u8], content_type: &str, is_html: bool) -> Option<String> {
    let encoding = labelled(content_type, "charset")
        .or_else(|| declared(bytes, is_html))
        .unwrap_or_else(|| legacy_text::guess(bytes));
    // `decode` lets a byte-order mark override the encoding.
    let (text, ..) = encoding.decode(bytes);
    (!text.contains('\0')).then(|| text.into())
}

fn declared(bytes: &[u8], is_html: bool) -> Option<&'static Encoding> {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(HEAD)]).to_lowercase();
    let label = |tag: &str, key| labelled(tag.split('>').next()?, key);
    let in_meta =
        head.split("<meta").skip(1).filter(|_| is_html).find_map(|tag| label(tag, "charset"));
    let found = in_meta.or_else(|| label(head.strip_prefix("<?xml")?, "encoding"));
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    found.map(Encoding::output_encoding)
}

/// The encoding that follows `key=` in `text`, which is in lower case.
fn labelled(text: &str, key: &str) -> Option<&'static Encoding> {
    let value = text.split_once(key)?.1.trim_start().strip_prefix('=')?;
    let label =
        value.trim_start_matches([' ', '"', '\'']).split([' ', '"', '\'', ';', '/']).next()?;
    Encoding::for_label_no_replacement(label.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_goes_before_the_header_and_the_header_before_the_document() {
        let page = b"<meta name=x><META charset='koi8-r'>\xc4\xc1";
        let end = |bytes, kind, is_html| {
            decode(bytes, kind, is_html).unwrap().rsplit('>').next().unwrap().to_owned()
        };
        assert_eq!(end(page, "text/html", true), "да");
        assert_eq!(end(page, "text/html; charset=\"iso-8859-1\"", true), "ÄÁ");
        assert_eq!(end(b"\xff\xfe\xe9\0", "text/plain; charset=utf-8", false), "é");
        assert_eq!(end(b"<?xml version='1.0' encoding='KOI8-R'?>\xc4\xc1", "", false), "да");
        assert_eq!(end("<meta charset=utf-16>é".as_bytes(), "", true), "é");
        assert_eq!(end("<meta charset=koi8-r>é".as_bytes(), "text/plain", false), "é");
    }
}

//! Finds the encoding that a file declares in its own text.

use encoding_rs::{Encoding, UTF_8};

/// How far into a file a declaration is looked for. In a gettext file, it follows the credits.
const HEAD: usize = 16 << 10;

/// The legacy encoding in an XML declaration, a `coding` comment in the first two lines, a CSS
/// `@charset`, a gettext header or an HTML `<meta>` tag.
pub fn find(bytes: &[u8]) -> Option<&'static Encoding> {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(HEAD)]).to_ascii_lowercase();
    let in_tag = |tag: &str, key| value(tag.split('>').next()?, key);
    let is_comment = |line: &&str| {
        line.contains("-*-") || line.contains("vim:") || line.trim_start().starts_with('#')
    };
    let mut headers = head.lines().filter(|line| line.starts_with("\"content-type:"));
    let found = head
        .strip_prefix("<?xml")
        .and_then(|tag| in_tag(tag, "encoding"))
        .or_else(|| head.lines().take(2).filter(is_comment).find_map(|line| value(line, "coding")))
        .or_else(|| named(head.strip_prefix("@charset")?))
        .or_else(|| value(headers.next()?, "charset"))
        .or_else(|| head.split("<meta").skip(1).find_map(|tag| in_tag(tag, "charset")));
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    found.filter(|encoding| encoding.output_encoding() != UTF_8)
}

/// The encoding that follows `key=` or `key:` in `text`.
fn value(text: &str, key: &str) -> Option<&'static Encoding> {
    text.split(key).skip(1).find_map(|rest| named(rest.trim_start().strip_prefix(['=', ':'])?))
}

/// The encoding whose name starts `text`, as the web, Python or Emacs spells it.
fn named(text: &str) -> Option<&'static Encoding> {
    let mut words = text
        .trim_start_matches([' ', '\t', '"', '\''])
        .split(|character: char| !character.is_ascii_alphanumeric() && !"-_".contains(character));
    let name = words.next()?.replace('_', "-");
    let name =
        ["-unix", "-dos", "-mac"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(&name);
    let joined = name.replace('-', "");
    let label = match joined.trim_start_matches("iso") {
        // The file is not ASCII, so this says nothing of its other bytes.
        "ascii" | "usascii" => return None,
        "latin9" => "iso-8859-15",
        "cp932" => "shift_jis",
        "cp936" => "gbk",
        "cp949" => "euc-kr",
        "cp950" => "big5",
        "macroman" => "macintosh",
        _ => name,
    };
    [label, &joined].iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()))
}

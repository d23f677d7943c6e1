//! Which files hold secrets: `.env` files by their name, and private keys by their content.

/// How much of a file's start [`holds_secrets`] needs. A chain of certificates may come before a key.
pub const HEAD_BYTES: usize = 64 << 10;

/// How much of a file's start [`starts_like_key`] needs.
pub const START_BYTES: usize = 64;

/// A `.env` file with one of these words in its name is meant to be shared.
const EXAMPLE_WORDS: [&str; 10] = [
    "example", "examples", "sample", "template", "tmpl", "tpl", "dist", "default", "defaults",
    "schema",
];
const KEY_EXTENSIONS: [&str; 6] = ["pem", "key", "p8", "ppk", "asc", "priv"];
/// What a key is also saved or backed up as.
const PLAIN_EXTENSIONS: [&str; 6] = ["txt", "json", "bak", "backup", "old", "orig"];
/// The first value in the JSON file of a Google Cloud key.
const SERVICE_ACCOUNT: &[u8] = b"\"service_account\"";
/// Files that hold a key in a binary form.
const KEY_STORES: [&str; 3] = ["p12", "pfx", "jks"];
/// What the name of a key with no extension usually has in it.
const KEY_WORDS: [&str; 6] = ["key", "id_", "rsa", "dsa", "ed25519", "identity"];

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether the file at `path` is `.env` or one of its variants, and not an example of one.
pub fn is_env_file(path: &str) -> bool {
    let name = file_name(path).to_ascii_lowercase();
    let name = name.trim_end_matches('~');
    let is_variant =
        |rest: &str| rest.is_empty() || rest.starts_with(['.', '-', '_']) || rest.starts_with("rc");
    let is_env = name.strip_prefix(".env").is_some_and(is_variant)
        || name.ends_with(".env")
        || name.starts_with(".dev.vars")
        || name == ".flaskenv";
    is_env && !name.split(['.', '-', '_']).any(|word| EXAMPLE_WORDS.contains(&word))
}

/// Whether a file of this name is worth opening in a search for the files that hold secrets.
pub fn may_hold_secrets(name: &str) -> bool {
    is_env_file(name)
        || match name.rsplit_once('.') {
            Some((_, extension)) => KEY_EXTENSIONS.contains(&extension),
            None => KEY_WORDS.iter().any(|word| name.contains(word)),
        }
}

/// Whether a file of this name could be a key, although the name does not say so.
pub fn could_be_key(name: &str) -> bool {
    name.rsplit_once('.').is_none_or(|(_, extension)| PLAIN_EXTENSIONS.contains(&extension))
}

/// Whether a file that starts with these [`START_BYTES`] could hold a key, so that more is worth reading.
pub fn starts_like_key(start: &[u8]) -> bool {
    let marks = [&b"-----BEGIN "[..], b"Bag Attributes", b"PuTTY-User-Key", SERVICE_ACCOUNT];
    marks.iter().any(|mark| contains(start, mark))
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

/// Whether the file at `path`, which starts with `head`, holds secrets. Source code that has a key
/// somewhere inside it does not count: that key is masked by its shape.
pub fn holds_secrets(path: &str, head: &[u8]) -> bool {
    let name = file_name(path);
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let head = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start();
    let head = &head[..head.len().min(HEAD_BYTES)];
    let is_pem = KEY_EXTENSIONS.contains(&extension)
        || head.starts_with(b"-----BEGIN ")
        || head.starts_with(b"Bag Attributes")
        || (head.starts_with(b"{")
            && contains(&head[..head.len().min(START_BYTES)], SERVICE_ACCOUNT));
    is_env_file(name)
        || KEY_STORES.contains(&extension)
        || head.starts_with(b"PuTTY-User-Key-File-")
        || (is_pem && !crate::key::find(&String::from_utf8_lossy(head)).is_empty())
}

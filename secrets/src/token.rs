//! Finds the tokens of well-known services. It is one pass over the words of a text, as all text goes
//! through it and a regular expression engine small enough for a guest would be far slower.

use std::ops::Range;

/// How the tokens of well-known services start.
const PREFIXES: [&str; 22] = [
    "sk-",
    "sk_live_",
    "rk_live_",
    "whsec_",
    "ghp_",
    "gho_",
    "ghu_",
    "ghs_",
    "ghr_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "xapp-",
    "AIza",
    "hf_",
    "npm_",
    "pypi-",
    "gsk_",
    "xai-",
    "dop_v1_",
    "shpat_",
];
const AWS_PREFIXES: [&str; 2] = ["AKIA", "ASIA"];
/// The random part of a token is at least this long.
const MIN_RANDOM: usize = 16;

pub fn find(text: &str) -> Vec<Range<usize>> {
    let (bytes, mut found, mut at) = (text.as_bytes(), Vec::new(), 0);
    while let Some(gap) = bytes[at..].iter().position(is_word) {
        let start = at + gap;
        let end = start + bytes[start..].iter().take_while(|byte| is_word(byte)).count();
        // In JSON, a token can follow the `n` of an escaped line break.
        let is_escaped = start > 0 && bytes[start - 1] == b'\\' && b"nrt".contains(&bytes[start]);
        let start = start + usize::from(is_escaped);
        let (word, rest) = (&text[start..end], &text[end..]);
        let secret = match rest.as_bytes().first() {
            _ if is_token(word) && !is_inside_base64(bytes, start) => Some(start..end),
            Some(b':') => password_in_url(rest).map(|range| end + range.start..end + range.end),
            Some(b'.') if word.starts_with("eyJ") => {
                web_token(rest).map(|length| start..end + length)
            }
            _ => None,
        };
        at = secret.as_ref().map_or(end, |secret| secret.end);
        found.extend(secret);
    }
    found
}

fn is_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}

/// Long base64 has every short prefix somewhere in it, after a `+` or a `/`.
fn is_inside_base64(bytes: &[u8], start: usize) -> bool {
    let is_base64 = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
    bytes[start] == b'A' && bytes[..start].iter().rev().take(40).take_while(is_base64).count() == 40
}

fn is_token(word: &str) -> bool {
    if word.len() < 20 {
        return false;
    }
    if AWS_PREFIXES.iter().any(|prefix| word.starts_with(prefix)) {
        let is_upper = word.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
        return word.len() == 20 && is_upper && !is_placeholder(word);
    }
    let Some(rest) = PREFIXES.iter().find_map(|prefix| word.strip_prefix(prefix)) else {
        return false;
    };
    // Some tokens have `-` and `_` anywhere, so a long one need not have a long run without them.
    let has_random_part = rest.split(['-', '_']).any(is_random)
        || (rest.len() >= 20 && changes_of_class(rest) * 2 >= rest.len());
    has_random_part && !is_placeholder(word)
}

/// Whether `run` reads as random characters and not as words: it keeps changing between small
/// letters, capitals and digits.
pub(crate) fn is_random(run: &str) -> bool {
    let has_digit = run.bytes().any(|byte| byte.is_ascii_digit());
    let is_long =
        run.len() >= 32 && has_digit && run.bytes().all(|byte| byte.is_ascii_alphanumeric());
    // camelCase changes about once in three letters.
    let needed = if has_digit { run.len() / 4 } else { run.len() / 3 + 1 };
    run.len() >= MIN_RANDOM && (changes_of_class(run) >= needed || is_long)
}

fn changes_of_class(text: &str) -> usize {
    let class = |byte: &u8| (byte.is_ascii_lowercase(), byte.is_ascii_uppercase());
    let pairs =
        text.as_bytes().windows(2).filter(|pair| pair.iter().all(u8::is_ascii_alphanumeric));
    pairs.filter(|pair| class(&pair[0]) != class(&pair[1])).count()
}

fn is_placeholder(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    ["example", "xxxxxx", "00000000"].iter().any(|mark| word.contains(mark))
}

/// The length of `.payload.signature` after the header of a JSON Web Token.
fn web_token(rest: &str) -> Option<usize> {
    let part = |text: &str| text.bytes().take_while(is_word).count();
    let payload = rest.strip_prefix('.').filter(|payload| payload.starts_with("eyJ"))?;
    let signature = payload[part(payload)..].strip_prefix('.')?;
    (part(signature) >= MIN_RANDOM).then(|| rest.len() - signature.len() + part(signature))
}

/// The password in `://user:password@`, if it is random. A word there is usually an example.
fn password_in_url(rest: &str) -> Option<Range<usize>> {
    let ends = |c: char| c.is_whitespace() || "/\"'".contains(c);
    let authority = rest.strip_prefix("://")?.split(ends).next()?;
    let (user, password) = authority.rsplit_once('@')?.0.split_once(':')?;
    let start = "://".len() + user.len() + 1;
    let is_code = password.contains(['$', '{', '<', '(', '[']);
    (is_random(password) && !is_code && !is_placeholder(password))
        .then_some(start..start + password.len())
}

//! Finds the usual shapes of secrets. It is one pass over the words of a text, as every result
//! goes through it and a regular expression small enough for a guest would be far slower.

use std::ops::Range;

/// How the tokens of well-known services start.
const PREFIXES: [&str; 20] = [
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
    "AKIA",
    "ASIA",
    "AIza",
    "hf_",
    "npm_",
    "pypi-",
];
const MIN_TOKEN: usize = 20;
/// How the names of variables that hold a secret end.
const NAMES: [&str; 8] =
    ["API_KEY", "ACCESS_KEY", "SECRET_KEY", "PRIVATE_KEY", "SECRET", "TOKEN", "PASSWORD", "PASSWD"];
const MIN_VALUE: usize = 8;

pub fn find(text: &str) -> Vec<Range<usize>> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    let (bytes, mut found, mut at) = (text.as_bytes(), Vec::new(), 0);
    while let Some(gap) = bytes[at..].iter().position(is_word) {
        let start = at + gap;
        let end = start + bytes[start..].iter().take_while(|byte| is_word(byte)).count();
        let (word, rest) = (&text[start..end], &text[end..]);
        let after = |range: Range<usize>| end + range.start..end + range.end;
        let secret = match rest.as_bytes().first() {
            _ if is_token(word) => Some(start..end),
            Some(b'=') if NAMES.iter().any(|name| word.ends_with(name)) => {
                assigned(rest).map(after)
            }
            Some(b':') => password_in_url(rest).map(after),
            Some(b'.') if word.starts_with("eyJ") && rest.starts_with(".eyJ") => Some(
                start..end + rest.bytes().take_while(|byte| is_word(byte) || *byte == b'.').count(),
            ),
            Some(b' ') if word.ends_with("-----BEGIN") => private_key(rest).map(after),
            _ => None,
        };
        at = secret.as_ref().map_or(end, |secret| secret.end);
        found.extend(secret);
    }
    found
}

/// A random token has a long run with both letters and digits, which a name in code seldom has.
fn is_token(word: &str) -> bool {
    let is_random = |run: &str| {
        run.len() >= 12
            && (run.contains(|c: char| c.is_ascii_digit())
                || run.contains(char::is_uppercase)
                || run.len() >= 30)
    };
    word.len() >= MIN_TOKEN
        && PREFIXES.iter().any(|prefix| word.starts_with(prefix))
        && word.split(['-', '_']).any(is_random)
}

/// The value after `=`, unless it is short or is code that fetches the secret.
fn assigned(rest: &str) -> Option<Range<usize>> {
    let quote = rest[1..].chars().next().filter(|c| matches!(c, '"' | '\''));
    let start = 1 + usize::from(quote.is_some());
    let ends =
        |c: char| c == '\n' || quote.map_or(c.is_whitespace() || c == '"', |quote| c == quote);
    let value = rest[start..].split(ends).next()?;
    let is_code =
        value.starts_with(['$', '=', '<', '{']) || (quote.is_none() && value.contains(['(', '[']));
    (value.len() >= MIN_VALUE && !is_code).then_some(start..start + value.len())
}

/// The password in `://user:password@`.
fn password_in_url(rest: &str) -> Option<Range<usize>> {
    let authority = rest
        .strip_prefix("://")?
        .split(|c: char| c.is_whitespace() || "/\"'".contains(c))
        .next()?;
    let (user, password) = authority.rsplit_once('@')?.0.split_once(':')?;
    let start = "://".len() + user.len() + 1;
    (!password.starts_with(['$', '{', '<'])).then_some(start..start + password.len())
}

/// What follows ` … PRIVATE KEY-----`, up to its last line or to the end of a text that was cut.
fn private_key(rest: &str) -> Option<Range<usize>> {
    let label = cordis_sdk::text::start(rest, 40).split_once("-----")?.0;
    let start = label.len() + "-----".len();
    let body = Some(&rest[start..]).filter(|_| label.contains("PRIVATE KEY"))?;
    // Code that only names the marker goes on with a quote.
    let is_key = body.starts_with(['\n', '\r']) || body.starts_with("\\n");
    is_key.then(|| start..start + body.find("-----END").unwrap_or(body.len()))
}

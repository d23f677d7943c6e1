//! The values in a file that holds secrets which are worth masking wherever they turn up.
//!
//! `.env` has no standard. Docker, the shell and each library read quotes, escapes and comments in
//! their own way, and skip different lines. So this takes every reading of a value that it can.

use crate::file::is_env_file;

/// A value this long is taken for a secret whatever its name is.
const LONG: usize = 12;
/// One this long is, if its name says so and it is no plain word or number.
const SHORT: usize = 8;
const SECRET_WORDS: [&str; 6] = ["PASS", "PWD", "SECRET", "KEY", "TOKEN", "SALT"];

/// The secrets in `text`, which is the content of the file `name`. They may repeat.
pub fn values(name: &str, text: &str) -> Vec<String> {
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim);
    if !is_env_file(name) {
        let is_body = |line: &&str| line.len() >= LONG && !line.contains([' ', '-']);
        return lines.filter(is_body).map(String::from).collect();
    }
    let (mut found, mut open) = (Vec::new(), None);
    for line in lines {
        // A line in the middle of a quoted value, such as a key's.
        if let Some(quote) = open {
            let part = line.split(quote).next().unwrap_or_default();
            open = open.filter(|_| part.len() == line.len());
            found.extend(Some(part).filter(|part| !part.contains("-----") && is_secret("", part)));
        }
        // A line that was commented out often holds the key for another environment.
        let Some((name, value)) = assignment(line.trim_start_matches(['#', ' '])) else { continue };
        let quote = value.chars().next().filter(|c| "\"'`".contains(*c));
        if quote.is_some_and(|quote| !value[1..].contains(quote)) && !line.starts_with('#') {
            open = quote;
        }
        let name = name.to_ascii_uppercase();
        for reading in readings(value, quote) {
            let parts = reading.split("\\n").filter(|part| !part.contains("-----"));
            found.extend(parts.filter(|part| is_secret(&name, part)));
            found.extend(password_in_url(reading).filter(|password| is_secret("PASS", password)));
        }
    }
    let unescaped =
        |value: &str| value.replace("\\\"", "\"").replace("\\$", "$").replace("\\\\", "\\");
    found.into_iter().flat_map(|value| [value.to_owned(), unescaped(value)]).collect()
}

/// Splits `NAME=value`, `export NAME = value` or `NAME: value`.
fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once(['=', ':'])?;
    let (name, is_yaml) = (name.trim(), !line.contains('='));
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    // A comment such as `Note: see the manual`, or a bare URL.
    let is_prose = value.starts_with("//") || (is_yaml && uncommented(value).trim().contains(' '));
    (is_name && !name.is_empty() && !is_prose).then_some((name, value.trim()))
}

fn uncommented(value: &str) -> &str {
    value.split(" #").next().unwrap_or_default().trim_end()
}

fn readings(value: &str, quote: Option<char>) -> Vec<&str> {
    let Some(quote) = quote else {
        let bare = uncommented(value);
        return vec![bare, bare.split('#').next().unwrap_or_default()];
    };
    let inside = &value[1..];
    let to_first = inside.split(quote).next().unwrap_or_default();
    vec![to_first, inside.rsplit_once(quote).map_or(inside, |(to_last, _)| to_last)]
}

fn password_in_url(value: &str) -> Option<&str> {
    Some(value.split_once("://")?.1.rsplit_once('@')?.0.split_once(':')?.1)
}

/// `name` is in capitals.
fn is_secret(name: &str, value: &str) -> bool {
    let is_reference = value.starts_with("${") || value.starts_with("$(");
    if value.len() < SHORT || is_reference || is_bare_origin(value) {
        return false;
    }
    let names_location = ["PATH", "FILE", "DIR"].iter().any(|end| name.ends_with(end));
    if names_location || !SECRET_WORDS.iter().any(|word| name.contains(word)) {
        let is_path = ["/", "./", "../", "~/", "$"].iter().any(|start| value.starts_with(start));
        return value.len() >= LONG && (!is_path || name.is_empty());
    }
    let is_plain = value.bytes().all(|byte| byte.is_ascii_lowercase())
        || value.bytes().all(|byte| byte.is_ascii_digit());
    value.len() >= LONG || !is_plain
}

/// Whether `value` only says where a server is, as `http://localhost:3000` does.
fn is_bare_origin(value: &str) -> bool {
    let authority = value.split_once("://").map(|(_, rest)| rest.trim_end_matches('/'));
    authority.is_some_and(|authority| !authority.contains(['@', '/', '?', '#', ';']))
}

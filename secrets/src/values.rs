//! The values in a file that holds secrets which are worth masking wherever they turn up.
//!
//! `.env` has no standard. Docker, the shell and each library read quotes, escapes and comments in
//! their own way, and skip different lines. So this takes every reading of a value that it can.

use percent_encoding::percent_decode_str;

use crate::file::is_env_file;

/// A value this long is taken for a secret whatever its name is.
const LONG: usize = 12;
/// One this long is, if its name says so and it is no plain word or number.
const SHORT: usize = 8;
const SECRET_WORDS: [&str; 6] = ["PASS", "PWD", "SECRET", "KEY", "TOKEN", "SALT"];
/// How the names of settings end whose values are also written in code, as `AWS_REGION`'s is.
const SETTING_WORDS: &str = "BACKEND BUCKET DOMAIN DRIVER ENDPOINT ENGINE ENV ENVIRONMENT HOST IMAGE \
    LANG LEVEL LOCALE MODEL MODULE NAME PREFIX REGION TIMEZONE TZ URI URL VERSION ZONE";

/// The secrets in `text`, which is the content of the file `name`, as programs print them. They may repeat.
pub fn values(name: &str, text: &str) -> Vec<String> {
    if text.contains('\0') {
        // PowerShell saves UTF-16, which has a NUL beside each letter, in the file and in what `cat` prints.
        let narrow = values(name, text.replace('\0', "").trim_start_matches('\u{fffd}'));
        let wide = |value: &str| value.chars().map(String::from).collect::<Vec<_>>().join("\0");
        return narrow.into_iter().flat_map(|value| [wide(&value), value]).collect();
    }
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim);
    if !is_env_file(name) {
        let is_body = |line: &&str| line.len() >= LONG && !line.contains([' ', '-', '"']);
        // In JSON, a key's lines are parted by `\n`.
        return lines
            .flat_map(|line| line.split("\\n"))
            .filter(is_body)
            .map(String::from)
            .collect();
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
            found.extend(secret_fields(reading));
        }
    }
    found.into_iter().flat_map(spellings).filter(|value| value.len() >= SHORT).collect()
}

/// `value` as it is written, as a parser reads it, and as a program prints it in quotes.
fn spellings(value: &str) -> [String; 5] {
    let parsed = value.replace("\\\"", "\"").replace("\\$", "$").replace("\\\\", "\\");
    let decoded = percent_decode_str(value).decode_utf8_lossy().into_owned();
    let quoted = value.replace('\\', "\\\\");
    [value.to_owned(), parsed, decoded, quoted.replace('"', "\\\""), quoted]
}

/// The secrets among the fields of a connection string, a query or a JSON object.
fn secret_fields(value: &str) -> impl Iterator<Item = &str> {
    const QUOTES: [char; 4] = [' ', '"', '\'', '\\'];
    value.split([';', '&', '?', ',', '{', '}']).filter_map(|field| {
        let (name, value) = field.split_once(['=', ':'])?;
        let (name, value) =
            (name.trim_matches(QUOTES).to_ascii_uppercase(), value.trim_matches(QUOTES));
        (has_secret_word(&name) && !value.contains("-----") && is_secret(&name, value))
            .then_some(value)
    })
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
    if value.len() < SHORT || is_reference || is_bare_origin(value) || is_setting(name, value) {
        return false;
    }
    let names_location = ["PATH", "FILE", "DIR"].iter().any(|end| name.ends_with(end));
    if names_location || !has_secret_word(name) {
        let is_path = ["/", "./", "../", "~/", "$"].iter().any(|start| value.starts_with(start));
        return value.len() >= LONG && (!is_path || name.is_empty());
    }
    let is_plain = value.bytes().all(|byte| byte.is_ascii_lowercase())
        || value.bytes().all(|byte| byte.is_ascii_digit());
    value.len() >= LONG || !is_plain
}

fn has_secret_word(name: &str) -> bool {
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

/// Whether `name` is that of a setting, and `value` has only words and short numbers in it.
fn is_setting(name: &str, value: &str) -> bool {
    let is_word = |run: &str| {
        let capitals = run.bytes().skip(1).filter(u8::is_ascii_uppercase).count();
        let is_letters = run.bytes().all(|byte| byte.is_ascii_alphabetic());
        run.len() <= 5 || (is_letters && run.len() <= 14 && capitals <= 1)
    };
    SETTING_WORDS.split_whitespace().any(|word| name.ends_with(word))
        && !["PASS", "PWD", "SECRET"].iter().any(|word| name.contains(word))
        && !value.contains(['@', '?', '=', ';'])
        && value.split(['.', '-', '_', '/', ':']).all(is_word)
}

/// Whether `value` only says where a server is, as `http://localhost:3000` does.
fn is_bare_origin(value: &str) -> bool {
    let authority = value.split_once("://").map(|(_, rest)| rest.trim_end_matches('/'));
    authority.is_some_and(|authority| !authority.contains(['@', '/', '?', '#', ';']))
}

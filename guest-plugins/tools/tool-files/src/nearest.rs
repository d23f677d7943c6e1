//! Finds what the model probably meant when a file or a text is not there.

use std::{fmt::Write, ops::Range};

use cordis_sdk::{
    fs,
    harness::{FileQuery, files},
};
use strsim::osa_distance;

const MAX_PATHS: usize = 3;
/// How many files of the same name, in other folders, are compared.
const MAX_NAMESAKES: u32 = 500;
/// The longest name that a file system takes.
const MAX_NAME: usize = 255;
/// The most that is shown of a passage, and of a line on either side of it.
const MAX_SHOWN: usize = 4000;
const MARGIN: usize = 300;

/// Says that there is no file `path`, and names files with a similar name in its folder, or with
/// the same name in another.
pub async fn missing_file(path: &str) -> String {
    let inside = path.strip_prefix(&format!("{}/", fs::workspace())).unwrap_or(path);
    let inside = inside.trim_start_matches("./");
    let (folder, name) = inside.split_at(inside.rfind('/').map_or(0, |slash| slash + 1));
    let mut found = Vec::new();
    // The hint is optional, so a folder that cannot be listed only means fewer candidates.
    if (1..=MAX_NAME).contains(&name.len()) {
        let beside = files::list(format!("{folder}.")).await.unwrap_or_default();
        let similar = beside.into_iter().filter(|other| is_similar(name, other));
        found.extend(similar.map(|other| format!("{folder}{other}")));
        let escaped = name
            .chars()
            .flat_map(|c| c.is_ascii_punctuation().then_some('\\').into_iter().chain([c]));
        let glob = Some(format!("**/{}", escaped.collect::<String>()));
        let query = FileQuery { path: ".".into(), glob, limit: MAX_NAMESAKES };
        found.extend(files::glob(query).await.unwrap_or_default());
    }
    found.retain(|other| other != inside);
    found.sort_by_cached_key(|other| osa_distance(&inside.to_lowercase(), &other.to_lowercase()));
    found.truncate(MAX_PATHS);
    match found.is_empty() {
        true => format!("there is no file {path}."),
        false => format!("there is no file {path}. Did you mean {}?", found.join(" or ")),
    }
}

/// Whether two names differ only in their case, their extension or a few characters.
fn is_similar(name: &str, other: &str) -> bool {
    let stem = |name: &str| name.rfind('.').filter(|&dot| dot > 0).unwrap_or(name.len());
    let (name, other) = (name.to_lowercase(), other.to_lowercase());
    name[..stem(&name)] == other[..stem(&other)]
        || osa_distance(&name, &other) <= stem(&name).div_ceil(4)
}

/// Shows the lines of `text` that are most like `wanted`, if any are much like it.
pub fn passage(text: &str, wanted: &str) -> Option<String> {
    let found = closest(text, wanted)?;
    let start = text[..found.start].rfind('\n').map_or(0, |end| end + 1);
    let end = text[found.end..].find('\n').map_or(text.len(), |end| found.end + end);
    let from = text.floor_char_boundary(start.max(found.start.saturating_sub(MARGIN)));
    let to = text.floor_char_boundary(end.min(found.end + MARGIN).min(from + MAX_SHOWN));
    let mark = |is_cut| if is_cut { "…" } else { "" };
    let lines = format!("{}{}{}", mark(from > start), &text[from..to], mark(to < end));
    let mut shown = String::from(match visible(&text[found]).eq(visible(wanted)) {
        true => "The nearest text differs only in white space:",
        false => "The nearest text is:",
    });
    for (line, number) in lines.lines().zip(text[..start].matches('\n').count() + 1..) {
        let _ = write!(shown, "\n{number}\t{line}");
    }
    Some(shown)
}

fn visible(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|character| !character.is_whitespace())
}

/// Each run of three characters in `text`, leaving out white space: its hash, and where it lies.
fn trigrams(text: &str) -> impl Iterator<Item = (usize, Range<usize>)> {
    let characters = text.char_indices().filter(|(_, character)| !character.is_whitespace());
    let runs = characters.scan([(0, ' '); 3], |run, next| {
        *run = [run[1], run[2], next];
        let mix =
            |hash: u32, (_, c): &(usize, char)| (hash ^ u32::from(*c)).wrapping_mul(0x9e37_79b1);
        Some(((run.iter().fold(0, mix) >> 16) as usize, run[0].0..next.0 + next.1.len_utf8()))
    });
    runs.skip(2)
}

/// Slides a window as long as `wanted` over `text`, and returns the part that shares the most
/// trigrams with it, if that is at least half of them. This takes linear time.
fn closest(text: &str, wanted: &str) -> Option<Range<usize>> {
    // For each trigram, how many more of it `wanted` has than the window.
    let mut lacking = vec![0i32; 1 << 16];
    let length = trigrams(wanted).map(|(hash, _)| lacking[hash] += 1).count();
    let (mut leaving, mut shared, mut most, mut best) = (trigrams(text), 0, 0, 0..0);
    for (at, (hash, _)) in trigrams(text).enumerate() {
        shared += usize::from(lacking[hash] > 0);
        lacking[hash] -= 1;
        if at >= length
            && let Some((hash, _)) = leaving.next()
        {
            lacking[hash] += 1;
            shared -= usize::from(lacking[hash] > 0);
        }
        if shared > most {
            (most, best) = (shared, (at + 1).saturating_sub(length)..at + 1);
        } else if shared == most && best.end == at && most < length {
            // The text that differs may be on either side, so take in each window that is as good.
            best.end += 1;
        }
    }
    if most == 0 || most * 2 < length {
        return None;
    }
    let window = trigrams(text).take(best.end).skip(best.start).map(|(_, place)| place);
    window.reduce(|all, next| all.start..next.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str =
        "fn one() {\n\tlet total = 1;\n}\n\nfn two() {\n\tlet größe = width * height;\n}\n";

    #[test]
    fn the_nearest_lines_are_shown_with_their_numbers() {
        assert_eq!(
            passage(TEXT, "fn two() {\n    let größe = width * height;\n").unwrap(),
            "The nearest text differs only in white space:\n5\tfn two() {\n6\t\tlet größe = width * height;"
        );
        assert_eq!(
            passage(TEXT, "let total = 2; }").unwrap(),
            "The nearest text is:\n1\tfn one() {\n2\t\tlet total = 1;\n3\t}"
        );
    }

    #[test]
    fn nothing_is_shown_if_nothing_is_close() {
        for wanted in ["import numpy as np", "zz", " \n"] {
            assert_eq!(passage(TEXT, wanted), None);
        }
        assert_eq!(passage("", "anything"), None);
    }

    #[test]
    fn a_long_line_is_cut_around_the_match() {
        let shown =
            passage(&format!("{0}needle in hay{0}", "é".repeat(9000)), "needle on hay").unwrap();
        assert!(shown.contains("needle in hay") && shown.len() < 700, "{shown}");
    }
}

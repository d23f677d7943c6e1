//! Shows the lines around each match, as `grep -C` does.

use std::collections::{BTreeMap, BTreeSet};

use cordis_sdk::{
    Error, Result,
    harness::{FileHit, FileQuery, FileRange, files},
    text,
};

/// A line is cut to this many bytes, as a matching one is.
const MAX_LINE: usize = 500;
/// How much of a file is read at a time.
const BLOCK: u32 = 4 << 20;

pub fn matching_line(FileHit { path, line, text }: &FileHit) -> String {
    format!("{path}:{line}:{text}")
}

/// One entry for each of `hits`, with up to `context` lines on either side and no line twice. The
/// first `skip` entries, and those after `enough` bytes, get no context, as they will not be shown.
pub async fn entries(
    hits: &[FileHit],
    context: u64,
    skip: usize,
    enough: usize,
) -> Result<Vec<String>> {
    let mut entries: Vec<String> = hits.iter().map(matching_line).collect();
    let (mut at, mut bytes) = (skip, 0);
    for in_file in hits.get(skip..).unwrap_or_default().chunk_by(|a, b| a.path == b.path) {
        if bytes > enough {
            break;
        }
        let path = &in_file[0].path;
        let around = |hit: &FileHit| hit.line.saturating_sub(context).max(1)..=hit.line + context;
        let lines = lines(path, in_file.iter().flat_map(around).collect()).await?;
        let line_of =
            |index: usize| hits.get(index).filter(|hit| hit.path == *path).map(|hit| hit.line);
        // The last line of this file that has been shown, on this page or an earlier one.
        let mut shown = at.checked_sub(1).and_then(line_of).unwrap_or(0);
        for hit in in_file {
            let first = (*around(hit).start()).max(shown + 1);
            let last = (hit.line + context)
                .min(line_of(at + 1).map_or(u64::MAX, |next| next.saturating_sub(1)));
            let has_gap = at > skip && (shown == 0 || first > shown + 1);
            let show = |number: u64| match number == hit.line {
                true => Some(matching_line(hit)),
                false => lines.get(&number).map(|text| format!("{path}-{number}-{text}")),
            };
            let gap = has_gap.then(|| "--".to_owned());
            entries[at] = gap
                .into_iter()
                .chain((first..=last).filter_map(show))
                .collect::<Vec<_>>()
                .join("\n");
            (shown, bytes, at) = (last, bytes + entries[at].len(), at + 1);
        }
    }
    Ok(entries)
}

/// Those of the `wanted` lines that the file has, by their number.
async fn lines(path: &str, wanted: BTreeSet<u64>) -> Result<BTreeMap<u64, String>> {
    let (mut found, mut next) = (BTreeMap::new(), wanted.first().copied());
    let last = wanted.last().copied().unwrap_or(0);
    while let Some(first) = next {
        let range = FileRange { skip: first - 1, lines: last - first + 1, bytes: BLOCK };
        let page = match files::read(path.into(), range).await {
            Ok(Some(page)) => page,
            Ok(None) => break,
            // The file is not UTF-8. A search for every line is slower, but takes any encoding.
            Err(Error::Failed(_)) => {
                let limit = u32::try_from(last).unwrap_or(u32::MAX);
                let all =
                    files::grep(FileQuery { path: path.into(), glob: None, limit }, "^".into());
                found.extend(all.await?.into_iter().map(|hit| (hit.line, hit.text)));
                break;
            }
            Err(error) => return Err(error),
        };
        let mut end = first;
        for line in text::plain(&page.text).lines() {
            if wanted.contains(&end) {
                let mark = if line.len() > MAX_LINE { "…" } else { "" };
                found.insert(end, format!("{}{mark}", text::start(line, MAX_LINE)));
            }
            end += 1;
        }
        next = wanted.range(end..).next().copied().filter(|_| page.more && end > first);
    }
    Ok(found)
}

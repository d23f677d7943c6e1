//! Finds files and lines, with ripgrep's libraries and on all cores.

use std::{
    fs::File,
    io::{self, Read, Seek},
    num::NonZero,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Encoding, Searcher, SearcherBuilder, Sink, SinkMatch};
use ignore::overrides::OverrideBuilder;
use parking_lot::Mutex;
use rustix::fs::OFlags;

use super::{
    Findings, Folder, Hit, Kind, Query, SkipReason, Skipped,
    granted_path::{GrantedPath, ResolvedPath},
    secrets,
    walk::{Skip, walk},
};
use crate::capabilities::folder::resolve;
use cordis_kernel::Call;

const MAX_LIMIT: usize = 100_000;
/// How many skipped paths are listed as examples for each skip reason.
const EXAMPLES: usize = 5;
/// A long matching line is cut to `SHOWN` bytes, starting `LEAD` bytes before the match.
const SHOWN: usize = 500;
const LEAD: usize = 100;
/// The search of a file stops at a line that is longer than this many bytes.
const MAX_LINE: usize = 64 << 20;
/// A pattern that starts with this empty group gets only the first match in each file, so that one
/// file with many matches cannot use up the limit.
const FIRST_PER_FILE: &str = "(?<first_per_file>)";
/// A pattern matches characters, so not even `.` matches a byte that is not UTF-8. A file with such
/// bytes is searched again in each of these encodings. The first turns them into U+FFFD, and the
/// second into the letters that they most often stand for.
const FALLBACK_ENCODINGS: [&str; 2] = ["utf-8", "windows-1252"];

pub(super) struct Search {
    folder: Arc<Folder>,
    /// The files to search, sorted by path.
    files: Vec<PathBuf>,
    skipped: Mutex<Vec<Skip>>,
    /// Whether the query names a single file that holds secrets. This catches a link called `.env`,
    /// whose target may have an ordinary name.
    is_named_secret: bool,
    limit: usize,
    workspace: PathBuf,
    call: Call,
}

impl Search {
    pub fn new(
        granted_path: GrantedPath,
        query: Query,
        workspace: &Path,
        call: Call,
    ) -> io::Result<Self> {
        let resolved = granted_path.resolved()?;
        let (files, skipped) = match resolved.stat()?.ok_or(io::ErrorKind::NotFound)?.kind {
            Kind::Directory => {
                let mut glob = OverrideBuilder::new(&resolved.real);
                let added = query.glob.iter().try_for_each(|line| glob.add(line).map(drop));
                let glob = added.and_then(|()| glob.build()).map_err(io::Error::other)?;
                walk(&granted_path.folder, &resolved.real, &glob, &call)?
            }
            _ => (vec![resolved.real.clone()], Vec::new()),
        };
        let (limit, workspace) = (MAX_LIMIT.min(query.limit as usize), resolve(workspace));
        let is_named_secret = matches!(secrets::secret_file(&granted_path), Ok(Some(_)));
        let (folder, skipped) = (granted_path.folder, skipped.into());
        Ok(Self { folder, files, skipped, is_named_secret, limit, workspace, call })
    }

    /// Returns the lines that match `pattern`, or the file paths if there is no pattern, together
    /// with a summary of what was skipped.
    pub fn run(self, pattern: Option<&str>) -> io::Result<Findings> {
        let hits = pattern.map_or_else(|| Ok(self.paths()), |pattern| self.lines(pattern))?;
        let mut skipped = std::mem::take(&mut *self.skipped.lock());
        skipped.sort_unstable_by(|a, b| (a.reason as u8, &a.path).cmp(&(b.reason as u8, &b.path)));
        let name = |skip: &Skip| self.name(&skip.path) + if skip.is_folder { "/" } else { "" };
        let summary = |skips: &[Skip]| Skipped {
            reason: skips[0].reason,
            count: skips.len() as u64,
            examples: skips.iter().take(EXAMPLES).map(name).collect(),
        };
        Ok(Findings {
            hits,
            skipped: skipped.chunk_by(|a, b| a.reason == b.reason).map(summary).collect(),
        })
    }

    fn paths(&self) -> Vec<Hit> {
        let hit = |path: &PathBuf| Hit { path: self.name(path), line: 0, text: String::new() };
        let is_inside = |path: &&PathBuf| {
            let found =
                self.folder.descend(path.to_path_buf(), false).and_then(|resolved| resolved.stat());
            matches!(found, Ok(Some(_)))
        };
        self.files.iter().filter(is_inside).take(self.limit).map(hit).collect()
    }

    /// Searches the files in parallel. Threads take the files in sorted order, so when the search
    /// stops at the limit, no earlier file has been left out.
    fn lines(&self, pattern: &str) -> io::Result<Vec<Hit>> {
        let (pattern, per_file) =
            pattern.strip_prefix(FIRST_PER_FILE).map_or((pattern, self.limit), |rest| (rest, 1));
        let matcher = RegexMatcherBuilder::new().multi_line(true).crlf(true).build(pattern);
        let matcher = matcher.map_err(io::Error::other)?;
        let (next, count, found) = (AtomicUsize::new(0), AtomicUsize::new(0), Mutex::new(vec![]));
        let work = || {
            let mut searcher = new_searcher(None);
            let mut last = None;
            while count.load(Relaxed) < self.limit && !self.call.is_cancelled() {
                let at = next.fetch_add(1, Relaxed);
                let Some(path) = self.files.get(at) else { break };
                let mut hits = Vec::new();
                // A file that has gone or cannot be read is no reason to give up on the rest.
                let scanned = self.open(path, &mut last).and_then(|file| {
                    self.scan(&mut searcher, &matcher, (path, file), per_file, &mut hits)
                });
                let reason = scanned.unwrap_or_else(|error| {
                    (error.kind() != io::ErrorKind::NotFound).then_some(SkipReason::Unreadable)
                });
                if let Some(reason) = reason {
                    self.skipped.lock().push(Skip { reason, path: path.clone(), is_folder: false });
                }
                count.fetch_add(hits.len(), Relaxed);
                found.lock().extend(hits.into_iter().map(|hit| (at, hit)));
            }
        };
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        thread::scope(|threads| {
            (1..cores.min(self.files.len())).for_each(|_| drop(threads.spawn(work)));
            work();
        });
        let mut found = found.into_inner();
        found.sort_by_key(|(at, _)| *at);
        Ok(found.into_iter().take(self.limit).map(|(_, hit)| hit).collect())
    }

    /// Opens `path`, reusing the open parent folder in `last` if possible. The files are sorted, so
    /// most are in the same folder as the previous one.
    fn open(&self, path: &Path, last: &mut Option<ResolvedPath>) -> io::Result<File> {
        let resolved = match (last.take(), path.file_name()) {
            (Some(resolved), Some(name))
                if resolved.real.parent() == path.parent() && !self.folder.hides(path) =>
            {
                ResolvedPath { name: name.into(), real: path.into(), ..resolved }
            }
            _ => self.folder.descend(path.into(), false)?,
        };
        last.insert(resolved).open(OFlags::RDONLY)
    }

    /// Searches one file and adds up to `limit` matches to `hits`. If the file was skipped or only
    /// partly searched, returns the reason.
    fn scan(
        &self,
        searcher: &mut Searcher,
        matcher: &RegexMatcher,
        (path, mut file): (&Path, File),
        limit: usize,
        hits: &mut Vec<Hit>,
    ) -> io::Result<Option<SkipReason>> {
        if self.folder.grant.hide_secrets
            && (self.is_named_secret || secrets::is_secret(path, &file)?)
        {
            return Ok(Some(SkipReason::Secret));
        }
        let mut sink = Collector { search: self, matcher, path, limit, hits, is_binary: false };
        let mut checked = Utf8Check { file: &file, unfinished: Vec::new(), is_valid: true };
        searcher.search_reader(matcher, &mut checked, &mut sink)?;
        if checked.is_valid || sink.is_binary {
            return Ok(sink.is_binary.then_some(SkipReason::Binary));
        }
        let mut is_binary = false;
        for label in FALLBACK_ENCODINGS {
            let (encoding, mut more) = (Encoding::new(label).map_err(io::Error::other)?, vec![]);
            let mut sink =
                Collector { search: self, matcher, path, limit, hits: &mut more, is_binary };
            file.rewind()?;
            new_searcher(Some(encoding)).search_reader(matcher, &file, &mut sink)?;
            is_binary = sink.is_binary;
            hits.append(&mut more);
        }
        // The sort is stable, so a line keeps the text from the first search that found it.
        hits.sort_by_key(|hit| hit.line);
        hits.dedup_by_key(|hit| hit.line);
        hits.truncate(limit);
        Ok(is_binary.then_some(SkipReason::Binary))
    }

    fn name(&self, path: &Path) -> String {
        path.strip_prefix(&self.workspace).unwrap_or(path).display().to_string()
    }
}

/// A byte-order mark for UTF-16 overrides `encoding`.
fn new_searcher(encoding: Option<Encoding>) -> Searcher {
    SearcherBuilder::new()
        .line_terminator(grep_matcher::LineTerminator::crlf())
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(MAX_LINE))
        .encoding(encoding)
        .build()
}

/// Reads a file, and notes whether the bytes so far are valid UTF-8.
struct Utf8Check<'a> {
    file: &'a File,
    /// The start of a character that the last read cut off.
    unfinished: Vec<u8>,
    is_valid: bool,
}

impl Read for Utf8Check<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        let mut bytes = &buffer[..count];
        let mut joined = std::mem::take(&mut self.unfinished);
        if !joined.is_empty() {
            joined.extend_from_slice(bytes);
            bytes = &joined;
        }
        match str::from_utf8(bytes) {
            Ok(_) => {}
            Err(error) if error.error_len().is_none() && count > 0 => {
                self.unfinished = bytes[error.valid_up_to()..].into();
            }
            Err(_) => self.is_valid = false,
        }
        Ok(count)
    }
}

/// Collects the matches in one file.
struct Collector<'a> {
    search: &'a Search,
    matcher: &'a RegexMatcher,
    path: &'a Path,
    limit: usize,
    hits: &'a mut Vec<Hit>,
    is_binary: bool,
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        let text = excerpt(self.matcher, &String::from_utf8_lossy(found.bytes()));
        let (path, line) = (self.search.name(self.path), found.line_number().unwrap_or_default());
        self.hits.push(Hit { path, line, text });
        Ok(self.hits.len() < self.limit)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.is_binary = true;
        Ok(false)
    }
}

fn excerpt(matcher: &RegexMatcher, line: &str) -> String {
    let line = line.trim_end_matches(['\r', '\n']);
    if line.len() <= SHOWN {
        return line.into();
    }
    let found = matcher.find(line.as_bytes()).ok().flatten().map_or(0, |found| found.start());
    let start = line.floor_char_boundary(found.saturating_sub(LEAD));
    let end = line.floor_char_boundary(start + SHOWN);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", mark(start > 0), &line[start..end], mark(end < line.len()))
}

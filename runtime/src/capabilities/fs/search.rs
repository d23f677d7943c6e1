//! Finds files and lines, with ripgrep's libraries and on all cores.
//!
//! The walk goes by path, so it only makes suggestions. Each is opened through the granted folder.

use std::{
    fs::File,
    io,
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
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, sinks};
use ignore::{
    WalkBuilder, WalkState,
    overrides::{Override, OverrideBuilder},
};
use parking_lot::Mutex;
use rustix::fs::OFlags;

use super::{
    Folder, Hit, Kind, Query,
    place::{Place, Spot},
};
use crate::{capabilities::folder::resolve, kernel::Call};

const MAX_LIMIT: usize = 100_000;
const MAX_FILES: usize = 2_000_000;
/// What is shown of a line, and how much of that comes before the match.
const SHOWN: usize = 500;
const LEAD: usize = 100;
/// A file is given up on at a longer line.
const MAX_LINE: usize = 64 << 20;

pub(super) struct Search {
    folder: Arc<Folder>,
    /// Sorted.
    files: Vec<PathBuf>,
    limit: usize,
    workspace: PathBuf,
    call: Call,
}

impl Search {
    pub fn new(place: Place, query: Query, workspace: &Path, call: Call) -> io::Result<Self> {
        let spot = place.spot()?;
        let files = match spot.stat()?.ok_or(io::ErrorKind::NotFound)?.kind {
            Kind::Directory => {
                let mut glob = OverrideBuilder::new(&spot.real);
                let added = query.glob.iter().try_for_each(|line| glob.add(line).map(drop));
                let glob = added.and_then(|()| glob.build()).map_err(io::Error::other)?;
                walk(&place.folder, &spot.real, &glob, &call)?
            }
            _ => vec![spot.real],
        };
        let (limit, workspace) = (MAX_LIMIT.min(query.limit as usize), resolve(workspace));
        Ok(Self { folder: place.folder, files, limit, workspace, call })
    }

    pub fn paths(&self) -> Vec<String> {
        let is_inside = |path: &&PathBuf| {
            let found = self.folder.descend(path.to_path_buf(), false).and_then(|spot| spot.stat());
            matches!(found, Ok(Some(_)))
        };
        self.files.iter().filter(is_inside).take(self.limit).map(|path| self.name(path)).collect()
    }

    /// Files are handed out in order, so stopping at the limit leaves no gap before it.
    pub fn lines(&self, pattern: &str) -> io::Result<Vec<Hit>> {
        let matcher = RegexMatcherBuilder::new().multi_line(true).crlf(true).build(pattern);
        let matcher = matcher.map_err(io::Error::other)?;
        let (next, count, found) = (AtomicUsize::new(0), AtomicUsize::new(0), Mutex::new(vec![]));
        let work = || {
            let mut searcher = SearcherBuilder::new()
                .line_terminator(grep_matcher::LineTerminator::crlf())
                .binary_detection(BinaryDetection::quit(0))
                .heap_limit(Some(MAX_LINE))
                .build();
            let mut last = None;
            while count.load(Relaxed) < self.limit && !self.call.is_cancelled() {
                let at = next.fetch_add(1, Relaxed);
                let Some(path) = self.files.get(at) else { break };
                let mut hits = Vec::new();
                // A file that has gone or cannot be read is no reason to give up on the rest.
                let _ = self
                    .open(path, &mut last)
                    .and_then(|file| self.scan(&mut searcher, &matcher, (path, file), &mut hits));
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

    /// The files are sorted, so most are in the same folder as the `last`.
    fn open(&self, path: &Path, last: &mut Option<Spot>) -> io::Result<File> {
        let spot = match (last.take(), path.file_name()) {
            (Some(spot), Some(name))
                if spot.real.parent() == path.parent() && !self.folder.hides(path) =>
            {
                Spot { name: name.into(), real: path.into(), ..spot }
            }
            _ => self.folder.descend(path.into(), false)?,
        };
        last.insert(spot).open(OFlags::RDONLY)
    }

    fn scan(
        &self,
        searcher: &mut Searcher,
        matcher: &RegexMatcher,
        (path, file): (&Path, File),
        hits: &mut Vec<Hit>,
    ) -> io::Result<()> {
        let sink = sinks::Lossy(|line, text| {
            hits.push(Hit { path: self.name(path), line, text: excerpt(matcher, text) });
            Ok(hits.len() < self.limit)
        });
        searcher.search_reader(matcher, file, sink)
    }

    fn name(&self, path: &Path) -> String {
        path.strip_prefix(&self.workspace).unwrap_or(path).display().to_string()
    }
}

fn walk(folder: &Folder, root: &Path, glob: &Override, call: &Call) -> io::Result<Vec<PathBuf>> {
    // In a repository, Git's rules end at its top. Elsewhere a `.gitignore` still says what to skip.
    let in_repository = root.ancestors().any(|above| above.join(".git").exists());
    let files = Mutex::new(Vec::new());
    WalkBuilder::new(root).hidden(false).require_git(in_repository).build_parallel().run(|| {
        Box::new(|entry| {
            let Ok(entry) = entry else { return WalkState::Continue };
            if entry.file_name() == ".git" || folder.hides(entry.path()) {
                return WalkState::Skip;
            }
            let is_file = entry.file_type().is_some_and(|kind| kind.is_file());
            let is_wanted = is_file && !glob.matched(entry.path(), false).is_ignore();
            let mut files = files.lock();
            files.extend(is_wanted.then(|| entry.into_path()));
            let is_over = files.len() > MAX_FILES || call.is_cancelled();
            if is_over { WalkState::Quit } else { WalkState::Continue }
        })
    });
    let mut files = files.into_inner();
    if files.len() > MAX_FILES {
        return Err(io::Error::other(format!("over {MAX_FILES} files. Search a folder inside it")));
    }
    files.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(files)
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

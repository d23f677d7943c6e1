//! Describes a repository from a few of Git's own files, as gitrepository-layout(5) documents them.
//!
//! Git itself is not run. `git status` can start programs that a downloaded repository's config
//! names, and its time grows with the number of files. So uncommitted changes are not described.

use std::path::Path;

use cordis_sdk::fs::{self, Kind};
use futures::future::{join_all, join4};

use crate::{file, quote};

const MAX_COMMITS: usize = 5;
const MAX_NAME_BYTES: usize = 120;
const MAX_PATH_BYTES: usize = 1024;
const SHORT_ID: usize = 10;
/// How much of `packed-refs` is read at the first try and at the second. The file is sorted, so local
/// branches come before the far more numerous remote branches and tags.
const PACKED_REFS_BYTES: [u32; 2] = [file::SMALL, 1 << 20];
const REFLOG_BYTES: u32 = 16 << 10;
/// The file or folder that Git keeps while each operation waits for the user.
const OPERATIONS: [(&str, &str); 6] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase or am"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("BISECT_LOG", "bisect"),
];

struct Repository {
    /// Git's folder for this work tree, which holds `HEAD`.
    own: String,
    /// The folder that all work trees share, which holds the branches.
    common: String,
}

/// Returns the prompt's lines about the repository that holds `workspace`. There are none if a
/// folder on the way up cannot be read.
pub async fn describe(workspace: &str) -> Vec<String> {
    for root in Path::new(workspace).ancestors() {
        match fs::stat(root.join(".git").display().to_string()).await {
            Ok(None) => {}
            Ok(Some(dot_git)) => {
                let shown = quote(&root.display().to_string(), MAX_PATH_BYTES);
                let state = async { Repository::open(root, dot_git).await?.state().await };
                let mut lines = vec![format!("git root: {shown}")];
                lines.extend(state.await.unwrap_or_default());
                lines.push("uncommitted changes: not checked, see `git status`".into());
                return lines;
            }
            Err(_) => return Vec::new(),
        }
    }
    vec!["git: not a repository".into()]
}

impl Repository {
    /// In a submodule or a linked work tree, `.git` is a file that names the real folder.
    async fn open(root: &Path, dot_git: fs::Metadata) -> Option<Self> {
        let join = |base: &Path, path: &str| base.join(path.trim_end()).display().to_string();
        if dot_git.kind == Kind::Directory {
            return Some(Self { own: dot_git.path.clone(), common: dot_git.path });
        }
        let pointer = file::start(dot_git.path, file::SMALL).await?;
        let own = join(root, pointer.strip_prefix("gitdir: ")?);
        let common = file::start(format!("{own}/commondir"), file::SMALL).await;
        Some(Self { common: common.map_or(own.clone(), |path| join(own.as_ref(), &path)), own })
    }

    async fn state(&self) -> Option<Vec<String>> {
        let Self { own, common } = self;
        let (head, origin, reflog, operation) = join4(
            file::start(format!("{own}/HEAD"), file::SMALL),
            file::start(format!("{common}/refs/remotes/origin/HEAD"), file::SMALL),
            file::end(format!("{own}/logs/HEAD"), REFLOG_BYTES),
            self.operation(),
        )
        .await;
        let (branch, commit) = self.position(head?.trim_end()).await?;
        let mut lines = vec![format!("branch: {branch}")];
        lines.extend(commit.as_ref().map(|id| format!("HEAD: {}", &id[..SHORT_ID])));
        let default = origin.as_deref().and_then(|it| it.strip_prefix("ref: refs/remotes/"));
        lines.extend(
            default.map(|name| format!("default branch: {}", quote(name.trim(), MAX_NAME_BYTES))),
        );
        lines.extend(operation.map(|operation| format!("in progress: {operation}")));
        let recent = commit.zip(reflog).map(|(id, reflog)| recent_commits(&id, &reflog));
        if let Some(recent) = recent.filter(|recent| !recent.is_empty()) {
            lines.push("latest commits made here:".into());
            lines.extend(recent);
        }
        Some(lines)
    }

    /// Returns what to say about the branch, and the id of the current commit if it can be found.
    async fn position(&self, head: &str) -> Option<(String, Option<String>)> {
        if is_id(head) {
            return Some(("none (detached HEAD)".into(), Some(head.into())));
        }
        // No real branch has a part that starts with a dot. That rules out `..`, and the placeholder
        // `.invalid` of a repository that keeps its refs in the binary reftable format.
        let name = head.strip_prefix("ref: refs/heads/")?;
        if name.split('/').any(|part| part.starts_with('.')) {
            return None;
        }
        let (shown, full) = (quote(name, MAX_NAME_BYTES), format!("refs/heads/{name}"));
        if let Some(loose) = file::start(format!("{}/{full}", self.common), file::SMALL).await {
            return Some((shown, Some(loose.trim_end().to_owned()).filter(|id| is_id(id))));
        }
        for bytes in PACKED_REFS_BYTES {
            let packed = file::start(format!("{}/packed-refs", self.common), bytes).await;
            let packed = packed.unwrap_or_default();
            // A line without its line break has been cut, and may hold the start of another name.
            let whole = packed.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
            let mut refs = whole.filter_map(|line| line.split_once(' '));
            if let Some((id, _)) = refs.find(|(id, other)| *other == full && is_id(id)) {
                return Some((shown, Some(id.into())));
            }
            if packed.len() < bytes as usize {
                return Some((format!("{shown} (no commits yet)"), None));
            }
        }
        Some((shown, None))
    }

    async fn operation(&self) -> Option<&'static str> {
        let markers = OPERATIONS.map(|(marker, _)| file::exists(format!("{}/{marker}", self.own)));
        let first = join_all(markers).await.into_iter().position(|exists| exists)?;
        Some(OPERATIONS[first].1)
    }
}

/// Whether `text` is a whole SHA-1 or SHA-256 object id.
fn is_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Lists `head` and its ancestors, for as long as the reflog recorded their creation. Commits that
/// were fetched are not in the reflog.
fn recent_commits(head: &str, reflog: &str) -> Vec<String> {
    let (mut wanted, mut lines) = (head, Vec::new());
    for Entry { old, new, action, subject } in reflog.lines().rev().filter_map(Entry::parse) {
        if new != wanted || !(action == "commit" || action.starts_with("commit (")) {
            continue;
        }
        lines.push(format!("  {} {}", &new[..SHORT_ID], quote(subject, MAX_NAME_BYTES)));
        // After an amendment, `old` is the commit that was replaced and not the parent.
        if lines.len() == MAX_COMMITS || action == "commit (amend)" {
            break;
        }
        wanted = old;
    }
    lines
}

/// One line of a reflog: `OLD NEW WHO WHEN`, a tab, and `ACTION: SUBJECT`.
struct Entry<'a> {
    old: &'a str,
    new: &'a str,
    action: &'a str,
    subject: &'a str,
}

impl<'a> Entry<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (ids, message) = line.split_once('\t')?;
        let (action, subject) = message.split_once(": ")?;
        let mut ids = ids.split(' ').take_while(|id| is_id(id));
        Some(Self { old: ids.next()?, new: ids.next()?, action, subject })
    }
}

//! Sandboxes a program with bubblewrap, which uses Linux namespaces to give the program its own
//! mounts, processes and network.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use parking_lot::Mutex;

use super::{
    confine::{Policy, in_session},
    seccomp::{Filter, Sockets},
};
use crate::capabilities::program;

const BASE: &str =
    "--die-with-parent --unshare-all --cap-drop ALL --ro-bind / / --dev /dev --proc /proc";

/// Returns the path of a `bwrap` that is able to create a sandbox on this machine. Containers often
/// forbid that. A `bwrap` in the `writable` folders is not used, since an earlier command could
/// have written it.
pub(super) fn program(writable: &[PathBuf]) -> Option<PathBuf> {
    static FOUND: Mutex<BTreeMap<Vec<PathBuf>, Option<PathBuf>>> = Mutex::new(BTreeMap::new());
    let find = || {
        let bwrap = program::find("bwrap", writable)?;
        let mut trial = filtered(&bwrap, Sockets::Namespaced).ok()?;
        trial.arg("true").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        trial.status().ok()?.success().then_some(bwrap)
    };
    FOUND.lock().entry(writable.into()).or_insert_with(find).clone()
}

fn filtered(bwrap: &Path, sockets: Sockets) -> io::Result<Command> {
    let filter = Filter::new(sockets, false)?;
    let mut command = in_session(Command::new(bwrap), move || filter.apply());
    command.args(BASE.split(' '));
    Ok(command)
}

pub(super) fn command(policy: &Policy, name: &str) -> io::Result<Command> {
    let bwrap = program(&policy.untrusted).ok_or(io::ErrorKind::NotFound)?;
    let mut command =
        filtered(&bwrap, if policy.network { Sockets::Any } else { Sockets::Namespaced })?;
    if policy.network {
        command.arg("--share-net");
    }
    command.arg("--bind").arg(&policy.scratch).arg("/tmp");

    // Bind-mount each writable ancestor of a hidden path onto itself. A mount point cannot be
    // renamed, so the program cannot move the hidden path aside and put its own files in its place.
    let is_writable = |path: &&Path| policy.writable.iter().any(|folder| path.starts_with(folder));
    let above_hidden =
        policy.hidden.iter().flat_map(|path| path.ancestors().skip(1)).filter(is_writable);
    let writable = policy.writable.iter().chain([&policy.scratch]).map(PathBuf::as_path);
    for folder in writable.chain(above_hidden).collect::<BTreeSet<_>>() {
        command.arg("--bind").arg(folder).arg(folder);
    }
    let inside_hidden =
        |path: &Path| policy.hidden.iter().any(|other| other != path && path.starts_with(other));
    for path in policy.hidden.iter().filter(|path| !inside_hidden(path)) {
        if path.is_dir() {
            command.arg("--tmpfs").arg(path).arg("--remount-ro").arg(path);
        } else {
            command.args(["--ro-bind", "/dev/null"]).arg(path);
        }
    }
    command.arg("--chdir").arg(&policy.workdir).args(["--", name]);
    Ok(command)
}

//! Gives a file new content by renaming a draft over it, so that a crash leaves the old or the new.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::{MetadataExt, fchown},
    sync::Arc,
};

use cap_std::fs::{OpenOptions, OpenOptionsExt};
use parking_lot::Mutex;
use rustix::fs::OFlags;

use super::{
    Metadata,
    place::{Place, Spot},
};
use crate::capabilities::trust::Trust;

/// Held from the last look at a file until it is replaced, so that of two writers one fails.
static COMMIT: Mutex<()> = Mutex::new(());

pub(super) fn replace(
    place: &Place,
    content: &[u8],
    expected: Option<String>,
    trust: &Arc<Trust>,
) -> io::Result<Metadata> {
    let spot = place.folder.descend(place.real()?, expected.is_none())?;
    check(&spot, &expected)?;
    // A rename would get around a file's being read-only, so it is opened as if to write.
    let old = expected.as_ref().map(|_| spot.open(OFlags::WRONLY)?.metadata()).transpose()?;
    let _window = trust.open_window(vec![spot.real.clone()])?;

    let name = format!(".draft-{:016x}", getrandom::u64().map_err(io::Error::other)?);
    let mode = if old.is_some() { 0o600 } else { 0o666 };
    let draft =
        spot.parent.open_with(&name, OpenOptions::new().write(true).create_new(true).mode(mode))?;
    let commit = || {
        fill(draft.into_std(), content, old)?;
        let _turn = COMMIT.lock();
        check(&spot, &expected)?;
        spot.parent.rename(&name, &spot.parent, &spot.name)?;
        spot.stat()?.ok_or_else(|| io::Error::from(io::ErrorKind::NotFound))
    };
    let written = commit().inspect_err(|_| drop(spot.parent.remove_file(&name)))?;
    spot.sync().map(|()| written)
}

fn check(spot: &Spot, expected: &Option<String>) -> io::Result<()> {
    match (spot.stat()?.map(|found| found.stamp), expected) {
        (found, _) if found == *expected => Ok(()),
        (_, None) => Err(io::Error::other("it exists already")),
        _ => Err(io::Error::other("it has changed since it was read")),
    }
}

fn fill(mut draft: File, content: &[u8], old: Option<std::fs::Metadata>) -> io::Result<()> {
    draft.write_all(content)?;
    if let Some(old) = old {
        // Only root may give a file away, and a group only to one of its own.
        let _ = fchown(&draft, None, Some(old.gid())).and(fchown(&draft, Some(old.uid()), None));
        draft.set_permissions(old.permissions())?;
    }
    draft.sync_all()
}

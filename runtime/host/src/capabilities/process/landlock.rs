//! Sandboxes a program with Linux's Landlock, which needs neither privileges nor namespaces.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

use super::{
    confine::{Policy, in_session},
    seccomp::{Filter, Sockets},
};

/// The oldest usable Landlock ABI. Earlier versions cannot stop a program from truncating files.
const REQUIRED: ABI = ABI::V3;
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

pub(super) fn works() -> bool {
    ruleset().is_ok() && Filter::new(Sockets::None, true).is_ok()
}

fn ruleset() -> Result<RulesetCreated, RulesetError> {
    let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let required = required.handle_access(AccessFs::from_all(REQUIRED))?;
    required.set_compatibility(CompatLevel::BestEffort).scope(Scope::Signal)?.create()
}

pub(super) fn command(policy: &Policy, name: &str) -> io::Result<Command> {
    let mut rules = Some(rules(policy).map_err(io::Error::other)?);
    let filter = Filter::new(if policy.network { Sockets::Any } else { Sockets::None }, true)?;
    // Drop every Linux capability except `DAC_OVERRIDE`, with which root ignores file modes. That
    // one is safe to keep, because Landlock's rules apply regardless of it.
    let kept = capabilities(None)?.permitted & CapabilitySet::DAC_OVERRIDE;
    Ok(in_session(Command::new(name), move || {
        set_capabilities(
            None,
            CapabilitySets {
                effective: kept,
                permitted: kept,
                inheritable: CapabilitySet::empty(),
            },
        )?;
        rules
            .take()
            .and_then(|rules| rules.restrict_self().ok())
            .ok_or(io::ErrorKind::PermissionDenied)?;
        filter.apply()
    }))
}

fn rules(policy: &Policy) -> Result<RulesetCreated, RulesetError> {
    // /dev holds the user's terminals and the raw disks.
    let unreadable = [policy.hidden.clone(), vec!["/dev".into()]].concat();
    let writable = policy.writable.iter().chain([&policy.scratch]);
    let writable = writable.flat_map(|folder| all_but(folder, &policy.hidden));
    let write = AccessFs::from_all(REQUIRED) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    ruleset()?
        .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(
            all_but(Path::new("/"), &unreadable),
            AccessFs::from_read(REQUIRED),
        ))?
        .add_rules(path_beneath_rules(DEVICES, AccessFs::ReadFile | AccessFs::WriteFile))?
        .add_rules(path_beneath_rules(writable, write))
}

/// Returns paths that together cover everything under `root` except `hidden`. Landlock has only
/// allow rules, so a folder that contains a hidden path has to be allowed item by item.
fn all_but(root: &Path, hidden: &[PathBuf]) -> Vec<PathBuf> {
    if hidden.iter().any(|path| root.starts_with(path)) {
        return Vec::new();
    }
    if !hidden.iter().any(|path| path.starts_with(root)) {
        return vec![root.to_owned()];
    }
    let items = fs::read_dir(root).into_iter().flatten().flatten();
    // Skip symbolic links, because a rule on a link would grant access to its target.
    let items = items.filter(|item| item.file_type().is_ok_and(|kind| !kind.is_symlink()));
    items.flat_map(|item| all_but(&item.path(), hidden)).collect()
}

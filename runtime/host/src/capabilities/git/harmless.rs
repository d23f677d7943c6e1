//! The allowlist of Git settings that cannot make Git run a program or write outside its
//! repository. Any setting that is not listed here is treated as dangerous.

use std::path::Path;

use super::{Area, config::Setting};
use crate::capabilities::folder::{normalize, resolve};

/// Every key in these sections is harmless.
const SECTIONS: &str = "advice color column extensions i18n index log pack rerere status";

/// Individual keys that are harmless. `*` stands for any subsection.
const KEYS: &str = "\
    core.abbrev core.autocrlf core.bare core.commentchar core.commitgraph core.compression core.eol \
    core.filemode core.ignorecase core.logallrefupdates core.longpaths core.precomposeunicode \
    core.preloadindex core.quotepath core.repositoryformatversion core.safecrlf core.sharedrepository \
    core.sparsecheckout core.sparsecheckoutcone core.symlinks core.untrackedcache core.whitespace \
    user.name user.email user.useconfigonly author.name author.email committer.name committer.email \
    init.defaultbranch blame.ignorerevsfile checkout.defaultremote commit.cleanup commit.verbose \
    diff.algorithm diff.colormoved diff.context diff.mnemonicprefix diff.noprefix diff.renamelimit diff.renames \
    fetch.prune fetch.prunetags fetch.recursesubmodules gc.auto gc.autodetach maintenance.auto \
    merge.conflictstyle merge.ff merge.log merge.renamelimit pull.ff pull.rebase \
    push.autosetupremote push.default push.followtags rebase.autosquash rebase.autostash rebase.updaterefs \
    receive.denycurrentbranch receive.denynonfastforwards tag.sort lfs.repositoryformatversion \
    branch.autosetupmerge branch.autosetuprebase branch.sort \
    branch.*.merge branch.*.rebase branch.*.description branch.*.vscode-merge-base branch.*.gh-merge-base \
    remote.*.fetch remote.*.push remote.*.mirror remote.*.prune remote.*.tagopt remote.*.promisor \
    remote.*.partialclonefilter remote.*.gh-resolved \
    submodule.active submodule.recurse submodule.*.active submodule.*.branch submodule.*.ignore \
    submodule.*.shallow submodule.*.fetchrecursesubmodules";

/// Keys whose value is the name or the address of a remote. They are harmless only if the value
/// passes [`is_plain_address`].
const ADDRESSES: &str = "remote.*.url remote.*.pushurl remote.pushdefault branch.*.remote branch.*.pushremote submodule.*.url";

/// Whether `setting` is harmless in the config file at `file`.
pub(super) fn is_harmless(setting: &Setting, file: &Path, area: &Area) -> bool {
    let (section, subsection, name) = setting.parts();
    let key = format!("{section}.{}{name}", if subsection.is_some() { "*." } else { "" });
    let is_in = |list: &str, item: &str| list.split_whitespace().any(|listed| listed == item);
    let value = setting.text();
    match key.as_str() {
        // The first of these names a remote and the second can be a URL, so check both as
        // addresses.
        "extensions.partialclone" | "extensions.refstorage" => is_plain_address(value),
        // Signing runs a program, so it may only be turned off.
        "commit.gpgsign" | "tag.gpgsign" | "log.showsignature" => value == "false",
        "submodule.*.update" => !value.starts_with('!'),
        // The user's next checkout writes to this folder, so it must be one that the tool could
        // write to anyway, and not inside `.git`.
        "core.worktree" => {
            let folder = resolve(&normalize(&file.with_file_name(value)));
            area.root_of(&folder).is_some() && !folder.iter().any(|part| part == ".git")
        }
        key if is_in(ADDRESSES, key) => is_plain_address(value),
        key => is_in(SECTIONS, section) || is_in(KEYS, key),
    }
}

/// Returns whether Git can use `address` without running a remote helper. Git runs a helper program
/// for the form `NAME::ADDRESS`, and for any scheme that it does not know.
fn is_plain_address(address: &str) -> bool {
    let (scheme, rest) = address.split_once("://").unwrap_or(("file", address));
    let names_helper = address.split(['/', '[']).next().is_some_and(|start| start.contains("::"));
    ["file", "git", "http", "https", "ssh"].contains(&scheme)
        && !names_helper
        && !rest.starts_with('-')
}

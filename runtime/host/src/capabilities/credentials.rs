//! The usual locations of the user's credentials. Sandboxed commands and file tools are denied
//! access to them.

use std::path::PathBuf;

/// Paths relative to the user's home folder, separated by whitespace.
const PLACES: &str = ".ssh .gnupg .aws .azure .kube .docker .netrc .npmrc .pypirc .pgpass \
    .git-credentials .password-store .vault-token .terraform.d .mozilla .bash_history .zsh_history \
    .cargo/credentials .cargo/credentials.toml .cache/huggingface/token .local/share/keyrings \
    .config/gcloud .config/gh .config/git/credentials .config/google-chrome .config/chromium";

/// Returns the absolute path of each credential location, whether or not it exists.
pub(super) fn places() -> impl Iterator<Item = PathBuf> {
    let user = std::env::home_dir().unwrap_or_else(|| "/".into());
    PLACES.split_whitespace().map(move |path| user.join(path))
}

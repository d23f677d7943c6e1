//! Where the user's credentials are usually kept. Commands and file tools are kept out of these.

use std::path::PathBuf;

/// Inside the user's home folder.
const PLACES: &str = ".ssh .gnupg .aws .azure .kube .docker .netrc .npmrc .pypirc .pgpass \
    .git-credentials .password-store .vault-token .terraform.d .mozilla .bash_history .zsh_history \
    .cargo/credentials .cargo/credentials.toml .cache/huggingface/token .local/share/keyrings \
    .config/gcloud .config/gh .config/git/credentials .config/google-chrome .config/chromium";

/// They are absolute, and need not exist.
pub(super) fn places() -> impl Iterator<Item = PathBuf> {
    let user = std::env::home_dir().unwrap_or_else(|| "/".into());
    PLACES.split_whitespace().map(move |path| user.join(path))
}

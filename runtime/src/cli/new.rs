//! `runtime new`.

use std::{fs, path::Path};

use anyhow::{Context as _, Result, ensure};

use super::args::Language;

/// Each file of `templates/`, of the SDKs and of `wit/`, by its path in the repository.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/kits.rs"));
/// What the templates call their package.
const PLACEHOLDER: &str = "my-plugin";

impl Language {
    /// Which files a project gets, and where.
    fn kit(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Rust => &[
                ("templates/rust/", ""),
                ("sdk/rust/src/", "vendor/cordis-sdk/src/"),
                ("protocol/src/", "vendor/cordis-protocol/src/"),
                ("wit/", "wit/"),
            ],
            Self::Ts => &[("templates/ts/", ""), ("sdk/js/", "cordis/"), ("wit/", "wit/deps/")],
            Self::Python => {
                &[("templates/python/", ""), ("sdk/python/", ""), ("wit/", "wit/deps/")]
            }
            Self::C => &[("templates/c/", ""), ("wit/", "wit/deps/")],
            Self::Js => &[
                ("templates/js/", ""),
                ("sdk/js/cordis.d.ts", "cordis.d.ts"),
                ("sdk/js/protocol.d.ts", "protocol.d.ts"),
            ],
        }
    }

    /// What installs a project's own tools, where it has any.
    pub(super) fn setup(self) -> Option<&'static str> {
        match self {
            Self::Ts => Some("npm install"),
            Self::Python => {
                Some("python3 -m venv .venv && .venv/bin/pip install -r requirements.txt")
            }
            _ => None,
        }
    }
}

pub(super) fn new(folder: &Path, language: Language) -> Result<()> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    ensure!(
        is_plain && name.starts_with(char::is_alphabetic),
        "`{name}` cannot name a plugin. Start with a letter, and use letters, digits, - and _"
    );
    let is_free =
        fs::read_dir(folder).map_or_else(|_| !folder.exists(), |mut items| items.next().is_none());
    ensure!(is_free, "{} exists already. Name a new folder", folder.display());

    for (from, to) in language.kit() {
        for (path, text) in FILES {
            let Some(rest) = path.strip_prefix(from) else { continue };
            // A Cargo.toml under its own name would be a package of this repository.
            let file = folder.join(format!("{to}{}", rest.trim_end_matches(".in")));
            let written = file.parent().map_or(Ok(()), fs::create_dir_all);
            let written = written.and_then(|()| fs::write(&file, text.replace(PLACEHOLDER, &name)));
            written.with_context(|| format!("cannot write {}", file.display()))?;
        }
    }
    let (build, plugin) = match language {
        Language::Js => (None, "plugin.js".into()),
        _ => (Some("runtime build"), format!("{name}.wasm")),
    };
    let steps: String =
        language.setup().into_iter().chain(build).map(|step| format!("{step}\n")).collect();
    tracing::info!(
        "wrote {folder}. To try it, run this there:\n{steps}runtime tool call --plugin {plugin} greet '{{\"name\": \"Ada\"}}'",
        folder = folder.display()
    );
    Ok(())
}

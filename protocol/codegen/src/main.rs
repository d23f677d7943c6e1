//! `./x generate`.

use std::{fs, path::Path};

use anyhow::{Context as _, Result};

fn main() -> Result<()> {
    for (path, text) in cordis_codegen::files()? {
        let file = Path::new(cordis_codegen::ROOT).join(path);
        // A file that is written again, even unchanged, makes cargo rebuild the runtime.
        if !fs::read_to_string(&file).is_ok_and(|old| old == text) {
            fs::write(&file, text).with_context(|| format!("cannot write {path}"))?;
        }
    }
    Ok(())
}

//! Builds the crates in `guest-plugins/` for WebAssembly, and lists them for the binary to embed.

use std::{env, error::Error, fmt::Write, fs, path::Path};

use sha2::{Digest, Sha256};

#[path = "build/guests.rs"]
mod guests;

fn main() -> Result<(), Box<dyn Error>> {
    for input in ["guest-plugins", "schema", "wit", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed=../{input}");
    }
    let out = env::var("OUT_DIR")?;
    let out = Path::new(&out);
    // OUT_DIR is TARGET/PROFILE/build/PACKAGE/out. One folder for all profiles saves building the
    // same guests for each.
    let target =
        out.ancestors().nth(4).ok_or("OUT_DIR is not inside a target folder")?.join("guests");
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    // The tests build their own plugins there.
    println!("cargo::rustc-env=GUEST_TARGET_DIR={}", target.display());

    let mut list = String::from("&[\n");
    for (name, built) in guests::build(&root, &["guest-plugins"], &target)? {
        let (bytes, copy) = (fs::read(built)?, out.join(format!("{name}.wasm")));
        let digest = Sha256::digest(&bytes);
        fs::write(&copy, bytes)?;
        writeln!(
            list,
            "(\"builtin:{name}\", \"{digest:x}\", include_bytes!({:?})),",
            copy.display().to_string()
        )?;
    }
    Ok(fs::write(out.join("builtins.rs"), list + "]")?)
}

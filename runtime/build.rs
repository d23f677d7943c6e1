//! Builds the crates in `guest-plugins/` for WebAssembly, and lists them for the binary to embed,
//! with the files that `runtime new` writes.

use std::{env, error::Error, fmt::Write, fs, path::Path};

use sha2::{Digest, Sha256};

#[path = "build/guests.rs"]
mod guests;
#[cfg(feature = "precompiled")]
#[path = "build/precompile.rs"]
mod precompile;

/// The folders that hold built-in plugins.
const GROUPS: [&str; 5] = [
    "guest-plugins/core",
    "guest-plugins/front-ends",
    "guest-plugins/models",
    "guest-plugins/policies",
    "guest-plugins/tools",
];

/// What a new project is made from.
const KITS: [&str; 4] = ["templates", "protocol/src", "sdk", "wit"];

fn main() -> Result<(), Box<dyn Error>> {
    for input in
        ["catalog", "guest-plugins", "schema", "secrets", ".cargo", "Cargo.toml", "Cargo.lock"]
            .into_iter()
            .chain(KITS)
    {
        println!("cargo::rerun-if-changed=../{input}");
    }
    let out = env::var("OUT_DIR")?;
    let (out, root) = (Path::new(&out), Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    fs::write(out.join("builtins.rs"), format!("&[{}]", builtins(&root, out)?))?;
    let mut kits = String::new();
    KITS.into_iter().try_for_each(|folder| list(&root, folder, &mut kits))?;
    Ok(fs::write(out.join("kits.rs"), format!("&[{kits}]"))?)
}

fn builtins(root: &Path, out: &Path) -> Result<String, Box<dyn Error>> {
    // OUT_DIR is TARGET/PROFILE/build/PACKAGE/out. One folder for all profiles saves building the
    // same guests for each.
    let target =
        out.ancestors().nth(4).ok_or("OUT_DIR is not inside a target folder")?.join("guests");
    // The tests build their own plugins there.
    println!("cargo::rustc-env=GUEST_TARGET_DIR={}", target.display());

    let (built, mut list) = (guests::build(root, &GROUPS, &target)?, String::new());
    if !built.iter().any(|(name, _)| name == guests::NEEDS_CLANG) {
        println!(
            "cargo::warning=there is no clang, so this build cannot run scripts. ./x installs it"
        );
        // A file that is missing counts as changed, so each build looks for clang again.
        println!("cargo::rerun-if-changed={}", out.join("no-clang").display());
    }
    #[cfg(feature = "precompiled")]
    let compiler = precompile::Compiler::new(&env::var("TARGET")?, &target);
    for (name, file) in built {
        let (bytes, copy) = (fs::read(file)?, out.join(&name));
        let digest = format!("{:x}", Sha256::digest(&bytes));
        write!(list, "BuiltIn::new(\"builtin:{name}\", \"{digest}\", include_bytes!({copy:?}))")?;
        // The script engine is large, and many never use it.
        #[cfg(feature = "precompiled")]
        if let Some(compiler) = compiler.as_ref().filter(|_| name != guests::NEEDS_CLANG) {
            let file = copy.with_extension("cwasm");
            fs::write(&file, compiler.compile(&bytes, &name, &digest)?)?;
            write!(list, ".precompiled(include_bytes!({file:?}))")?;
        }
        fs::write(&copy, bytes)?;
        list += ",\n";
    }
    Ok(list)
}

/// Adds the name and the text of each file under `path` to `files`.
fn list(root: &Path, path: &str, files: &mut String) -> Result<(), Box<dyn Error>> {
    if root.join(path).is_file() {
        return Ok(writeln!(files, "({path:?}, include_str!({:?})),", root.join(path))?);
    }
    for item in fs::read_dir(root.join(path))? {
        let name = item?.file_name().to_string_lossy().into_owned();
        // Editors and tools leave things behind.
        if !name.starts_with(['.', '_']) || name == ".gitignore" || name == ".cargo" {
            list(root, &format!("{path}/{name}"), files)?;
        }
    }
    Ok(())
}

//! Builds the crates in `guest-plugins/` for WebAssembly, compiles them to machine code, and lists
//! them for the binary to embed, with the files that `runtime new` writes.

use std::{
    env,
    error::Error,
    fmt::Write,
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
};

use sha2::{Digest, Sha256};
use wasmtime::Engine;

#[path = "src/wasm/compiler.rs"]
mod compiler;
#[path = "build/guests.rs"]
mod guests;

/// What a new project is made from.
const KITS: [&str; 4] = ["templates", "sdk", "wit", "guest-plugins/sdk/src"];

fn main() -> Result<(), Box<dyn Error>> {
    for input in ["guest-plugins", "schema", "secrets", ".cargo", "Cargo.toml", "Cargo.lock"]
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

    let (built, mut list) = (guests::build(root, &["guest-plugins"], &target)?, String::new());
    if !built.iter().any(|(name, _)| name == guests::NEEDS_CLANG) {
        println!(
            "cargo::warning=there is no clang, so this build cannot run scripts. ./x installs it"
        );
        // A file that is missing counts as changed, so each build looks for clang again.
        println!("cargo::rerun-if-changed={}", out.join("no-clang").display());
    }
    // For the target's baseline, so that it runs on any such machine. A build for another
    // architecture has no such compiler, and compiles its plugins when they are first used.
    let engine = compiler::settings()
        .target(&env::var("TARGET")?)
        .and_then(|settings| Engine::new(settings))
        .ok();
    for (name, file) in built {
        let (bytes, copy) = (fs::read(file)?, out.join(&name));
        let digest = format!("{:x}", Sha256::digest(&bytes));
        // The script engine is large, and many never use it.
        let machine_code = match engine.as_ref().filter(|_| name != guests::NEEDS_CLANG) {
            Some(engine) => {
                let file = copy.with_extension("cwasm");
                fs::write(&file, precompile(engine, &bytes, &target, &name, &digest)?)?;
                format!("Some(include_bytes!({file:?}))")
            }
            None => "None".into(),
        };
        fs::write(&copy, bytes)?;
        writeln!(
            list,
            "BuiltIn {{ name: \"builtin:{name}\", digest: \"{digest}\", wasm: include_bytes!({copy:?}), machine_code: {machine_code} }},"
        )?;
    }
    Ok(list)
}

/// Returns the machine code, which is kept under `target` until the plugin changes.
fn precompile(
    engine: &Engine,
    wasm: &[u8],
    target: &Path,
    name: &str,
    digest: &str,
) -> Result<Vec<u8>, Box<dyn Error>> {
    let mut flavor = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut flavor);
    let folder = target.join(format!("native-{:x}", flavor.finish())).join(name);
    let (file, draft) = (folder.join(digest), folder.join("draft"));
    if !file.exists() {
        // It fails if there is no earlier one.
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder)?;
        fs::write(&draft, engine.precompile_component(&compiler::componentize(wasm)?)?)?;
        fs::rename(draft, &file)?;
    }
    Ok(fs::read(file)?)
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

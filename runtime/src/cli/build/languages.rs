//! Each language's usual tool, and what to install where it is missing.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::Value;
use wasm_encoder::{ComponentSection, CustomSection};
use wit_bindgen_core::{AsyncFilterSet, Files};
use wit_parser::{PackageMetadata, Resolve};

use super::toolchain;
use crate::cli::args::Language;
use cordis_host::wasm::componentize;

/// Where the code that is generated from the WIT goes.
const BINDINGS: &str = "bindings";

pub(super) struct Project<'a> {
    language: Language,
    folder: &'a Path,
    target: &'a str,
}

impl<'a> Project<'a> {
    pub fn find(folder: &'a Path, target: &'a str) -> Result<Self> {
        let marks = [
            ("Cargo.toml", Language::Rust),
            ("src/plugin.ts", Language::Ts),
            ("app.py", Language::Python),
            ("main.c", Language::C),
        ];
        let Some((_, language)) = marks.into_iter().find(|(mark, _)| folder.join(mark).is_file())
        else {
            let marks = marks.map(|(mark, _)| mark).join(", ");
            bail!(
                "{} has none of {marks}. Start a project with `runtime new`. A script needs no build",
                folder.display()
            );
        };
        Ok(Self { language, folder, target })
    }

    pub fn compile(&self, to: &Path) -> Result<()> {
        match self.language {
            Language::Rust => self.rust(to),
            Language::Ts | Language::Js => self.typescript(to),
            Language::Python => self.python(to),
            Language::C => self.c(to),
        }
    }

    fn rust(&self, to: &Path) -> Result<()> {
        let target = self.target;
        let mut cargo = toolchain::cargo(target).with_context(|| {
            format!("this needs Rust with the target {target}. Install Rust from https://rustup.rs, and run: rustup target add {target}")
        })?;
        cargo.args([
            "build",
            "--release",
            "--target",
            target,
            "--message-format=json-render-diagnostics",
        ]);
        let messages = self.run(&mut cargo)?;
        let messages = messages.lines().flat_map(str::parse::<Value>);
        let files = messages
            .flat_map(|message| message["filenames"].as_array().cloned().unwrap_or_default());
        let built = files
            .filter_map(|file| file.as_str().map(PathBuf::from))
            .rfind(|file| file.extension() == Some("wasm".as_ref()));
        let built = built
            .context(r#"cargo built no .wasm file. Put `crate-type = ["cdylib"]` under [lib]"#)?;
        Ok(fs::write(to, componentize(&fs::read(built)?)?)?)
    }

    fn typescript(&self, to: &Path) -> Result<()> {
        ensure!(
            works("node", &["--version"]),
            "this needs Node.js 20 or newer. Install it from https://nodejs.org"
        );
        let (jco, tsc) =
            (self.tool("node_modules/.bin", "jco")?, self.tool("node_modules/.bin", "tsc")?);
        self.clear_bindings()?;
        self.run(Command::new(&jco).args([
            "guest-types",
            "wit",
            "--quiet",
            "--out-dir",
            BINDINGS,
        ]))?;
        self.run(&mut Command::new(tsc))?;
        // jco's default backend has no `async func`.
        let build = [
            "componentize",
            "src/plugin.ts",
            "--wit",
            "wit",
            "--backend",
            "qjs",
            "--bundle-config",
            "rolldown.config.js",
            "--out",
        ];
        self.run(Command::new(jco).args(build).arg(to)).map(drop)
    }

    fn python(&self, to: &Path) -> Result<()> {
        let tool = self.tool(".venv/bin", "componentize-py")?;
        self.clear_bindings()?;
        self.run(Command::new(&tool).args(["-d", "wit", "bindings", BINDINGS]))?;
        let mut build = Command::new(tool);
        if self.folder.join(".venv").is_dir() {
            // Its packages are then there to import.
            build.env("VIRTUAL_ENV", self.folder.join(".venv"));
        }
        self.run(build.args(["-d", "wit", "componentize", "app", "-o"]).arg(to)).map(drop)
    }

    fn c(&self, to: &Path) -> Result<()> {
        let program = env::var_os("WASI_SDK_PATH")
            .map_or_else(|| "clang".into(), |sdk| Path::new(&sdk).join("bin/clang"));
        let clang = || {
            let mut clang = Command::new(&program);
            clang
                .args(["--target=wasm32-wasi", "-mexec-model=reactor", "-O2", "-Wall", "-o"])
                .arg(to);
            clang
        };
        let trial = clang().args(["-include", "stdio.h", "-xc", "-"]).stdin(Stdio::null()).output();
        ensure!(
            trial.is_ok_and(|trial| trial.status.success()),
            "this needs clang with WASI's C library. On Debian or Ubuntu, run: sudo apt install clang lld wasi-libc \
             libclang-rt-dev-wasm32\nElsewhere, unpack https://github.com/WebAssembly/wasi-sdk and set WASI_SDK_PATH"
        );
        let (mut sources, docs) = self.c_bindings()?;
        sources.extend(fs::read_dir(self.folder)?.flatten().map(|item| item.path()));
        sources
            .retain(|file| file.extension().is_some_and(|ending| ending == "c" || ending == "o"));
        sources.sort();
        self.run(clang().args(sources))?;
        let mut component = componentize(&fs::read(to)?)?.into_owned();
        CustomSection { name: PackageMetadata::SECTION_NAME.into(), data: docs.into() }
            .append_to_component(&mut component);
        Ok(fs::write(to, component)?)
    }

    /// Does what `wit-bindgen c` does. Returns the files, and the WIT's comments for the binary.
    fn c_bindings(&self) -> Result<(Vec<PathBuf>, Vec<u8>)> {
        let (mut resolve, mut files) = (Resolve::default(), Files::default());
        let (package, _) = resolve.push_dir(self.folder.join("wit"))?;
        let (world, docs) = (
            resolve.select_world(&[package], None)?,
            PackageMetadata::extract(&resolve, package).encode()?,
        );
        // An `async func` is then an ordinary one that blocks.
        let options =
            wit_bindgen_c::Opts { async_: AsyncFilterSet::all(false), ..Default::default() };
        options.build().generate(&mut resolve, world, &mut files)?;
        self.clear_bindings()?;
        let write = |(name, bytes): (&str, &[u8])| {
            let file = self.folder.join(BINDINGS).join(name);
            fs::write(&file, bytes).map(|()| file)
        };
        Ok((files.iter().map(write).collect::<Result<_, _>>()?, docs))
    }

    /// A `bindings` that is not ours is left alone.
    fn clear_bindings(&self) -> Result<()> {
        let (folder, mark) =
            (self.folder.join(BINDINGS), self.folder.join(BINDINGS).join(".generated"));
        if folder.exists() {
            ensure!(
                mark.exists(),
                "{} is where generated code goes. Move it away",
                folder.display()
            );
            fs::remove_dir_all(&folder)?;
        }
        Ok(fs::create_dir(folder).and_then(|()| fs::write(mark, ""))?)
    }

    /// The project's own copy of a tool, or else the one on the path.
    fn tool(&self, own: &str, name: &str) -> Result<PathBuf> {
        let candidates = [self.folder.join(own).join(name), name.into()];
        let found = candidates
            .into_iter()
            .find(|tool| (tool.is_absolute() && tool.exists()) || works(tool, &["--version"]));
        found.with_context(|| {
            format!(
                "this needs {name}. In {}, run: {}",
                self.folder.display(),
                self.language.setup().unwrap_or_default()
            )
        })
    }

    /// Returns what it printed. That is shown only if it fails, and its own errors always are.
    fn run(&self, command: &mut Command) -> Result<String> {
        let name =
            Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
        let output = command.current_dir(self.folder).stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot run {name}"))?;
        let printed = String::from_utf8_lossy(&output.stdout).into_owned();
        let for_people: String =
            printed.split_inclusive('\n').filter(|line| !line.starts_with('{')).collect();
        ensure!(output.status.success(), "{name} failed\n{for_people}");
        Ok(printed)
    }
}

fn works(program: impl AsRef<Path>, args: &[&str]) -> bool {
    Command::new(program.as_ref()).args(args).output().is_ok_and(|output| output.status.success())
}

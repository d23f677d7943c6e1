//! A test reads as a config and an outcome. [`World`] is one user's folders, with the shipped
//! config and a patch on top.

#[path = "../../runtime/build/guests.rs"]
pub mod guests;
pub mod http;
mod live;
mod project;
pub mod server;
mod wire;

use std::{
    fs,
    io::Write,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

pub use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::{
    live::{Ended, Live, eventually},
    project::{Project, peer},
    wire::essence,
};

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// What the scripted model does in a world that sets no model.
const ONE_ECHO: &str = r#"[
    { "tool": "bash", "arguments": { "command": "echo hello from cordis" } },
    { "say": "That is all that this scripted model has to say." }
]"#;

/// The `.wasm` file of a crate in `tests/`, `examples/` or `benches/`.
pub fn plugin(name: &str) -> String {
    static BUILT: LazyLock<Vec<(String, PathBuf)>> = LazyLock::new(|| {
        let folders = [
            "tests/plugins",
            "examples/plugins",
            "examples/mini-harness/plugins",
            "benches/plugins",
        ];
        guests::build(ROOT.as_ref(), &folders, env!("GUEST_TARGET_DIR").as_ref()).unwrap()
    });
    BUILT.iter().find(|(built, _)| built == name).unwrap().1.display().to_string()
}

/// An entry for the puppet in `tests/plugins/probe`, which performs `acts` when it starts.
pub fn probe(id: &str, grants: Value, acts: Value) -> Value {
    json!({ "id": id, "name": plugin("probe"), "grants": grants, "config": { "acts": acts } })
}

/// Whether a test that needs `program` can run. In CI nothing may be skipped.
pub fn have(program: &str, args: &[&str]) -> bool {
    let works =
        Command::new(program).args(args).output().is_ok_and(|output| output.status.success());
    if !works {
        assert!(std::env::var_os("CI").is_none(), "CI needs `{program} {}`", args.join(" "));
        say_skipped(&format!("a `{program} {}` that works. See .ci/run", args.join(" ")));
    }
    works
}

/// Past the harness, which keeps what a passing test prints to itself.
pub fn say_skipped(needs: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    std::io::stderr()
        .write_all(format!("skipped {test}, which needs {needs}\n").as_bytes())
        .unwrap();
}

/// Whether this build has the script engine, which it then has compiled.
pub fn has_scripts() -> bool {
    static HAS: LazyLock<bool> = LazyLock::new(|| {
        let world = World::new();
        world.write("s.js", "export function apply() {}");
        let ended = world.run(&["inspect", "s.js"]);
        let has = ended.code == Some(0);
        if !has {
            ended.fails_with(&["no script engine", "Install clang"]);
            assert!(std::env::var_os("CI").is_none(), "CI needs clang");
        }
        has
    });
    if !*HAS {
        say_skipped("a build with clang");
    }
    *HAS
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "did not expect {part:?} in:\n{text}");
}

pub struct World {
    root: TempDir,
    /// The rows of `patch.yml`.
    rows: Vec<Value>,
    variables: Vec<(String, String)>,
}

impl World {
    /// All worlds share one compile cache, which is warm from the second test on.
    pub fn new() -> Self {
        static CACHE: LazyLock<PathBuf> = LazyLock::new(|| {
            let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("home");
            World::with_own_cache().env("CORDIS_HOME", home.to_str().unwrap()).run(&["check"]).ok();
            home.join("cache")
        });
        let world = Self::with_own_cache();
        symlink(&*CACHE, world.path("../home/cache")).unwrap();
        world
    }

    pub fn with_own_cache() -> Self {
        let root = TempDir::new().unwrap();
        for folder in ["work", "home", "user"] {
            fs::create_dir(root.path().join(folder)).unwrap();
        }
        let world = Self { root, rows: Vec::new(), variables: Vec::new() };
        world.save_patch();
        world
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Adds a row to the patch.
    pub fn patch(mut self, row: Value) -> Self {
        self.add_row(row);
        self
    }

    pub fn without(self, id: &str) -> Self {
        self.patch(json!({ "id": id, "disabled": true }))
    }

    pub fn configure(self, id: &str, config: Value) -> Self {
        self.patch(json!({ "id": id, "config": config }))
    }

    pub fn insert(self, entry: Value) -> Self {
        self.patch(json!({ "insert": [entry] }))
    }

    /// Makes the fake model call each tool in turn, and then say `done`.
    pub fn calling(self, calls: &[(&str, Value)]) -> Self {
        let calls =
            calls.iter().map(|(tool, arguments)| json!({ "tool": tool, "arguments": arguments }));
        let script: Value = calls.chain([json!({ "say": "done" })]).collect();
        self.patch(json!({ "id": "llm", "config": { "script": script } }))
    }

    /// Puts the OpenAI provider in the fake model's place.
    pub fn asking(self, server: &server::Server) -> Self {
        let config = json!({ "baseUrl": server.url("/v1"), "model": "mock" });
        self.patch(json!({ "id": "llm", "name": "builtin:llm-openai", "config": config }))
            .configure("retry", json!({ "delayMs": 1 }))
    }

    pub fn add_row(&mut self, row: Value) {
        self.rows.push(row);
        self.save_patch();
    }

    pub fn drop_row(&mut self) {
        self.rows.pop();
        self.save_patch();
    }

    fn save_patch(&self) {
        self.write("../patch.yml", json!(self.rows).to_string());
    }

    /// `path` is relative to the workspace. `../home` is the program's, and `../user` is `$HOME`.
    pub fn path(&self, path: &str) -> PathBuf {
        runtime::capabilities::folder::normalize(
            &self.root.path().canonicalize().unwrap().join("work").join(path),
        )
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// Replaces text in a file as most editors do, by renaming a new file over it.
    pub fn edit(&self, path: &str, from: &str, to: &str) {
        let text = self.read(path);
        assert_has(&text, from);
        self.write(&format!("{path}.new"), text.replacen(from, to, 1));
        fs::rename(self.path(&format!("{path}.new")), self.path(path)).unwrap();
    }

    /// The binary with `args`, and with the patch if there is one. Where no model is set, it asks
    /// for the scripted one.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_runtime"));
        command
            .args(args)
            .current_dir(self.path("."))
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        command.env("CORDIS_HOME", self.path("../home")).env("HOME", self.path("../user"));
        if matches!(args[0], "run" | "serve" | "web") {
            command.env("CORDIS_SCRIPT", ONE_ECHO);
        }
        command.envs(self.variables.iter().cloned());
        if !self.rows.is_empty()
            && !matches!(
                args[0],
                "init" | "inspect" | "trust" | "new" | "build" | "add" | "save" | "setup"
            )
        {
            command.args(["--patch", "../patch.yml"]);
        }
        command
    }

    /// Writes the shipped config to `cordis.yml`.
    pub fn init(&self) {
        self.run(&["init"]).ok();
    }

    pub fn start(&self, args: &[&str]) -> Live {
        Live::start(self.command(args))
    }

    /// Starts a server on a free port.
    pub fn serve(&self, args: &[&str]) -> (Live, http::Api) {
        let mut live = self.start(&[args, &["--port", "0"]].concat());
        let api = live.api();
        (live, api)
    }

    /// Runs to the end, with no input.
    pub fn run(&self, args: &[&str]) -> Ended {
        self.start(args).end()
    }

    pub fn run_with(&self, args: &[&str], input: &str) -> Ended {
        let mut live = self.start(args);
        live.type_in(input);
        live.end()
    }

    pub fn on_terminal(&self, args: &[&str]) -> Live {
        Live::on_terminal(self.command(args))
    }

    /// The shipped config and the patch, in this process and with no front end.
    pub async fn embed(&self) -> runtime::Runtime {
        let entries = self.run(&["config"]).ok().stdout;
        self.write(
            "../embedded.yml",
            entries.replace("- id: \"cli\"", "- disabled: true\n  id: cli"),
        );
        let home = runtime::capabilities::Home::at(self.path("../home"));
        runtime::Runtime::start_in(self.path("."), home, Some(&self.path("../embedded.yml")))
            .await
            .unwrap()
    }

    /// Calls one tool, with approval.
    pub fn call(&self, tool: &str, arguments: Value) -> Ended {
        self.run(&["tool", "call", "--yes", tool, &arguments.to_string()])
    }

    /// What the acts of the probe `id` came to.
    pub fn acts(&self, id: &str, acts: Value) -> Value {
        serde_json::from_str(&self.call(id, json!({ "acts": acts })).ok().stdout).unwrap()
    }

    /// Runs one turn to completion, and returns the text of each tool result.
    pub fn results(&self) -> Vec<String> {
        self.run(&["run", "--yes", "go"]).ok();
        self.logged("tool/result", "content")
    }

    pub fn logs(&self) -> Vec<PathBuf> {
        fs::read_dir(self.path("../home/sessions"))
            .into_iter()
            .flatten()
            .map(|file| file.unwrap().path())
            .collect()
    }

    /// The id of the world's only conversation, subagents aside.
    pub fn id(&self) -> String {
        let is_root = |file: &PathBuf| {
            !fs::read_to_string(file).unwrap().lines().next().unwrap().contains(r#""parent""#)
        };
        let roots: Vec<_> = self.logs().into_iter().filter(is_root).collect();
        let [file] = &roots[..] else { panic!("expected one conversation: {roots:?}") };
        file.file_stem().unwrap().to_str().unwrap().into()
    }

    pub fn log(&self) -> Vec<Value> {
        self.log_of(&self.id())
    }

    pub fn log_of(&self, id: &str) -> Vec<Value> {
        let text = self.read(&format!("../home/sessions/{id}.jsonl"));
        text.lines().skip(1).map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// One field of each event of one type.
    pub fn logged(&self, kind: &str, field: &str) -> Vec<String> {
        let values = self
            .log()
            .into_iter()
            .filter(|event| event["type"] == kind)
            .map(|e| e["data"][field].clone());
        values
            .map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
            .collect()
    }

    /// The types of the log's events, without the chunks, whose number depends on timing.
    pub fn outline(&self) -> String {
        let kinds = self.log().into_iter().map(|event| event["type"].as_str().unwrap().to_owned());
        kinds.filter(|kind| kind != "assistant/chunk").collect::<Vec<_>>().join(" ")
    }
}

impl server::Server {
    /// Waits for the request with this number.
    pub fn request(&self, number: usize) -> server::Request {
        eventually(|| self.requests().get(number).cloned()).expect("the request never came")
    }
}

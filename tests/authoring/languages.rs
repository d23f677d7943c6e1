//! `runtime new` and `runtime build`, and one scenario that a plugin in each language must pass.

use std::{fs, path::Path, sync::OnceLock};

use crate::support::{server::*, *};

const WASIP2: &str = "wasm32-wasip2";

/// The scenario's plugin in `language`, built once. None if its tools are not here.
fn built(language: &'static str, flags: &[&str]) -> Option<String> {
    static BUILT: [OnceLock<Option<String>>; 6] = [const { OnceLock::new() }; 6];
    let known = ["rust", "ts", "python", "c", "js"].iter().position(|known| *known == language);
    let slot = known.filter(|_| flags.is_empty()).unwrap_or(5);
    let build = || {
        let project = Project::new(language)?;
        let own = |file| format!("tests/conformance/{language}/{file}");
        let (services, world) =
            ("tests/conformance/conformance.wit", "tests/conformance/world.wit");
        match language {
            "rust" => project.copy(&own("lib.rs"), "src/lib.rs"),
            "ts" => project.copy(&own("plugin.ts"), "src/plugin.ts"),
            "python" => project.copy(&own("app.py"), "app.py"),
            "c" => project.copy(&own("main.c"), "main.c"),
            _ => project.copy(&own("plugin.js"), "plugin.js"),
        }
        project.copy(
            services,
            if language == "rust" { "wit/conformance.wit" } else { "wit/deps/conformance.wit" },
        );
        project
            .copy(&if language == "c" { own("world.wit") } else { world.into() }, "wit/world.wit");
        project.copy("examples/counter/wit/counter.wit", "wit/deps/counter.wit");
        let file = project.build(flags);
        let kept = Path::new(env!("CARGO_TARGET_TMPDIR"))
            .join(format!("conformance-{slot}"))
            .with_extension(Path::new(&file).extension()?);
        fs::copy(file, &kept).unwrap();
        Some(kept.display().to_string())
    };
    BUILT[slot].get_or_init(build).clone()
}

/// A world with the plugin in C, and the counter that it consumes.
fn with_c() -> Option<World> {
    let c = json!({ "id": "c", "name": built("c", &[])?, "expose": "tools", "grants": { "use": ["example:counter/counter"] } });
    let counter = json!({ "name": plugin("counter"), "config": { "limit": 9 }, "grants": { "dispatch": ["counter/changed"] } });
    Some(World::new().insert(c).insert(counter))
}

fn entry(id: &str, file: &str, config: Value) -> Value {
    let grants = json!({ "use": ["cordis:harness/prompt", "test:conformance/words"], "guard": ["tools/pre-execute"] });
    json!({ "id": id, "name": file, "config": config, "grants": grants })
}

fn flips(texts: &[&str]) -> String {
    calls(&texts.iter().map(|text| ("flip", json!({ "text": text }))).collect::<Vec<_>>())
}

fn conforms(language: &'static str, flags: &[&str]) {
    let world = if language == "js" { Some(World::new()) } else { with_c() };
    let Some((world, file)) = world.and_then(|world| Some((world, built(language, flags)?))) else {
        return;
    };
    let model = Server::model(vec![
        flips(&["abc", "forbidden", ""]),
        says("ok"),
        flips(&["xy"]),
        says("ok"),
    ]);
    let mut world = world.asking(&model).insert(entry("it", &file, json!({ "tag": 7 })));
    world.start(&["check"]).slow().end().fails_with(&["config.tag: expected string"]);
    world.add_row(json!({ "id": "it", "config": { "tag": "one" } }));

    let mut chat = world.start(&["serve"]);
    chat.say("first").expect("assistant> ok");
    world.add_row(json!({ "id": "it", "config": { "tag": "two" } }));
    chat.expect("[it] goodbye from one")
        .expect("reloaded it")
        .say("second")
        .expect("assistant> ok");
    assert_has(&chat.end().ok().stderr, "[it] goodbye from two");
    let results = world.logged("tool/result", "content");
    assert_eq!(
        [&results[0], &results[1], &results[3]],
        ["one:cba", "denied: not that word", "two:yx"]
    );
    assert_has(&results[2], "the text is empty");
    assert_has(&model.request(0).system(), "The tag is one.");
    assert!(
        model.request(2).system().contains("The tag is two.")
            && !model.request(2).system().contains("tag is one.")
    );

    let call = json!({ "call": { "id": "", "name": "x", "arguments": { "text": "forbidden" } } })
        .to_string();
    assert_eq!(
        world.run(&["dispatch", "waterfall", "tools/pre-execute", &call]).ok().json_lines()[0]["decision"],
        "deny"
    );
    if language != "js" {
        let relayed = world.run(&["call", "test:conformance/relay", "relay", "abc"]).ok().stdout;
        assert_eq!(relayed, format!("{{text: \"cba\", by: [\"{language}\"]}}\n"));
    }
}

#[test]
fn rust_conforms() {
    conforms("rust", &[]);
}

#[test]
fn rust_for_wasi_conforms() {
    // Only rustup has this target, and it cannot fetch it everywhere.
    match guests::toolchain::cargo(WASIP2) {
        Some(_) => conforms("rust", &["--target", WASIP2]),
        None => say_skipped(&format!("rustup target add {WASIP2}")),
    }
}

#[test]
fn typescript_conforms() {
    conforms("ts", &[]);
}

#[test]
fn python_conforms() {
    conforms("python", &[]);
}

#[test]
fn a_script_conforms() {
    conforms("js", &[]);
}

#[test]
fn c_offers_a_tool_and_provides_and_consumes_a_service() {
    let Some(world) = with_c() else { return };
    assert_has(&world.run(&["tool", "list"]).ok().stdout, "count\n  Adds to the counter.\n");
    let counted = world.call("count", json!({ "amount": 4 })).ok();
    assert_eq!((counted.stdout.as_str(), counted.stderr.as_str()), ("4\n", "[c] counting 4\n"));
    world.call("count", json!({ "amount": 10 })).fails_with(&["the counter said no"]);
    assert_eq!(
        world.run(&["call", "test:conformance/words", "reverse", "abc"]).ok().stdout,
        "\"cba\"\n"
    );
}

#[test]
fn a_rust_loop_calls_a_python_tool_vetted_by_typescript_and_backed_by_c() {
    let Some(((world, python), ts)) = with_c().zip(built("python", &[])).zip(built("ts", &[]))
    else {
        return;
    };
    let mut policy = entry("ts", &ts, json!({ "tag": "ts" }));
    policy["isolate"] = json!({ "test:conformance/relay": true });
    let model = Server::model(vec![flips(&["abc", "forbidden"]), says("ok")]);
    let world = world
        .asking(&model)
        .insert(entry("py", &python, json!({ "tag": "py", "policy": false })))
        .insert(policy);
    let ended = world.start(&["run", "--trace", "go"]).slow().end().ok();
    assert_eq!(world.logged("tool/result", "content"), ["py:cba", "denied: not that word"]);
    assert_has(&ended.stderr, "[ts] tools/pre-execute: passed it on");
    assert_has(&ended.stderr, "[ts] tools/pre-execute: cut the chain short");
}

#[test]
fn each_new_project_builds_and_works() {
    for project in ["rust", "ts", "python", "c", "js"].into_iter().filter_map(Project::new) {
        let file = project.build(&[]);
        let greeted = project
            .world
            .start(&["tool", "call", "--plugin", &file, "greet", r#"{"name": "Adä"}"#])
            .slow()
            .end();
        assert_eq!(greeted.ok().stdout, "Hello, Adä!\n");
    }
}

#[test]
fn a_save_of_the_source_reaches_a_running_chat() {
    for (project, source) in [("c", "demo/main.c"), ("js", "demo/plugin.js")]
        .into_iter()
        .filter_map(|(l, s)| Some((Project::new(l)?, s)))
    {
        let (file, world) = (project.build(&[]), &project.world);
        let greet = calls(&[("greet", json!({ "name": "Ada" }))]);
        let model = Server::thinking(move |request| {
            if request.last() == "go" { greet.clone() } else { says(&request.last()) }
        });
        let mut watch = source.ends_with(".c").then(|| project.builder(&["--watch"]));
        watch.iter_mut().for_each(|watch| _ = watch.expect("built "));
        let mut chat = world.start(&[
            "serve",
            "--plugin",
            &file,
            "--base-url",
            &model.url("/v1"),
            "--model",
            "m",
        ]);
        chat.say("go").expect("assistant> Hello, Ada!");
        world.write(source, world.read(source).replace("Hello", "Howdy"));
        chat.expect("applied the save: reloaded").say("go").expect("assistant> Howdy, Ada!");
    }
}

#[test]
fn new_overwrites_nothing_and_build_says_what_to_install() {
    let world = World::new().env("PATH", "/nowhere");
    world.write("taken/file", "mine");
    world.run(&["new", "taken", "--lang", "c"]).fails_with(&["exists already"]);
    world.run(&["new", "a b", "--lang", "c"]).fails_with(&["cannot name a plugin"]);
    world.run(&["build", "taken"]).fails_with(&["runtime new"]);
    for (language, advice) in [
        ("rust", "rustup target add wasm32-unknown-unknown"),
        ("ts", "nodejs.org"),
        ("python", ".venv/bin/pip install -r requirements.txt"),
        ("c", "apt install clang lld wasi-libc"),
    ] {
        world.run(&["new", language, "--lang", language]).ok();
        world.run(&["build", language]).fails_with(&[advice]);
    }
}

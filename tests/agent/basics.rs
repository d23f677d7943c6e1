//! A turn: the loop, the tool pipeline, approval and the chat.

use rustix::process::Signal;

use crate::support::{server::*, *};

const ANSWER: &str = "That is all that this scripted model has to say.";

#[test]
fn the_shipped_config_runs_a_turn_from_any_folder() {
    let world = World::new();
    let ended = world.run_with(&["run", "Say hello"], "y\n").ok();
    assert_eq!(ended.stdout, format!("{ANSWER}\n"));
    assert_has(
        &ended.stderr,
        r#"Allow bash {"command":"echo hello from cordis"}? (a = always) [y/N] "#,
    );
    assert_eq!(world.logged("tool/result", "content"), ["hello from cordis\n[exit code: 0]"]);
    assert_eq!(
        world.outline(),
        "turn/start session/note step/start user/message request/header request/start assistant/message \
         tool/call approval/request approval/decision tool/result step/end \
         step/start request/start assistant/message step/end turn/end"
    );
    assert_eq!(world.logged("assistant/chunk", "content").concat(), ANSWER);
    assert_eq!(world.logged("turn/end", "reason"), ["completed"]);
    let persona = include_str!("../../guest-plugins/core/prompt/src/persona.md");
    let start = format!("{persona}\n<env>\ncwd: {}\n</env>\n\n", world.path(".").display());
    let [system] = &world.logged("request/header", "system")[..] else { panic!("one header") };
    assert!(system.starts_with(&start), "{system}");
}

#[test]
fn the_order_of_the_file_does_not_matter() {
    let world = World::new();
    let mut entries: Vec<&str> = runtime::DEFAULT_CONFIG.split("\n- ").skip(1).collect();
    entries.reverse();
    world.write("reversed.yml", format!("- {}", entries.join("\n- ")));
    assert_eq!(
        world.run(&["run", "--config", "reversed.yml", "--yes", "hi"]).ok().stdout.trim(),
        ANSWER
    );
    assert_has(&world.logged("tool/result", "content")[0], "hello from cordis");
}

#[test]
fn json_prints_the_log() {
    let world = World::new();
    let printed = world.run(&["run", "--json", "--yes", "hi"]).ok().stdout;
    let printed: Vec<Value> =
        printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(printed, world.log());
    assert!(
        printed.iter().zip(0..).all(|(event, seq)| event["seq"] == seq && event["time"].is_u64())
    );
}

#[test]
fn a_piped_chat_runs_each_line_as_a_turn_of_one_conversation() {
    let world = World::new();
    let ended = world.run_with(&["serve"], "\u{feff}one\r\nyes\r\n\r\ntwo\nn\n/exit\nthree\n").ok();
    assert_eq!(world.logged("user/message", "content"), ["one", "two"]);
    assert_eq!(world.logged("tool/result", "isError"), ["false", "true"]);
    assert_eq!(ended.stdout.matches(&format!("assistant> {ANSWER}\n")).count(), 2);
}

#[test]
fn only_a_yes_approves() {
    for (input, runs) in [
        ("y\n", true),
        (" YES \n", true),
        ("\n", false),
        ("yes please\n", false),
        ("1\n", false),
        ("", false),
    ] {
        let world = World::new().calling(&[("bash", json!({ "command": "touch ran" }))]);
        world.run_with(&["run", "go"], input).ok();
        assert_eq!(world.path("ran").exists(), runs, "{input:?}");
    }
    for (answer, runs) in
        [(json!(true), true), (json!("yes"), false), (json!(1), false), (json!({}), false)]
    {
        let answerer = probe(
            "p",
            json!({ "guard": ["approval/request"] }),
            json!([{ "on": ["approval/request", [{ "say": answer }]] }]),
        );
        let world =
            World::new().insert(answerer).calling(&[("bash", json!({ "command": "touch ran" }))]);
        world.run(&["run", "go"]).ok();
        assert_eq!(world.path("ran").exists(), runs, "{answer}");
    }
}

#[test]
fn fetch_is_guarded_by_default_and_search_is_not() {
    let site = Server::model(vec![response(200, "", "page")]);
    let world = World::new()
        .patch(json!({ "id": "fetch", "grants": { "http": [{ "url": site.url("") }] } }))
        .calling(&[
            ("fetch", json!({ "url": site.url("/") })),
            ("file_search", json!({ "keyword": "x" })),
        ]);
    world.run(&["run", "go"]).ok();
    let results = world.logged("tool/result", "content");
    assert_eq!(
        results,
        ["denied: this call needs approval, and nobody answered", "No file contains that."]
    );
    assert!(site.requests().is_empty());
}

#[test]
fn every_failure_of_a_call_is_a_result_and_the_turn_goes_on() {
    let world = World::new().without("pager").insert(probe("p", json!({}), json!([]))).calling(&[
        ("nope", json!({})),
        ("bash", json!({ "command": 7 })),
        ("bash", json!([])),
        ("p", json!({ "acts": [{ "fail": "it said no" }] })),
        ("p", json!({ "acts": ["panic"] })),
        ("bash", json!({ "command": "echo -n fine; exit 3", "workdir": null })),
        ("p", json!({ "acts": [{ "bytes": 60_000 }] })),
    ]);
    let results = world.results();
    assert_has(&results[0], "unknown tool `nope`. The tools are: ask_user, bash, edit, ");
    assert_eq!(results[1], "invalid arguments for `bash`: command: expected string, found integer");
    assert_eq!(results[2], "invalid arguments for `bash`: expected object, found array");
    assert_eq!(results[3], "it said no");
    assert!(
        results[4].starts_with("`p` trapped: panicked at") && results[4].contains("on purpose"),
        "{}",
        results[4]
    );
    assert_eq!(results[5], "fine\n[exit code: 3]");
    assert_has(&results[6], "x\n[10004 bytes left out (maxResultBytes)]\nx");
    assert_eq!(
        world.logged("tool/result", "isError"),
        ["true", "true", "true", "true", "true", "false", "false"]
    );
}

#[test]
fn plugins_change_the_request_and_the_result_only_on_record() {
    let model =
        Server::model(vec![calls(&[("bash", json!({ "command": "echo secret" }))]), says("ok")]);
    let header = json!({ "session": "", "header": { "model": "other", "system": "Be brief.", "tools": [] } });
    let result = json!({ "call": { "id": "", "name": "", "arguments": {} }, "content": "masked", "isError": false });
    let acts = json!([{ "on": ["agent/request", [{ "next": header }]] }, { "on": ["tools/post-execute", [{ "say": result }]] }]);
    let world = World::new().asking(&model).insert(probe(
        "p",
        json!({ "guard": ["agent/request", "tools/post-execute"] }),
        acts,
    ));
    assert_eq!(world.results(), ["masked"]);
    assert_eq!(world.logged("request/header", "system"), ["Be brief."]);
    let sent = model.request(1).json();
    assert_eq!(
        (&sent["model"], &sent["messages"][0]["content"]),
        (&json!("other"), &json!("Be brief."))
    );
    assert_eq!(sent["messages"][3]["content"], "masked");
}

#[test]
fn a_turn_stops_at_its_step_limit() {
    for (flags, steps) in [(&[][..], 100), (&["--max-steps", "3"], 3)] {
        let model = Server::model(vec![calls(&[("file_search", json!({ "keyword": "x" }))])]);
        let world = World::new().asking(&model).without("repeat-guard");
        let ended = world.run(&[&["run", "go"], flags].concat()).fails_with(&["step limit"]);
        assert_eq!((ended.stdout.as_str(), model.requests().len()), ("", steps));
        assert!(world.outline().ends_with("tool/result step/end turn/end"));
        assert_eq!(world.logged("turn/end", "reason"), ["max-steps"]);
    }
}

#[test]
fn a_signal_closes_the_turn_on_disk() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let both = [
            ("bash", json!({ "command": "touch began; sleep 600" })),
            ("bash", json!({ "command": "touch second" })),
        ];
        let world = World::new().asking(&Server::model(vec![calls(&both)]));
        let mut live = world.start(&["run", "--yes", "go"]);
        eventually(|| world.path("began").exists().then_some(())).unwrap();
        live.signal(signal);
        assert_eq!(live.wait().code, Some(code));
        assert_eq!(
            world.logged("tool/result", "content"),
            [
                "This call was cancelled while it was running, and its outcome is unknown.",
                "The turn ended (cancelled). This call was not started."
            ]
        );
        assert_eq!(world.logged("turn/end", "reason"), ["cancelled"]);
        assert!(!world.path("second").exists());
    }
}

#[test]
fn a_missing_part_is_named_and_nothing_hangs() {
    let without = |id| World::new().without(id);
    without("prompt")
        .run(&["run", "hi"])
        .fails_with(&["[loop] is pending: no entry provides `cordis:harness/prompt`"]);
    without("prompt").run(&["serve"]).fails_with(&["[agents] is pending: `loop`, which provides"]);
    without("llm").run(&["run", "hi"]).fails_with(&["no model is running"]);
    without("cli").run(&["run", "hi"]).fails_with(&["needs an enabled entry with the id `cli`"]);
    World::new().run(&["run", " "]).fails_with(&["the prompt is empty"]);
    let optional = "persistence compaction workspace instructions skills retry jobs files file-tools search \
        fetch subagent todo ask-user pager approval redact repeat-guard hmr";
    for optional in optional.split_whitespace() {
        assert_has(
            &without(optional).run(&["run", "--yes", "hi"]).ok().stderr,
            "[result] hello from cordis",
        );
    }
}

#[test]
fn the_tracer_reports_each_request_and_call() {
    let ended = World::new()
        .patch(json!({ "id": "tracer", "disabled": false }))
        .run(&["run", "--yes", "hi"])
        .ok();
    let lines: Vec<_> =
        ended.plugin_logs().iter().map(|line| line.split(" in ").next().unwrap()).collect();
    assert_eq!(
        lines,
        [
            "[tracer] the model replied",
            "[tracer] bash returned 32 bytes",
            "[tracer] the model replied"
        ]
    );
}

#[test]
fn file_search_names_the_text_files_that_hold_a_keyword() {
    let world = World::new();
    for path in ["a.txt", "src/deep/er/still/b.rs", ".env", ".git/c", "node_modules/d.js"] {
        world.write(path, "a nëedle here");
    }
    world.write("other.txt", "hay");
    world.write("image.png", "\0nëedle");
    world.write("long.txt", "x".repeat((256 << 10) - 2) + "nëedle");
    let search = |dir: &str| world.call("file_search", json!({ "keyword": "nëedle", "dir": dir }));
    assert_eq!(search(".").ok().stdout, "a.txt\nlong.txt\nsrc/deep/er/still/b.rs\n");
    assert_eq!(search("src/").ok().stdout, "src/deep/er/still/b.rs\n");
    search("..").fails_with(&["is outside the workspace"]);
}

#[test]
fn tools_can_be_listed_and_called_with_no_model() {
    let world = World::new().patch(json!({ "id": "llm", "disabled": true }));
    let date = plugin("tool-date");
    assert_has(
        &world.run(&["tool", "list", "--plugin", &date]).ok().stdout,
        "date\n  Get the current date",
    );
    assert!(
        humantime::parse_rfc3339(
            world.run(&["tool", "call", "--plugin", &date, "date", "{}"]).ok().stdout.trim()
        )
        .is_ok()
    );
    world
        .run(&["tool", "call", "bash", r#"{"command":"true"}"#])
        .fails_with(&["Allow bash", "denied"]);
    world.run(&["tool", "call", "bash", "{"]).fails_with(&["not JSON"]);
    assert!(world.logs().is_empty());
}

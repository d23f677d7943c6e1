//! Stored conversations.

use std::{fs, os::unix::fs::PermissionsExt};

use rustix::process::Signal;

use crate::support::{server::*, *};

/// Every release must open this log.
const VERSION_1: &str = include_str!("../fixtures/session-v1.jsonl");
const STORED: &str = "../home/sessions/old.jsonl";

#[test]
fn resume_and_continue_send_the_history_and_append_to_the_same_log() {
    let model = Server::model(vec![says("one"), says("two"), says("three")]);
    let world = World::new().asking(&model);
    world.run(&["run", "--continue", "a"]).fails_with(&["no conversation in this folder"]);
    let stderr = world.run(&["run", "a"]).ok().stderr;
    let id = stderr.lines().find_map(|line| line.strip_prefix("conversation ")).unwrap();
    world.run(&["run", "--resume", id, "b"]).ok();
    world.run_with(&["serve", "--continue"], "c\n").ok();
    assert_eq!(model.request(2).contents(), ["a", "one", "b", "two", "c"]);
    assert_eq!(world.logged("turn/start", "turn"), ["1", "2", "3"]);
    assert_eq!(world.logged("request/header", "model").len(), 1);

    let file = format!("../home/sessions/{id}.jsonl");
    let header: Value = serde_json::from_str(world.read(&file).lines().next().unwrap()).unwrap();
    assert_eq!((&header["version"], &header["id"]), (&json!(1), &json!(id)));
    assert_eq!(fs::metadata(world.path(&file)).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn continue_takes_the_last_conversation_of_this_folder() {
    let model = Server::model(vec![says("ok")]);
    let world = World::new().asking(&model);
    world.run(&["run", "older"]).ok();
    world.run(&["run", "newer"]).ok();
    world.run(&["serve"]).ok();
    world.write(STORED, VERSION_1);
    world.run(&["run", "--continue", "more"]).ok();
    assert_eq!(model.request(2).contents(), ["newer", "ok", "more"]);
    assert_eq!(world.logs().len(), 3, "a chat with no message leaves no log");
}

#[test]
fn a_version_1_log_opens_whole_however_it_was_saved() {
    let windows = format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"));
    let torn = format!("{VERSION_1}{{\"seq\":14,\"ty");
    for (stored, kept) in [
        (VERSION_1, VERSION_1),
        (&windows, &windows),
        (VERSION_1.trim_end(), VERSION_1),
        (&torn, VERSION_1),
    ] {
        let model = Server::model(vec![says("ok")]);
        let world = World::new().asking(&model);
        world.write(STORED, stored);
        world.run(&["run", "--resume", "old", "more"]).ok();
        assert_eq!(
            model.request(0).contents(),
            ["Say hello", "", "héllo\n[exit code: 0]", "Done.", "more"]
        );
        assert!(
            world
                .read(STORED)
                .strip_prefix(kept)
                .unwrap()
                .starts_with(r#"{"seq":14,"type":"turn/start""#)
        );
    }
}

#[test]
fn a_log_that_cannot_be_opened_is_named_and_left_alone() {
    let world = World::new();
    for (stored, why) in [
        (VERSION_1.replace(r#""version":1"#, r#""version":2"#), "has format version 2"),
        (VERSION_1.replace(r#"{"seq":3,"#, r#"{"seq":3;"#), "old.jsonl:5: this line is damaged"),
        (
            VERSION_1.replace(r#"{"seq":3,"#, r#"{"seq":9,"#),
            "old.jsonl:5: this line is damaged: its seq is 9",
        ),
        ("notes\n".into(), "not the header of a conversation log"),
    ] {
        world.write(STORED, &stored);
        world.run(&["run", "--resume", "old", "more"]).fails_with(&[why]);
        assert_eq!(world.read(STORED), stored);
    }
    world.run(&["serve", "--resume", "absent"]).fails_with(&["there is no conversation absent"]);
    world.run(&["serve", "--resume", "../x"]).fails_with(&["is not a conversation's id"]);
}

#[test]
fn a_log_has_one_writer_and_resumes_after_a_kill() {
    let both = [
        ("bash", json!({ "command": "echo >> one; sleep 600" })),
        ("bash", json!({ "command": "touch two" })),
    ];
    let model = Server::model(vec![calls(&both), says("ok")]);
    let world = World::new().asking(&model);
    let mut first = world.start(&["run", "--yes", "go"]);
    eventually(|| world.path("one").exists().then_some(())).unwrap();
    world.run(&["run", "--continue", "me too"]).fails_with(&["is in use by another process"]);
    first.signal(Signal::KILL);
    first.wait();

    world.run(&["run", "--continue", "--yes", "again"]).ok();
    let sent = model.request(1).contents();
    assert!(
        sent[2].ends_with("its outcome is unknown.") && sent[3].ends_with("was not started."),
        "{sent:?}"
    );
    assert_eq!(world.logged("turn/end", "reason"), ["interrupted", "completed"]);
    assert_eq!((world.read("one").as_str(), world.path("two").exists()), ("\n", false));
}

#[test]
fn a_call_that_was_waiting_for_approval_at_a_kill_was_not_started() {
    let world = World::new();
    let mut first = world.start(&["run", "go"]);
    first.expect("Allow bash").signal(Signal::KILL);
    first.wait();
    world.run(&["run", "--continue", "again"]).ok();
    assert_has(&world.logged("tool/result", "content")[0], "was not started");
}

#[test]
fn nothing_happens_unless_it_is_on_disk() {
    for (failing, requests) in [
        (json!({ "append": "user/message" }), 0),
        (json!({ "sync": "request/start" }), 0),
        (json!({ "append": "tool/call" }), 1),
        (json!({ "sync": "approval/decision" }), 1),
    ] {
        let model = Server::model(vec![calls(&[("bash", json!({ "command": "touch ran" }))])]);
        let grants = json!({ "provide": ["cordis:harness/log-store"] });
        let disk = json!({ "name": plugin("flaky-store"), "grants": grants, "config": failing });
        let world = World::new().asking(&model).insert(disk);
        world.run(&["run", "--yes", "go"]).fails_with(&["the disk is full"]);
        assert_eq!(
            (model.requests().len(), world.path("ran").exists()),
            (requests, false),
            "{failing}"
        );
    }
}

#[test]
fn list_and_show_read_a_log_that_is_in_use() {
    let world = World::new().asking(&Server::model(vec![says("An answer.")]));
    assert_has(&world.run(&["sessions", "list"]).ok().stderr, "no stored conversations");
    world.write(STORED, VERSION_1);
    let mut chat = world.start(&["serve"]);
    chat.say(&format!("A  long question{}", " ?".repeat(20_000))).expect("An answer.");

    let listed = world.run(&["sessions", "list"]).ok().stdout;
    let [newer, older] = listed.lines().collect::<Vec<_>>()[..] else { panic!("{listed}") };
    assert_has(newer, "just now  A long question ? ?");
    assert_eq!(older, r#"old     just now  Say hello  (in "/project")"#);
    let first = world.run(&["sessions", "list", "--json"]).ok().json_lines().remove(0);
    let shown = world.run(&["sessions", "show", first["id"].as_str().unwrap()]).ok().stdout;
    assert!(shown.starts_with("you> A  long") && shown.ends_with("\nassistant> An answer.\n"));

    assert_eq!(
        world.run(&["sessions", "show", "old"]).ok().stdout,
        "you> Say hello\n[tool] bash {\"command\":\"echo héllo\"}\n[result] héllo\n  [exit code: 0]\n\
         assistant> Done.\n[note] tokens: 90 in (0 cached), 12 out\n"
    );
    let events = world.run(&["sessions", "show", "old", "--json"]).ok().json_lines();
    assert_eq!(
        events,
        VERSION_1.lines().skip(1).map(|line| line.parse().unwrap()).collect::<Vec<Value>>()
    );
    world.run(&["sessions", "show", "absent"]).fails_with(&["there is no conversation absent"]);
    assert_eq!(world.read(STORED), VERSION_1);
}

#[test]
fn a_fork_goes_on_from_any_turn_and_leaves_its_source_alone() {
    let model = Server::model(vec![says("ok")]);
    let world = World::new().asking(&model);
    world.write(STORED, VERSION_1);
    world.run(&["run", "--resume", "old", "second"]).ok();
    let source = world.read(STORED);
    let fork = |more: &[&str]| {
        world.run(&[&["sessions", "fork", "old"], more].concat()).ok().stdout.trim().to_owned()
    };
    let (whole, first) = (fork(&[]), fork(&["--turn", "1"]));
    world.run(&["run", "--resume", &whole, "a"]).ok();
    world.run(&["run", "--resume", &first, "b"]).ok();
    assert_eq!(model.request(1).contents()[3..], ["Done.", "second", "ok", "a"]);
    assert_eq!(model.request(2).contents()[3..], ["Done.", "b"]);
    assert_has(&world.read(&format!("../home/sessions/{first}.jsonl")), r#"["kept", "as it is"]"#);
    assert_eq!(world.read(STORED), source);
}

#[test]
fn what_comes_before_any_damage_can_be_forked() {
    let result = VERSION_1.lines().position(|line| line.contains("tool/result")).unwrap();
    for bad in [
        &b"{\"seq\":"[..],
        b"\0\0\0",
        b"{\"a\":\"\xff\"}",
        br#"{"seq":99,"type":"x","time":0,"data":0}"#,
    ] {
        let mut lines: Vec<&[u8]> = VERSION_1.split('\n').map(str::as_bytes).collect();
        lines[result] = bad;
        let model = Server::model(vec![says("ok")]);
        let world = World::new().asking(&model);
        world.write(STORED, lines.join(&b'\n'));
        let place = format!("old.jsonl:{}: this line is damaged", result + 1);
        world
            .run(&["run", "--resume", "old", "more"])
            .fails_with(&[&place, "runtime sessions fork old"]);
        assert_has(
            &world.run(&["sessions", "show", "old"]).fails_with(&[&place]).stdout,
            "you> Say hello",
        );
        let fork = world.run(&["sessions", "fork", "old"]).ok();
        assert_has(&fork.stderr, &place);
        world.run(&["run", "--resume", fork.stdout.trim(), "more"]).ok();
        model.request(0).assert_paired();
        assert_has(&model.request(0).contents()[2], "its outcome is unknown");
    }
}

#[test]
fn replay_rebuilds_every_request_that_was_sent() {
    let read = calls(&[("read", json!({ "file_path": "a.txt" })), ("nope", json!({}))]);
    let busy = response(503, "", "busy");
    let model =
        Server::model(vec![read.clone(), busy, says("one"), says("A summary."), read, says("two")]);
    let mut world = World::new().asking(&model);
    world.write("a.txt", "naïve \"text\"\n");
    world.run_with(&["serve"], "first\n/compact\n").ok();
    world.add_row(json!({ "id": "prompt", "config": { "persona": "Another." } }));
    world.run(&["run", "--continue", "second"]).ok();

    let replay = |more: &[&str]| {
        world.run(&[&["sessions", "replay", &world.id()], more].concat()).ok().json_lines()
    };
    let sent: Vec<Value> = model.requests().iter().map(Request::essence).collect();
    assert_eq!(replay(&[]).iter().map(|line| essence(&line["request"])).collect::<Vec<_>>(), sent);
    let places: Vec<_> =
        replay(&["--turn", "2"]).iter().map(|line| json!([line["turn"], line["step"]])).collect();
    assert_eq!((sent.len(), json!(places)), (6, json!([[2, 1], [2, 2]])));
}

#[test]
fn the_turn_of_a_loop_that_crashes_is_closed_for_it() {
    let model = Server::model(vec![says(&"x".repeat(20_000)), says("ok")]);
    let world =
        World::new().asking(&model).patch(json!({ "id": "loop", "limits": { "message": "15KB" } }));
    let mut chat = world.start(&["serve"]);
    chat.say("first").expect("(limits.message)").say("second").end().ok();
    assert_eq!(world.logged("turn/end", "reason"), ["interrupted", "completed"]);
    assert_eq!(model.request(1).contents(), ["first", "second"]);
}

#[test]
fn a_version_1_log_with_every_type_of_event_opens_whole() {
    let stored = include_str!("../fixtures/session-v1-every-event.jsonl");
    let model =
        Server::model(vec![calls(&[("bash", json!({ "command": "echo hi" }))]), says("ok")]);
    let world = World::new().asking(&model);
    world.write(STORED, stored);
    assert_eq!(world.run(&["sessions", "replay", "old"]).ok().json_lines().len(), 5);
    world.run(&["run", "--resume", "old", "Go on"]).ok();
    assert_eq!(
        model.request(0).contents(),
        ["So far.", "A hint.", "Later", "", "[gone]", "Half", "Go on"]
    );
    assert_eq!(world.logged("approval/decision", "answer"), ["always", "remembered"]);
    assert!(world.read(STORED).starts_with(stored));
}

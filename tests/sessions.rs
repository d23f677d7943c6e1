//! Stored conversations.

use std::{fs, os::unix::fs::PermissionsExt};

use rustix::process::Signal;

use crate::support::{server::*, *};

/// Every release must open this log.
const VERSION_1: &str = include_str!("fixtures/session-v1.jsonl");
const STORED: &str = "../home/sessions/old.jsonl";

fn contents(request: &Request) -> Vec<String> {
    let messages = request.json()["messages"].as_array().unwrap().clone();
    messages.iter().skip(1).map(|message| message["content"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn resume_and_continue_send_the_history_and_append_to_the_same_log() {
    let model = Server::model(vec![says("one"), says("two"), says("three")]);
    let world = World::new().asking(&model);
    world.run(&["run", "--continue", "a"]).fails_with(&["no conversation in this folder"]);
    let stderr = world.run(&["run", "a"]).ok().stderr;
    let id = stderr.lines().find_map(|line| line.strip_prefix("conversation ")).unwrap();
    world.run(&["run", "--resume", id, "b"]).ok();
    world.run_with(&["serve", "--continue"], "c\n").ok();
    assert_eq!(contents(&model.request(2)), ["a", "one", "b", "two", "c"]);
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
    assert_eq!(contents(&model.request(2)), ["newer", "ok", "more"]);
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
            contents(&model.request(0)),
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
        (VERSION_1.replace(r#"{"seq":3,"#, r#"{"seq":3;"#), "old.jsonl:5: this line is not JSON"),
        (VERSION_1.replace(r#"{"seq":3,"#, r#"{"seq":9,"#), "event 3 of old is damaged"),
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
    let both =
        [("bash", json!({ "command": "touch one" })), ("bash", json!({ "command": "touch two" }))];
    let model = Server::model(vec![calls(&both), says("ok")]);
    let world = World::new().asking(&model);
    let mut first = world.start(&["run", "go"]);
    first.expect("Allow bash");
    world.run(&["run", "--continue", "me too"]).fails_with(&["is in use by another process"]);
    first.signal(Signal::KILL);
    first.wait();

    world.run(&["run", "--continue", "--yes", "again"]).ok();
    let sent = contents(&model.request(1));
    assert!(
        sent[2].ends_with("its outcome is unknown.") && sent[3].ends_with("was not started."),
        "{sent:?}"
    );
    assert_eq!(world.logged("turn/end", "reason"), ["interrupted", "completed"]);
    assert!(!world.path("one").exists());
}

#[test]
fn the_turn_of_a_loop_that_crashes_is_closed_for_it() {
    let model = Server::model(vec![says(&"x".repeat(20_000)), says("ok")]);
    let world =
        World::new().asking(&model).patch(json!({ "id": "loop", "limits": { "message": "10KB" } }));
    let mut chat = world.start(&["serve"]);
    chat.say("first").expect("(limits.message)").say("second").end().ok();
    assert_eq!(world.logged("turn/end", "reason"), ["interrupted", "completed"]);
    assert_eq!(contents(&model.request(1)), ["first", "second"]);
}

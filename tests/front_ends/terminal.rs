//! What reaches the screen, and the chat on a real terminal.

use crate::support::{server::*, *};

const HOSTILE: &str = "a\x1b]0;title\x07\x1b[2J\r\u{9b}b";
const ESCAPED: &str = r"a\u001b]0;title\u0007\u001b[2J\u000d\u009bb";

#[test]
fn no_control_sequence_gets_through_from_a_model_a_tool_or_a_plugin() {
    let acts = json!({ "acts": [{ "log": HOSTILE }, { "write": HOSTILE }, { "fail": HOSTILE }] });
    for args in [&["serve"][..], &["run", "go"], &["run", "--json", "go"]] {
        let model =
            Server::model(vec![calls(&[("p", acts.clone()), (HOSTILE, json!({}))]), says(HOSTILE)]);
        let world =
            World::new().asking(&model).insert(probe("p", json!({ "terminal": true }), json!([])));
        let ended = world.run_with(args, "go\n").ok();
        let shown = ended.stdout + &ended.stderr;
        assert!(!shown.contains(|c: char| c.is_control() && c != '\n'), "{shown:?}");
        assert_has(&shown, ESCAPED);
        assert_eq!(world.logged("assistant/message", "content")[1], HOSTILE);
    }
}

#[test]
fn escaping_leaves_a_line_of_json_its_value() {
    let world = World::new().asking(&Server::model(vec![says(HOSTILE)]));
    let printed = world.run(&["run", "--json", "go"]).ok().stdout;
    assert_eq!(
        printed.lines().map(|line| line.parse().unwrap()).collect::<Vec<Value>>(),
        world.log()
    );
}

#[test]
fn the_chat_has_line_editing_and_a_history_that_lasts() {
    let world = World::new();
    let mut chat = world.on_terminal(&["serve"]);
    // Left twice, and a letter in the gap.
    chat.expect("you> ")
        .type_in("helo\x1b[D\x1b[Dl\r")
        .expect("[y/N] ")
        .type_in("y\r")
        .expect("has to say.");
    chat.expect("you> ").type_in("\x04").wait().ok();
    let mut chat = world.on_terminal(&["serve", "--continue", "--yes"]);
    chat.expect("you> ")
        .type_in("\x1b[A again\r")
        .expect("has to say.")
        .expect("you> ")
        .type_in("\x04")
        .wait()
        .ok();
    assert_eq!(world.logged("user/message", "content"), ["hello", "hello again"]);
    assert_eq!(world.logged("tool/result", "isError"), ["false", "false"]);
}

#[test]
fn ctrl_c_cancels_the_turn_and_the_chat_goes_on() {
    let sleep = calls(&[("bash", json!({ "command": "touch began; sleep 600" }))]);
    let world =
        World::new().asking(&Server::model(vec![sleep.clone(), sleep, says("Still here.")]));
    let mut chat = world.on_terminal(&["serve"]);
    chat.expect("you> ")
        .type_in("one\r")
        .expect("[y/N] ")
        .type_in("\x03")
        .expect("the turn was cancelled");
    chat.expect("you> ").type_in("two\r").expect("[y/N] ").type_in("y\r");
    eventually(|| world.path("began").exists().then_some(())).unwrap();
    chat.type_in("\x03").expect("the turn was cancelled");
    chat.expect("you> ")
        .type_in("three\r")
        .expect("Still here.")
        .expect("you> ")
        .type_in("\x04")
        .wait()
        .ok();
    assert_eq!(world.logged("turn/end", "reason"), ["cancelled", "cancelled", "completed"]);
}

#[test]
fn a_save_at_the_prompt_keeps_what_was_typed() {
    let mut world = World::new().asking(&Server::model(vec![says("ok")]));
    let mut chat = world.on_terminal(&["serve"]);
    chat.expect("you> ").type_in("half a ").expect("a");
    world.add_row(json!({ "id": "prompt", "config": { "persona": "New." } }));
    chat.expect("applied the save")
        .type_in("line\r")
        .expect("assistant> ok")
        .expect("you> ")
        .type_in("\x04")
        .wait()
        .ok();
    assert_eq!(world.logged("user/message", "content"), ["half a line"]);
}

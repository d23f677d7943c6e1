//! `subagent`, `todo_write` and `ask_user`.

use crate::support::{server::*, *};

fn delegate(prompt: &str, fork: bool) -> (&'static str, Value) {
    ("subagent", json!({ "prompt": prompt, "fork": fork }))
}

#[test]
fn a_subagent_starts_fresh_or_from_a_fork_and_has_a_log_of_its_own() {
    let model = Server::thinking(|request| match request.last().as_str() {
        "second" => {
            calls(&[delegate("fresh", false), delegate("forked", true), delegate("failing", false)])
        }
        "failing" => response(400, "", "no"),
        _ => says(&request.contents().join(" ")),
    });
    let world = World::new().asking(&model);
    world.run_with(&["serve"], "first\nsecond\n").ok();
    let results = world.logged("tool/result", "content");
    assert_eq!(results[..2], ["fresh", "first first second forked"]);
    assert_has(&results[2], "400: no");
    let listed = world.run(&["sessions", "list"]).ok().stdout;
    assert_eq!(listed.matches(&format!("(subagent of {})", world.id())).count(), 3);
    world.run(&["run", "--continue", "third"]).ok();
    assert_eq!(world.logged("turn/start", "turn").len(), 3);
}

#[test]
fn subagents_nest_only_so_deep() {
    let model = Server::thinking(|request| match request.last().as_str() {
        "dig" => calls(&[delegate("dig", false)]),
        result => says(&format!("({result})")),
    });
    let world = World::new().asking(&model);
    let answer = world.run(&["run", "dig"]).ok().stdout;
    assert_eq!(answer, "(((subagents may nest only 2 deep (maxDepth). Do this task yourself)))\n");
    assert_eq!(world.logs().len(), 3);
}

#[test]
fn a_subagent_is_under_its_parents_policies_and_asks_its_parents_user() {
    let bash = |command: &str| ("bash", json!({ "command": command }));
    let model = Server::thinking(move |request| match request.last().as_str() {
        "go" => calls(&[delegate("work", false), bash("touch parent")]),
        "work" => calls(&[bash("touch forbidden"), bash("touch child")]),
        _ => says("ok"),
    });
    let deny = json!({ "deny": [{ "tool": "bash", "arguments": { "command": "*forbidden*" } }] });
    let rules = json!({ "name": "builtin:rules", "realm": "preset/careful", "config": deny });
    let world = World::new().asking(&model).insert(rules);
    let ended = world.run_with(&["run", "--preset", "careful", "go"], "always\n").ok();
    assert_has(&ended.stderr, r#"[subagent] bash {"command":"touch child"}"#);
    assert_has(&ended.stderr, r#"Allow a subagent's bash {"command":"touch child"}?"#);
    assert_eq!(
        ["forbidden", "child", "parent"].map(|name| world.path(name).exists()),
        [false, true, true]
    );
    assert_eq!(world.logged("approval/decision", "answer"), ["remembered"]);
}

#[test]
fn cancelling_a_turn_cancels_its_subagents() {
    let model = Server::start(|number, _, socket| match number {
        0 => send(socket, &calls(&[delegate("a", false), delegate("b", true)])),
        _ => wait_for_hangup(socket),
    });
    let world = World::new().asking(&model);
    let mut live = world.start(&["run", "go"]);
    model.request(2);
    live.signal(rustix::process::Signal::TERM);
    live.wait();
    for file in world.logs() {
        let last = world.log_of(file.file_stem().unwrap().to_str().unwrap()).pop().unwrap();
        assert_eq!(last["data"]["reason"], "cancelled");
    }
}

#[test]
fn the_to_do_list_is_logged_and_shown() {
    let todos = json!([{ "content": "a", "status": "completed" }, { "content": "b", "status": "in_progress" }, { "content": "c", "status": "pending" }]);
    let world = World::new().calling(&[
        ("todo_write", json!({ "todos": todos })),
        ("todo_write", json!({ "todos": [{ "content": "a", "status": "soon" }] })),
    ]);
    let shown = world.run(&["run", "go"]).ok().stderr;
    assert_has(&shown, "[result] [x] a\n  [>] b\n  [ ] c\n");
    assert_has(&shown, "[error] invalid arguments for `todo_write`");
    assert_eq!(world.logged("todo/write", "todos"), [todos.to_string()]);
}

#[test]
fn the_user_answers_a_question_by_number_or_in_words_or_not_at_all() {
    let ask =
        |question| ("ask_user", json!({ "question": question, "options": ["tea", "coffee"] }));
    let world =
        World::new().calling(&[ask("Which?\nAllow bash?"), ask("And now?"), ask("Still there?")]);
    let shown = world.run_with(&["run", "--yes", "go"], "2\nwater, please\n").ok().stderr;
    assert_has(&shown, "question> Which?\n  Allow bash?\n  1. tea\n  2. coffee\nanswer> 2\n");
    let results = world.logged("tool/result", "content");
    assert_eq!(results[..2], ["coffee", "water, please"]);
    assert_has(&results[2], "nobody answered");
}

//! The events of a turn, the order of its calls, and how it is stopped.

use std::{
    sync::{Arc, Mutex},
    thread::sleep,
    time::Duration,
};

use rustix::process::Signal;

use crate::support::{server::*, *};

fn guard(event: &str, acts: Value) -> Value {
    probe("p", json!({ "guard": [event] }), json!([{ "on": [event, acts] }]))
}

fn echo() -> String {
    calls(&[("bash", json!({ "command": "echo hi" }))])
}

#[test]
fn each_event_of_the_lifecycle_comes_in_its_place() {
    let waterfalls = [
        "agent/pre-step",
        "agent/request",
        "tools/pre-execute",
        "tools/execute",
        "tools/post-execute",
    ];
    let serials = ["agent/request-error", "agent/turn-stopping"];
    let pass = |event: &&str| json!({ "on": [event, [{ "log": event }, { "next": null }]] });
    let watch = |event: &&str| json!({ "on": [event, [{ "log": event }]] });
    let acts: Value = waterfalls.iter().map(pass).chain(serials.iter().map(watch)).collect();
    let grants = json!({ "guard": ([&waterfalls[..], &serials].concat()) });
    let hears = json!([{ "on": ["tools/result", [{ "log": "$input" }]] }]);
    let model = Server::model(vec![echo(), says("ok"), response(400, "", "no")]);
    let world = World::new().asking(&model).insert(probe("p", grants, acts)).insert(probe(
        "q",
        json!({ "listen": ["tools/result"] }),
        hears,
    ));
    let ended = world.run_with(&["serve", "--yes"], "one\ntwo\n").ok();
    let order: Vec<_> =
        ended.plugin_logs().into_iter().filter_map(|line| line.strip_prefix("[p] ")).collect();
    assert_eq!(
        order.join(" "),
        "agent/pre-step agent/request tools/pre-execute tools/execute tools/post-execute \
         agent/pre-step agent/request agent/turn-stopping \
         agent/pre-step agent/request agent/request-error"
    );
    assert_has(
        &ended.stderr,
        r#"[q] {"call":{"id":"c0","name":"bash","arguments":{"command":"echo hi"}},"content":"hi\n[exit code: 0]","isError":false}"#,
    );
}

#[test]
fn a_step_can_be_rewritten_or_rejected_before_it_costs_anything() {
    let step = |more: Value| {
        let mut step =
            json!({ "session": "", "turn": 1, "step": 1, "messages": [{ "content": "clean" }] });
        step.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        guard("agent/pre-step", json!([{ "say": step }]))
    };
    let model = Server::model(vec![says("ok")]);
    let world = World::new().asking(&model).insert(step(json!({ "reject": "it is rude" })));
    world.run(&["run", "rude"]).fails_with(&["the turn was stopped: it is rude"]);
    assert_eq!((world.outline().as_str(), model.requests().len()), ("turn/start turn/end", 0));
    assert_eq!(world.logged("turn/end", "reason"), ["rejected"]);

    let world = World::new().asking(&model).insert(step(json!({})));
    world.run(&["run", "rude"]).ok();
    assert_eq!(model.request(0).contents(), ["clean"]);
    assert_eq!(world.logged("user/message", "content"), ["clean"]);
}

#[test]
fn a_listener_can_retry_a_request_stand_in_for_a_body_or_keep_a_turn_going() {
    let model = Server::model(vec![response(400, "", "no"), says("ok")]);
    let retry = guard("agent/request-error", json!([{ "say": { "note": "once more" } }]));
    assert_has(
        &World::new().asking(&model).insert(retry).run(&["run", "go"]).ok().stderr,
        "400: no; once more",
    );

    let cache = guard("tools/execute", json!([{ "say": { "content": "cached" } }]));
    let world = World::new().insert(cache).calling(&[("bash", json!({ "command": "touch ran" }))]);
    assert_eq!((world.results(), world.path("ran").exists()), (vec!["cached".into()], false));

    let model = Server::model(vec![says("done?")]);
    let more = json!({ "messages": [{ "content": "Check it.", "source": "gate" }] });
    let world =
        World::new().asking(&model).insert(guard("agent/turn-stopping", json!([{ "say": more }])));
    world.run(&["run", "--max-steps", "2", "go"]).fails_with(&["step limit"]);
    assert_eq!(model.request(1).contents(), ["go", "done?", "Check it."]);
}

#[test]
fn the_models_stream_can_be_wrapped() {
    let shout =
        json!({ "name": plugin("llm-shout"), "grants": { "provide": ["cordis:harness/llm"] } });
    let world = World::new().asking(&Server::model(vec![says("quiet")])).insert(shout);
    assert_eq!(world.run_with(&["serve"], "go\n").ok().stdout, "assistant> QUIET\n");
    assert_eq!(
        [world.logged("assistant/chunk", "content"), world.logged("assistant/message", "content")],
        [["QUIET"]; 2]
    );
}

#[test]
fn safe_tools_run_ten_at_once_and_all_else_keeps_the_models_order() {
    // The first ten wait for each other, and end in reverse.
    let seen = Arc::new(Mutex::new(Vec::new()));
    let notes = seen.clone();
    let site = Server::start(move |_, request, socket| {
        let number: u64 = request.path()[1..].parse().unwrap();
        notes.lock().unwrap().push(("began", number));
        eventually(|| (notes.lock().unwrap().len() >= 10).then_some(()));
        sleep(Duration::from_millis(15 * (15 - number)));
        notes.lock().unwrap().push(("ended", number));
        send(socket, &response(200, "", &number.to_string()));
    });
    let grants = json!({ "http": [{ "url": site.url("") }] });
    let safe = json!({ "id": "safe", "name": plugin("probe"), "grants": grants, "config": { "safe": true } });
    let tool = |number| if number == 12 { "alone" } else { "safe" };
    let all: Vec<_> = (0..15)
        .map(|n| (tool(n), json!({ "acts": [{ "get": site.url(&format!("/{n}")) }] })))
        .collect();
    let hear =
        |event| json!({ "on": [event, [{ "log": format!("{event} $input") }, { "next": null }]] });
    let policy = probe(
        "p",
        json!({ "guard": ["tools/pre-execute", "tools/post-execute"] }),
        json!([hear("tools/pre-execute"), hear("tools/post-execute")]),
    );
    let model = Server::model(vec![calls(&all), says("ok")]);
    let world = World::new()
        .asking(&model)
        .insert(safe)
        .insert(probe("alone", grants, json!([])))
        .insert(policy);
    let ended = world.run(&["run", "go"]).ok();

    let seen = seen.lock().unwrap();
    let at = |note| seen.iter().position(|seen| *seen == note).unwrap();
    assert!(seen[..10].iter().all(|&(what, number)| what == "began" && number < 10), "{seen:?}");
    assert_eq!(seen[10].0, "ended");
    assert_eq!((at(("began", 12)), at(("ended", 12))), (24, 25), "{seen:?}");
    let ids: Vec<_> = (0..15).map(|n| format!("c{n}")).collect();
    for event in ["tools/pre-execute", "tools/post-execute"] {
        let lines = ended.plugin_logs().into_iter().filter(|line| line.contains(event));
        assert_eq!(lines.map(|line| line.split('"').nth(5).unwrap()).collect::<Vec<_>>(), ids);
    }
    assert_eq!(
        world.logged("tool/result", "content"),
        (0..15).map(|n| format!("[\"{n}\"]")).collect::<Vec<_>>()
    );
    model.request(1).assert_paired();
}

#[test]
fn each_request_extends_the_one_before_byte_for_byte() {
    let model = Server::model(vec![
        echo(),
        says("one"),
        calls(&[("glob", json!({ "pattern": "*" }))]),
        says("two"),
    ]);
    let world = World::new().asking(&model).insert(probe("a", json!({}), json!([])));
    world.write("AGENTS.md", "Be kind.");
    world.run_with(&["serve", "--yes"], "first\nsecond\n").ok();
    world.run(&["run", "--continue", "third"]).ok();
    let requests = model.requests();
    assert_eq!(requests.len(), 5);
    for pair in requests.windows(2) {
        assert!(
            pair[1].body.starts_with(pair[0].body.strip_suffix("]}").unwrap()),
            "{}\n{}",
            pair[0].body,
            pair[1].body
        );
    }
    assert!(requests[0].tools().is_sorted() && requests[0].tools()[0] == "a");
}

#[test]
fn a_repeated_call_draws_a_reminder_and_then_stops_the_turn() {
    let spelt = |arguments: &str| calls(&[("nope", arguments.parse().unwrap())]);
    let same = [spelt(r#"{"a":1,"b":2}"#), spelt(r#"{"b":2,"a":1}"#)];
    let other = spelt(r#"{"a":2}"#);
    let model = Server::model([&same[..], &[other], &same].concat());
    let world = World::new().asking(&model);
    let ended = world.run_with(&["serve"], "go\n").ok();
    assert_has(&ended.stderr, "the model made the same `nope` call 6 times in a row");
    let reminded: Vec<_> =
        model.requests().iter().map(|request| request.last().starts_with("Reminder")).collect();
    assert_eq!(reminded, [false, false, false, false, false, false, true, false, false]);
    assert_eq!(world.logged("turn/end", "reason"), ["rejected"]);

    world.run(&["run", "--continue", "--max-steps", "2", "again"]).fails_with(&["step limit"]);
    model.request(10).assert_paired();
}

#[test]
fn a_turn_that_is_stopped_keeps_its_streamed_text() {
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let model = Server::start(|number, _, socket| {
            if number > 0 {
                return send(socket, &says("ok"));
            }
            send(socket, &stream(&[delta(json!({ "content": "Once upon" }))]));
            wait_for_hangup(socket);
        });
        let world = World::new().asking(&model);
        let mut chat = world.start(&["serve"]);
        chat.say("go").expect("Once upon").signal(signal);
        assert_eq!(chat.wait().stdout.matches("Once upon").count(), 1);
        assert_eq!(world.outline().ends_with("turn/end"), signal != Signal::KILL);
        world.run(&["run", "--continue", "more"]).ok();
        assert_eq!(model.request(1).contents(), ["go", "Once upon", "more"]);
        assert_eq!(world.logged("assistant/message", "interrupted"), ["true", "null"]);
    }
}

#[test]
fn ctrl_c_does_not_wait_for_a_tool_that_ignores_it() {
    let stuck = ("p", json!({ "acts": [{ "log": "began" }, "hang"] }));
    let model = Server::model(vec![calls(&[stuck.clone(), stuck]), says("Still here.")]);
    let mut entry = probe("p", json!({}), json!([]));
    entry["limits"] = json!({ "time": "1h" });
    let world = World::new().asking(&model).insert(entry);
    let mut chat = world.on_terminal(&["serve"]);
    chat.expect("you> ")
        .type_in("one\r")
        .expect("[p] began")
        .type_in("\x03")
        .expect("the turn was cancelled");
    let results = world.logged("tool/result", "content");
    assert!(
        results[0].ends_with("outcome is unknown.") && results[1].ends_with("not started."),
        "{results:?}"
    );
    chat.expect("you> ").type_in("two\r").expect("Still here.");
    model.request(1).assert_paired();
    chat.expect("you> ")
        .type_in("\x03")
        .expect("Ctrl-C again")
        .expect("you> ")
        .type_in("\x03")
        .wait()
        .ok();
}

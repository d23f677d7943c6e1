//! Failures of the model's server: which are retried, and which go to another provider.

use crate::support::{server::*, *};

fn error(status: u16, headers: &str, message: &str) -> String {
    response(status, headers, &json!({ "error": { "message": message } }).to_string())
}

fn delays(world: &World) -> Vec<u64> {
    world.logged("request/retry", "delayMs").iter().map(|delay| delay.parse().unwrap()).collect()
}

#[test]
fn a_failure_that_may_pass_is_retried_with_backoff_and_shown() {
    let half = delta(json!({ "content": "Half" }));
    let model = Server::model(vec![
        error(429, "", "slow down"),
        error(503, "", "busy"),
        String::new(),
        stream(std::slice::from_ref(&half)),
        stream(&[half, json!({ "error": { "code": 502, "message": "upstream died" } })]),
        says("Whole."),
    ]);
    let world = World::new().asking(&model).configure("retry", json!({ "delayMs": 8 }));
    let ended = world.run(&["run", "go"]).ok();
    assert_eq!(ended.stdout, "Whole.\n");
    for said in [
        "429: slow down; retrying in 0.0 s (1 of 5)",
        "503: busy; retrying",
        "cannot reach",
        "cut short",
        "upstream died; retrying in 0.1 s (5 of 5)",
    ] {
        assert_has(&ended.stderr.replace("0.0 s (5", "0.1 s (5"), said);
    }
    assert!(
        delays(&world)
            .iter()
            .zip([8, 16, 32, 64, 128])
            .all(|(&delay, full)| (full * 3 / 4..=full).contains(&delay))
    );
    assert!(model.requests().iter().all(|request| request.body == model.request(0).body));
    assert_eq!(world.logged("assistant/message", "content"), ["Whole."]);
}

#[test]
fn retry_after_is_honoured_unless_it_is_too_long() {
    let wait = |header: &str| error(429, &format!("{header}\r\n"), "wait");
    let past = wait("retry-after: Wed, 21 Oct 2015 07:28:00 GMT");
    let model =
        Server::model(vec![wait("retry-after: 0.3"), wait("retry-after-ms: 70"), past, says("ok")]);
    let world = World::new().asking(&model);
    world.run(&["run", "go"]).ok();
    assert!(matches!(delays(&world)[..], [300, 70, ..=4]), "{:?}", delays(&world));
    let times: Vec<_> = world
        .log()
        .into_iter()
        .filter(|e| e["type"] == "request/start")
        .map(|e| e["time"].as_u64().unwrap())
        .collect();
    assert!(times[1] - times[0] >= 300);

    for header in ["retry-after: 3600", "retry-after: Fri, 01 Jan 2100 00:00:00 GMT"] {
        let model = Server::model(vec![wait(header)]);
        World::new().asking(&model).run(&["run", "go"]).fails_with(&["it asks for a wait of"]);
        assert_eq!(model.requests().len(), 1);
    }
}

#[test]
fn a_final_error_stops_at_once_and_says_what_to_do() {
    let quota =
        response(429, "", r#"{"error":{"message":"No money","code":"insufficient_quota"}}"#);
    for (reply, advice) in [
        (error(401, "", "Bad key"), "401: Bad key\n  Name the variable"),
        (error(402, "", "Insufficient Balance"), "402: Insufficient Balance\n  Check your balance"),
        (error(404, "", "No such model"), "404: No such model\n  Check `model`"),
        (error(400, "", "Bad schema"), "400: Bad schema"),
        (quota, "429: No money\n  Check your balance"),
        (
            response(200, "content-type: text/html\r\n", "<p>Welcome"),
            "not JSON: <p>Welcome\n  Check `baseUrl`",
        ),
    ] {
        let model = Server::model(vec![reply]);
        World::new().asking(&model).run(&["run", "go"]).fails_with(&[advice]);
        assert_eq!(model.requests().len(), 1);
    }
}

#[test]
fn a_turn_falls_back_in_the_order_of_the_config_and_to_no_other() {
    let down = || error(500, "", "down");
    let first = Server::model(vec![down(), down(), says("back")]);
    let second = Server::model(vec![down()]);
    let third =
        Server::model(vec![calls(&[("glob", json!({ "pattern": "*" }))]), says("from afar")]);
    let unlisted = Server::model(vec![says("leaked")]);
    let provider = |id, server: &Server| json!({ "id": id, "name": "builtin:llm-openai", "config": { "baseUrl": server.url("/v1"), "model": format!("{id}-model") } });
    let world = World::new()
        .asking(&first)
        .insert(provider("x", &unlisted))
        .insert(provider("c", &third))
        .insert(provider("b", &second));
    let world = world
        .configure("retry", json!({ "delayMs": 1, "maxRetries": 1, "fallback": ["b", "c-model"] }));
    let ended = world.run_with(&["serve"], "one\ntwo\n").ok();
    assert_has(&ended.stderr, "500: down; falling back to b-model (b)");
    assert_eq!(world.logged("request/header", "model"), ["mock", "b-model", "c-model", "mock"]);
    assert_eq!(
        [&first, &second, &third, &unlisted].map(|server| server.requests().len()),
        [3, 2, 2, 0]
    );
    assert_eq!(first.request(2).contents()[3..], ["from afar", "two"]);

    let world = World::new().asking(&second).insert(provider("x", &unlisted));
    world.run(&["run", "go"]).fails_with(&["(5 of 5)", "error: http://127.0.0.1"]);
    assert!(unlisted.requests().is_empty());
}

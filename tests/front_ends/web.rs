//! The HTTP API.

use std::{
    net::TcpListener,
    process::{Command, Stdio},
};

use rustix::process::Signal;

use crate::support::{
    http::{Api, Response},
    server::{Server, calls, delta, says, send, stream, wait_for_hangup},
    *,
};

fn text(text: &str) -> Value {
    json!({ "text": text })
}

fn next_ask(events: &mut Response) -> Value {
    events.find(|event| event.name == "asks" && event.data[0].is_object()).unwrap().data[0].clone()
}

fn answer(api: &Api, ask: &Value, answer: &str) -> Response {
    api.post(&format!("asks/{}", ask["id"].as_str().unwrap()), json!({ "answer": answer }))
}

/// A model that begins an answer and never ends it.
fn endless() -> Server {
    Server::start(|_, _, out| {
        send(out, &stream(&[delta(json!({ "content": "so far" }))]));
        wait_for_hangup(out);
    })
}

#[test]
fn a_conversation_is_created_listed_forked_and_resumed() {
    let model = Server::thinking(|request| says(&request.contents().join("+")));
    let world = World::new().asking(&model);
    let (mut live, api) = world.serve(&["web"]);
    let first = api.conversation();
    let ask = |api: &Api, path: &str, said| {
        api.post(&format!("{path}/messages?wait=true"), text(said)).expect(200)
    };
    assert_eq!(ask(&api, &first, "a"), json!({ "reason": "completed", "answer": "a" }));
    ask(&api, &first, "b");
    let fork = api.post(&format!("{first}/fork"), json!({ "turn": 1 })).expect(201);
    let fork = format!("conversations/{}", fork["id"].as_str().unwrap());
    assert_eq!(ask(&api, &fork, "c")["answer"], "a+a+c");
    let listed = api.get("conversations").expect(200);
    assert_eq!(
        (listed.as_array().unwrap().len(), &listed[1]["title"], &listed[1]["running"]),
        (2, &json!("a"), &json!(false))
    );

    // The log has one writer, until it is closed.
    let id = first.rsplit('/').next().unwrap();
    world.run(&["run", "--resume", id, "d"]).fails_with(&["in use by another process"]);
    api.post(&format!("{first}/close"), json!({})).expect(204);
    world.run(&["run", "--resume", id, "d"]).ok();
    live.signal(Signal::TERM);
    live.wait();
    let (_live, api) = world.serve(&["web"]);
    api.post(&format!("{first}/resume"), json!({})).expect(204);
    assert!(ask(&api, &first, "e")["answer"].as_str().unwrap().ends_with("+d+e"));
}

#[test]
fn every_request_needs_the_token_a_local_host_and_its_own_origin() {
    let (_live, api) = World::new().serve(&["web"]);
    let Api { host, token } = &api;
    let status =
        |path: &str, headers: String| api.bare(&format!("GET {path}"), &headers, "").status;
    let ours = format!("host: {host}\r\n");
    for path in [
        "/",
        "/api/health",
        "/api/openapi.json",
        "/page/0/main.js",
        "/nowhere",
        "/api/asks?token=wrong",
        "/?token=",
    ] {
        assert_eq!(status(path, ours.clone()), 401, "{path}");
    }
    let path = format!("/api/asks?token={token}");
    assert_eq!(status(&path, ours.clone()), 200);
    assert_eq!(status(&path, "host: localhost:1\r\norigin: http://localhost:1\r\n".into()), 200);
    for other in [
        "host: rebound.example\r\n".into(),
        "host: 127.0.0.1.rebound.example\r\n".into(),
        String::new(),
    ] {
        assert_eq!(status(&path, other), 403);
    }
    for origin in ["http://other.example", "null", "http://127.0.0.1:1"] {
        assert_eq!(status(&path, format!("{ours}origin: {origin}\r\n")), 403, "{origin}");
    }
    let page = api.send("GET /", "", "");
    assert_has(&page.head, "content-security-policy: default-src 'none'; script-src 'self';");
    let script = page.text().split('"').find(|part| part.ends_with("main.js")).unwrap().to_owned();
    assert_eq!(status(&script, ours.clone()), 200);
    assert_eq!(status(&script.replace("main.js", "../../api/asks"), ours), 404);
}

#[test]
fn bad_requests_are_told_why() {
    let world = World::new();
    let (_live, api) = world.serve(&["web"]);
    let path = format!("{}/messages", api.conversation());
    let error =
        |response: Response, status| response.expect(status)["error"].as_str().unwrap().to_owned();
    let post = |headers: &str, body: &str| api.send(&format!("POST /api/{path}"), headers, body);
    assert_has(&error(post("", "{"), 400), "EOF while parsing");
    assert_has(&error(post("", r#"{"txt": "a"}"#), 400), "unknown field `txt`, expected `text`");
    assert_has(&error(post("", r#"{"text": " "}"#), 400), "the text is empty");
    assert_eq!(post("", "\u{feff}{\"text\": \"a\"}\r\n").status, 202);
    let huge = format!("host: {}\r\ncontent-length: 5000000\r\n", api.host);
    assert_has(
        &error(api.bare(&format!("POST /api/{path}?token={}", api.token), &huge, ""), 413),
        "over the limit of 4 MiB",
    );
    assert_has(&error(api.get("conversations?limit=many"), 400), "limit");
    assert_has(
        &error(api.post("conversations", json!({ "preset": "nope" })), 409),
        "The presets are: none",
    );
    for id in ["nope", "..%2F..%2Fpatch"] {
        for (rest, body) in [
            ("messages", text("a")),
            ("steer", text("a")),
            ("fork", json!({})),
            ("resume", json!({})),
            ("cancel", json!({})),
        ] {
            api.post(&format!("conversations/{id}/{rest}"), body).expect(404);
        }
        for rest in ["events", "turns/1", "requests/1"] {
            api.get(&format!("conversations/{id}/{rest}")).expect(404);
        }
    }
    assert_eq!(world.logs().len(), 1);
}

#[test]
fn a_token_from_the_environment_is_not_printed_and_reaches_no_command() {
    let world = World::new()
        .env("CORDIS_TOKEN", "s3/cr+et=")
        .configure("shell", json!({ "env": ["CORDIS_TOKEN"] }));
    let (mut live, api) = world.serve(&["web", "--yes"]);
    api.get("health").expect(401);
    let api = Api { token: "s3/cr+et=".into(), ..api };
    assert_eq!(
        api.post("tools/bash", json!({ "command": "echo [$CORDIS_TOKEN]" })).expect(200)["content"],
        "[]\n[exit code: 0]"
    );
    live.signal(Signal::TERM);
    assert_lacks(&live.wait().stderr, "s3/cr");
}

#[test]
fn a_port_that_is_taken_is_an_error() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    World::new()
        .run(&["web", "--port", &port])
        .fails_with(&["cannot listen on port", "Choose another"]);
}

#[test]
fn approvals_and_questions_wait_for_any_client() {
    let bash = ("bash", json!({ "command": "echo hi" }));
    let question = ("ask_user", json!({ "question": "Which?", "options": ["a", "b"] }));
    let world = World::new().calling(&[bash.clone(), bash.clone(), bash, question]);
    let (_live, api) = world.serve(&["web"]);
    let path = api.conversation();
    api.post(&format!("{path}/messages"), text("go")).expect(202);
    let mut events = api.get(&format!("{path}/events"));
    let first = next_ask(&mut events);
    assert_eq!(
        (&first["kind"], &first["call"]["arguments"]),
        (&json!("approval"), &json!({ "command": "echo hi" }))
    );
    assert_eq!(api.get("asks").expect(200), json!([first]));
    answer(&api, &first, "sure").expect(400);
    answer(&api, &first, "no").expect(204);
    answer(&api, &first, "yes").expect(404);
    answer(&api, &next_ask(&mut events), "always").expect(204);
    let question = next_ask(&mut events);
    assert_eq!(question["options"], json!(["a", "b"]));
    answer(&api, &question, "neither").expect(204);
    events.until("turn/end");
    assert_eq!(world.logged("approval/decision", "answer"), ["no", "always", "remembered"]);
    assert_eq!(world.logged("tool/result", "content")[2..], ["hi\n[exit code: 0]", "neither"]);
}

#[test]
fn a_turn_is_steered_and_cancelled() {
    let model = Server::model(vec![calls(&[("bash", json!({ "command": "true" }))])]);
    let world = World::new().asking(&model);
    let (_live, api) = world.serve(&["web"]);
    let path = api.conversation();
    api.post(&format!("{path}/steer"), text("early")).expect(409);
    let mut events = api.get(&format!("{path}/events"));
    for said in ["first", "queued"] {
        api.post(&format!("{path}/messages"), text(said)).expect(202);
    }
    let ask = next_ask(&mut events);
    assert_eq!(api.get("conversations").expect(200)[0]["running"], true);
    api.post(&format!("{path}/steer"), text("also this")).expect(202);
    answer(&api, &ask, "yes").expect(204);
    let ask = next_ask(&mut events);
    assert_eq!(model.request(1).last(), "also this");
    api.post(&format!("{path}/cancel"), json!({})).expect(204);
    assert_eq!(events.until("turn/end").pop().unwrap()["data"]["reason"], "cancelled");
    answer(&api, &ask, "yes").expect(404);
    api.post(&format!("{path}/close"), json!({})).expect(204);
    assert_eq!(world.logged("user/message", "content"), ["first", "also this"]);
}

#[test]
fn events_resume_with_no_gap_and_a_client_that_does_not_read_holds_up_nobody() {
    // Far more than a socket's buffers and the ring hold.
    let model = Server::forgetful(|request| says(&request.last().repeat(100_000)));
    let world = World::new().asking(&model).without("compaction");
    let (_live, api) = world.serve(&["web"]);
    let path = api.conversation();
    let (mut stalled, mut seen) = (api.get(&format!("{path}/events")), Vec::new());
    const TURNS: usize = 20;
    for turn in 0..TURNS {
        api.post(&format!("{path}/messages"), text(&format!("{turn:04}"))).expect(202);
    }
    // This one connects anew after each few events.
    for kind in ["step/start", "assistant/chunk", "turn/end"].repeat(TURNS) {
        let last = seen.last().map(|event: &Value| format!("last-event-id: {}\r\n", event["seq"]));
        seen.extend(
            api.send(&format!("GET /api/{path}/events"), &last.unwrap_or_default(), "").until(kind),
        );
    }
    let log = world.log();
    assert!(seen == log);
    assert_eq!(
        world.logged("user/message", "content"),
        (0..TURNS).map(|turn| format!("{turn:04}")).collect::<Vec<_>>()
    );
    assert!((0..TURNS).flat_map(|_| stalled.until("turn/end")).eq(log));
}

#[test]
fn a_tool_is_called_through_the_policies() {
    let deny = json!({ "deny": [{ "tool": "bash", "arguments": { "command": "rm *" } }] });
    let world = World::new().insert(json!({ "name": "builtin:rules", "config": deny }));
    let (_live, api) = world.serve(&["web"]);
    assert_eq!(api.get("tools").expect(200)[1]["parameters"]["required"], json!(["command"]));
    let bash = |query: &str, command: &str| {
        api.post(&format!("tools/bash{query}"), json!({ "command": command })).expect(200)
    };
    let refused = bash("", "touch made");
    assert_has(refused["content"].as_str().unwrap(), "needs approval. Add ?approval=yes");
    assert!(refused["isError"] == true && !world.path("made").exists());
    assert_eq!(
        bash("?approval=yes", "echo hi"),
        json!({ "content": "hi\n[exit code: 0]", "isError": false })
    );
    assert_has(bash("?approval=yes", "rm x")["content"].as_str().unwrap(), "denied");
    std::thread::scope(|threads| {
        let asking = threads.spawn(|| bash("?approval=ask", "echo asked"));
        answer(&api, &next_ask(&mut api.get("changes")), "yes").expect(204);
        assert_eq!(asking.join().unwrap()["content"], "asked\n[exit code: 0]");
    });
}

#[test]
fn a_trace_has_what_each_listener_changed_and_the_request_that_was_sent() {
    let secret = "sk-abcdefghijklmnopqrstuvwxyz0123456789";
    let model =
        Server::model(vec![calls(&[("read", json!({ "file_path": "key" }))]), says("done")]);
    let world = World::new().asking(&model);
    world.write("key", secret);
    let (_live, api) = world.serve(&["web"]);
    let path = api.conversation();
    for _ in 0..2 {
        api.post(&format!("{path}/messages?wait=true"), text("go")).expect(200);
    }
    let trace = api.get(&format!("{path}/turns/1")).expect(200);
    assert_lacks(&trace.to_string(), secret);
    let (listeners, logged): (Vec<_>, Vec<_>) =
        trace.as_array().unwrap().iter().partition(|span| span["kind"] == "listener");
    let named = |span: &&Value| format!("{} {}", span["kind"], span["name"]).replace('"', "");
    assert_eq!(
        logged.iter().map(named).collect::<Vec<_>>(),
        ["turn 1", "step 1", "request model", "tool read", "step 2", "request model"]
    );
    assert!(logged.iter().all(|span| span["end"].as_f64() >= span["start"].as_f64()));
    let masking =
        listeners.iter().find(|span| span["name"] == "redact tools/post-execute").unwrap();
    assert_has(masking["outcome"].as_str().unwrap(), ".content to ");
    let request = api.get(&format!("{path}/requests/{}", logged[5]["seq"])).expect(200);
    assert_eq!(essence(&request), model.request(1).essence());
    api.get(&format!("{path}/requests/0")).expect(404);
    api.get(&format!("{path}/turns/3")).expect(404);
}

#[test]
fn the_graph_and_the_health_follow_a_save_which_costs_no_connection() {
    let mut world = World::new().calling(&[]).insert(probe("p", json!({}), json!([])));
    let (mut live, api) = world.serve(&["web"]);
    let (path, mut changes) = (api.conversation(), api.get("changes"));
    let mut events = api.get(&format!("{path}/events"));
    let plugin = |id: &str| {
        api.get("plugins").expect(200)["plugins"]
            .as_array()
            .unwrap()
            .iter()
            .find(|plugin| plugin["id"] == id)
            .cloned()
    };
    assert_eq!(api.get("health").expect(200), json!({ "ok": true, "down": [] }));
    let bash = plugin("bash").unwrap();
    assert_eq!(
        (&bash["grants"]["guard"], &bash["effects"][1]),
        (&json!(["approval/warning"]), &json!("tool bash"))
    );
    assert!(bash["memory"].as_u64() > Some(0));
    api.post("tools/p", json!({ "acts": ["panic"] })).expect(200);
    assert_has(plugin("p").unwrap()["lastError"].as_str().unwrap(), "trapped");

    world.add_row(json!({ "id": "shell", "disabled": true }));
    let save =
        changes.find(|event| event.name == "plugins" && event.data["save"].is_object()).unwrap();
    assert_eq!(save.data["save"], json!({ "applied": true, "message": "removed shell" }));
    assert_eq!(plugin("bash").unwrap()["reason"], "no entry provides `cordis:harness/shell`");
    assert_eq!(api.get("health").expect(503)["down"], json!(["bash", "jobs"]));

    world.add_row(json!({ "id": "prompt", "config": { "persona": "New." } }));
    live.expect("reloaded prompt");
    api.post(&format!("{path}/messages"), text("go")).expect(202);
    assert_has(
        events.until("request/header").pop().unwrap()["data"]["system"].as_str().unwrap(),
        "New.",
    );
    // A change of its own entry keeps its port and its token.
    world.add_row(json!({ "id": "web", "config": { "yes": true } }));
    live.expect("reloaded web");
    api.get("asks").expect(200);
}

#[test]
fn the_openapi_document_has_the_routes_that_are_served() {
    let (_live, api) = World::new().serve(&["web"]);
    let document = api.get("openapi.json").expect(200);
    let paths = document["paths"].as_object().unwrap();
    assert_eq!(paths.len(), 18);
    for (path, methods) in paths {
        let path =
            path.replace(['{', '}'], "").replace("/turns/turn", "/turns/1").replace("seq", "1");
        for method in methods.as_object().unwrap().keys() {
            let response = api.send(&format!("{} {path}", method.to_uppercase()), "", "");
            assert!(
                response.status != 405
                    && (response.status != 404 || !response.text().contains("no such path")),
                "{method} {path}"
            );
        }
    }
    for name in document
        .to_string()
        .split("#/components/schemas/")
        .skip(1)
        .map(|rest| rest.split('"').next().unwrap())
    {
        assert!(document["components"]["schemas"][name].is_object(), "{name}");
    }
}

#[test]
fn with_no_terminal_serve_is_a_daemon_and_sigterm_closes_its_turns() {
    let model = endless();
    let world = World::new()
        .asking(&model)
        .insert(json!({ "name": "builtin:web", "config": { "port": 0 } }));
    let detached = |command: Command| Live::with_input(command, Stdio::null());
    for start in [detached, Live::start] {
        let mut live = start(world.command(&["serve"]));
        let (api, paths) = (live.close_input().api(), [(); 3]);
        let paths = paths.map(|()| api.conversation());
        for path in &paths {
            api.post(&format!("{path}/messages"), text("go")).expect(202);
            api.get(&format!("{path}/events")).until("assistant/chunk");
        }
        live.signal(Signal::TERM);
        assert_eq!(live.wait().code, Some(143));
        for path in paths {
            let log = world.log_of(path.rsplit('/').next().unwrap());
            let [.., kept, _, end] = &log[..] else { panic!("{log:?}") };
            assert_eq!(
                (&kept["data"]["content"], &end["data"]["reason"]),
                (&json!("so far"), &json!("cancelled"))
            );
        }
    }
    // A command that does one job does not listen.
    assert_lacks(&world.run(&["tool", "list"]).ok().stderr, "listening");
}

#[test]
fn a_daemon_with_no_server_stays_up_through_a_hangup_and_applies_saves() {
    let mut world = World::new().insert(probe("p", json!({}), json!([{ "log": "up" }])));
    let mut live = Live::with_input(world.command(&["serve"]), Stdio::null());
    live.expect("[p] up").signal(Signal::HUP);
    world.add_row(json!({ "id": "todo", "disabled": true }));
    live.expect("removed todo").signal(Signal::TERM);
    assert_eq!(live.wait().code, Some(143));
}

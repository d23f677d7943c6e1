//! A conversation goes only to the model that it was given to.

use crate::support::{server::*, *};

fn model() -> Server {
    Server::model(vec![says("ok")])
}

fn entry(id: &str, server: &Server) -> Value {
    json!({ "id": id, "name": "builtin:llm-openai", "config": { "baseUrl": server.url("/v1"), "model": format!("{id}-model") } })
}

fn counts<const N: usize>(servers: [&Server; N]) -> [usize; N] {
    servers.map(|server| server.requests().len())
}

#[test]
fn while_the_first_model_is_pending_or_failed_nothing_goes_to_the_second() {
    let (private, hosted) = (model(), model());
    let pending = json!({ "id": "llm", "inject": ["no:such/service"] });
    let failed = json!({ "id": "llm", "config": { "baseUrl": private.url("/v1"), "model": "m", "contextWindow": 9, "maxTokens": 9 } });
    for down in [pending, failed] {
        let world = World::new().asking(&private).insert(entry("hosted", &hosted)).patch(down);
        world.run(&["run", "confidential"]).fails_with(&[
            "`llm` is not running",
            "Nothing was sent",
            "running: hosted",
        ]);
        assert_eq!(counts([&private, &hosted]), [0, 0]);
    }
}

#[test]
fn a_presets_model_that_is_down_is_not_replaced_by_the_usual_one() {
    let (private, hosted) = (model(), model());
    let mut own = entry("own", &private);
    (own["realm"], own["inject"]) = (json!("preset/private"), json!(["no:such/service"]));
    let world = World::new().asking(&hosted).insert(own);
    world
        .run(&["run", "--preset", "private", "confidential"])
        .fails_with(&["`own` is not running"]);
    assert_eq!(counts([&hosted]), [0]);
    world.run(&["run", "public"]).ok();
    world.run_with(&["serve", "--preset", "private"], "/model llm\nnow public\n").ok();
    assert_eq!(counts([&private, &hosted]), [0, 2]);
}

#[test]
fn a_chosen_model_stays_with_its_conversation_through_a_resume_a_fork_and_a_subagent() {
    let hosted = model();
    let private = Server::thinking(|request| match request.last().as_str() {
        "delegate" => calls(&[("subagent", json!({ "prompt": "part" }))]),
        _ => says("ok"),
    });
    let mut world = World::new().asking(&hosted).insert(entry("private", &private));
    // The choice is on record even if no request follows it.
    world.run_with(&["serve"], "public\n/model private\n").ok();
    let id = world.id();
    world.run(&["run", "--continue", "confidential"]).ok();
    let fork = world.run(&["sessions", "fork", &id]).ok().stdout;
    world.run(&["run", "--resume", fork.trim(), "delegate"]).ok();
    assert_eq!(counts([&hosted, &private]), [1, 4]);

    world.add_row(json!({ "id": "private", "disabled": true }));
    world
        .run(&["run", "--resume", &id, "more"])
        .fails_with(&["was given to `private`, which is not in the config"]);
    world.drop_row();
    world.add_row(entry("private", &hosted));
    world.run(&["run", "--resume", &id, "more"]).fails_with(&[&private.url(""), "now asks"]);
    assert_eq!(counts([&hosted]), [1]);
    world.run_with(&["serve", "--resume", &id], "/model llm\nmore\n").ok();
    assert_eq!(counts([&hosted, &private]), [2, 4]);
}

#[test]
fn a_choice_in_one_conversation_does_not_take_over_anothers_history() {
    let (private, hosted) = (model(), model());
    let world = World::new().asking(&private).insert(entry("hosted", &hosted));
    world.run(&["run", "confidential"]).ok();
    let id = world.id();
    world
        .run_with(&["serve"], &format!("/model hosted\npublic\n/resume {id}\nmore\n/new\npublic\n"))
        .ok();
    assert_eq!(counts([&private, &hosted]), [2, 2]);
    assert!(hosted.requests().iter().all(|request| request.contents() == ["public"]));
}

#[test]
fn the_model_on_the_command_line_goes_first_and_is_remembered() {
    let (private, hosted) = (model(), model());
    let mut own = entry("llm", &hosted);
    own["disabled"] = json!(false);
    let world = World::new().patch(own);
    world.init();
    world.edit("cordis.yml", "- id: llm\n", &format!("- {}\n- id: llm\n", entry("first", &hosted)));
    let run = |more: &[&str]| world.run(&[&["run", "--config", "cordis.yml"], more].concat());
    run(&["--base-url", &private.url("/v1"), "--model", "local", "confidential"]).ok();
    run(&["--continue", "more"]).fails_with(&["was given to", &private.url("")]);
    assert_eq!(counts([&private, &hosted]), [1, 0]);
    run(&["--continue", "--model", "big", "more"]).ok();
    run(&["--continue", "more"]).ok();
    assert!(
        hosted.requests().iter().map(|request| request.json()["model"].clone()).eq(["big", "big"])
    );
}

#[test]
fn the_flags_move_the_conversation_that_they_name_and_not_one_that_is_resumed_later() {
    let (private, hosted) = (model(), model());
    let (world, url) = (World::new(), hosted.url("/v1"));
    world.run(&["run", "--base-url", &private.url("/v1"), "--model", "m", "confidential"]).ok();
    let id = world.id();
    let flags = ["serve", "--base-url", &url, "--model", "big"];
    world.run_with(&flags, "public\n").ok();
    for more in [&["--continue"][..], &[]] {
        let chat = world.run_with(&[&flags, more].concat(), &format!("/resume {id}\nmore\n"));
        assert_has(&chat.stderr, "was given to");
    }
    assert_eq!(counts([&private, &hosted]), [1, 1]);
    world.run_with(&[&flags[..], &["--resume", &id]].concat(), "more\n").ok();
    assert_eq!(counts([&private, &hosted]), [1, 2]);
}

#[test]
fn another_model_of_the_same_server_is_compacted_for_its_own_window() {
    let server = model();
    let mut llm = entry("llm", &server);
    llm["config"]["contextWindow"] = json!(1_000_000);
    let world = World::new().patch(llm);
    let long = "word ".repeat(45_000);
    world.run_with(&["serve"], &format!("{long}\n{long}\nshort\n")).ok();
    assert!(server.request(2).body.len() > 2 * long.len());
    // The catalogue gives gpt-4o 128,000 tokens.
    world.run_with(&["serve", "--continue"], "/model gpt-4o\nmore\n").ok();
    let last = server.requests().pop().unwrap();
    assert_eq!(last.json()["model"], "gpt-4o");
    assert!(last.body.len() < 2 * long.len());
}

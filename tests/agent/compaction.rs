//! Keeping a conversation within the model's window.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::support::{server::*, *};

const WINDOW: usize = 12_000;
const OUTPUT: usize = 2000;

fn is_summary(request: &Request) -> bool {
    request.last().starts_with("Write a summary")
}

fn small(model: &Server) -> World {
    let config = json!({ "baseUrl": model.url("/v1"), "model": "mock", "contextWindow": WINDOW, "maxTokens": OUTPUT });
    World::new().asking(model).configure("llm", config).insert(probe("p", json!({}), json!([])))
}

/// A model that makes `steps` calls, each with `said` bytes of its own and a result of `result`.
/// It counts a token for every three bytes, and refuses a request of over `limit` tokens.
fn worker(steps: usize, said: usize, result: usize, limit: usize) -> Server {
    let made = AtomicUsize::new(0);
    Server::thinking(move |request| {
        let tokens = request.body.len() / 3;
        if tokens > limit {
            return response(
                400,
                "",
                r#"{"error":{"message":"This model's maximum context length is less"}}"#,
            );
        }
        let reply = match is_summary(request) {
            true => says("THE SUMMARY"),
            false => match made.fetch_add(1, SeqCst) {
                step if step < steps => calls(&[(
                    "p",
                    json!({ "acts": [{ "bytes": result }], "note": format!("{step:said$}") }),
                )]),
                _ => says("done"),
            },
        };
        let usage =
            json!({ "choices": [], "usage": { "prompt_tokens": tokens, "completion_tokens": 1 } });
        reply.replace("data: [DONE]", &format!("data: {usage}\n\ndata: [DONE]"))
    })
}

fn kinds(world: &World) -> Vec<String> {
    let wanted = |kind: &&str| kind.starts_with("compaction/") || *kind == "request/error";
    world.outline().split(' ').filter(wanted).map(String::from).collect()
}

#[test]
fn old_results_are_pruned_first_and_the_log_keeps_them() {
    let model = worker(12, 1, 4000, WINDOW - OUTPUT);
    let world = small(&model);
    let results = world.results();
    assert!(results.len() == 12 && results.iter().all(|result| result.len() > 4000));
    assert!(
        !kinds(&world).is_empty() && kinds(&world).iter().all(|kind| kind == "compaction/prune"),
        "{:?}",
        kinds(&world)
    );
    let last = model.request(12).contents();
    assert!(last[2].contains("was removed to save room") && last[24].len() > 4000);
}

#[test]
fn a_summary_follows_where_pruning_is_not_enough_and_a_resume_sees_the_same() {
    let model = worker(30, 2000, 1000, WINDOW - OUTPUT);
    let world = small(&model);
    assert_has(&world.run(&["run", "go"]).ok().stderr, "summarised ");
    assert_eq!(kinds(&world)[..2], ["compaction/prune", "compaction/summary"]);
    assert!(!kinds(&world).contains(&"request/error".into()));
    assert_eq!(world.logged("tool/call", "id").len(), 30);

    world.run(&["run", "--continue", "more"]).ok();
    let requests = model.requests();
    requests.iter().for_each(Request::assert_paired);
    let [.., before, resumed] = &requests[..] else { unreachable!() };
    assert!(resumed.body.starts_with(before.body.strip_suffix("]}").unwrap()));
    assert!(resumed.contents()[0].ends_with("THE SUMMARY"));
    let replayed = world.run(&["sessions", "replay", &world.id()]).ok().json_lines();
    assert!(
        replayed
            .iter()
            .map(|line| essence(&line["request"]))
            .eq(requests.iter().map(Request::essence))
    );
}

#[test]
fn an_overflow_is_met_with_one_more_compaction() {
    // The window in the config is far too large.
    let model = worker(12, 2000, 10, 7000);
    let world = World::new().asking(&model).insert(probe("p", json!({}), json!([])));
    assert_has(&world.run(&["run", "go"]).ok().stderr, "asking again with less");
    assert_eq!(kinds(&world)[..2], ["request/error", "compaction/summary"]);
    model.requests().iter().for_each(Request::assert_paired);

    let full =
        response(400, "", r#"{"error":{"type":"exceed_context_size_error","message":"too long"}}"#);
    let model = Server::model(vec![says("one"), full.clone(), says("THE SUMMARY"), full]);
    let ended = World::new().asking(&model).run_with(&["serve"], "first\nsecond\n").ok();
    assert_has(&ended.stderr, "400: too long\n  Set `contextWindow`");
    assert_eq!((model.requests().len(), model.request(3).last()), (4, "second".into()));
}

#[test]
fn a_result_that_could_never_fit_is_replaced_by_advice() {
    let model = worker(1, 1, 39_000, WINDOW - OUTPUT);
    let world = small(&model);
    world.run(&["run", "go"]).ok();
    assert_has(&model.request(1).last(), "Ask for a smaller part");
}

#[test]
fn a_history_far_over_the_window_is_summarised_in_parts() {
    let model = worker(40, 2000, 10, usize::MAX);
    let mut world = World::new().asking(&model).insert(probe("p", json!({}), json!([])));
    world.run(&["run", "go"]).ok();
    let smaller = worker(0, 0, 0, WINDOW - OUTPUT);
    world.add_row(json!({ "id": "llm", "config": { "baseUrl": smaller.url("/v1"), "model": "mock", "contextWindow": WINDOW, "maxTokens": OUTPUT } }));
    world.run(&["run", "--continue", "more"]).ok();
    let summaries: Vec<_> = smaller.requests().into_iter().filter(is_summary).collect();
    assert!(summaries.len() > 2 && summaries[1].contents()[0].ends_with("THE SUMMARY"));
    assert!(!kinds(&world).contains(&"request/error".into()));
}

#[test]
fn a_summary_that_fails_loses_nothing() {
    let call = calls(&[("glob", json!({ "pattern": "*" }))]);
    let model =
        Server::model(vec![says("one"), call.clone(), call, response(401, "", "no"), says("two")]);
    let world = World::new().asking(&model);
    let ended = world.run_with(&["serve"], "first\n/compact\n/compact\nsecond\n").ok();
    assert_has(&ended.stderr, "error: the model wrote no summary");
    assert_has(&ended.stderr, "401: no");
    assert_eq!(
        (model.request(2).tools().len(), model.request(4).contents()),
        (0, ["first", "one", "second"].map(String::from).into())
    );
}

/// A world with a skill of about `bytes`, and with instructions in the folder `web`.
fn guided(model: &Server, bytes: usize) -> World {
    let world = small(model);
    let body = format!("SKILL STEPS {}", "s".repeat(bytes));
    world.write("skills/ship/SKILL.md", format!("---\ndescription: Ships.\n---\n{body}"));
    world.write("web/CLAUDE.md", "WEB RULES");
    world.write("web/a.js", "");
    world
}

/// Has a model load the skill and touch a file in `web`, and then changes to the model `next`.
fn load_both(bytes: usize, next: &Server) -> World {
    let both = [("skill", json!({ "name": "ship" })), ("read", json!({ "file_path": "web/a.js" }))];
    let first = Server::model(vec![calls(&both), says("loaded")]);
    let mut world = guided(&first, bytes);
    world.run(&["run", "go"]).ok();
    let config = json!({ "baseUrl": next.url("/v1"), "model": "mock", "contextWindow": WINDOW, "maxTokens": OUTPUT });
    world.add_row(json!({ "id": "llm", "config": config }));
    world
}

#[test]
fn skills_and_nested_instructions_outlast_a_restart_and_many_summaries_once_each() {
    let model = worker(40, 2000, 1000, WINDOW - OUTPUT);
    let world = load_both(1000, &model);
    world.run(&["run", "--continue", "more"]).ok();
    assert!(world.logged("compaction/summary", "count").len() > 2);
    assert!(!kinds(&world).contains(&"request/error".into()));
    for request in model.requests().iter().filter(|request| !is_summary(request)) {
        let counts = ["SKILL STEPS", "WEB RULES"].map(|text| request.body.matches(text).count());
        assert_eq!(counts, [1, 1]);
    }
}

#[test]
fn a_resumed_conversation_is_not_given_a_folders_instructions_again_unless_they_changed() {
    let model = Server::thinking(|request| match request.last().as_str() {
        "more" => calls(&[("read", json!({ "file_path": "web/a.js" }))]),
        _ => says("done"),
    });
    let world = load_both(10, &model);
    let sent = |text| model.requests().pop().unwrap().body.matches(text).count();
    world.run(&["run", "--continue", "more"]).ok();
    assert_eq!(sent("WEB RULES"), 1);
    world.write("web/CLAUDE.md", "NEW RULES");
    world.run_with(&["serve", "--continue"], "more\n/compact\nlast\n").ok();
    assert_eq!(["WEB RULES", "NEW RULES", "SKILL STEPS"].map(sent), [0, 1, 1]);
}

#[test]
fn the_texts_that_a_stored_log_has_noted_are_kept() {
    let model = worker(0, 0, 0, usize::MAX);
    let world = World::new().asking(&model);
    world.write("../home/sessions/old.jsonl", include_str!("../fixtures/session-v1-skills.jsonl"));
    let input = format!("{}\n/compact\nmore\n", "long ".repeat(400));
    world.run_with(&["serve", "--resume", "old"], &input).ok();
    let summary = model.requests().pop().unwrap().contents().remove(0);
    for text in ["THE SUMMARY", "SKILL STEPS", "WEB RULES"] {
        assert_has(&summary, text);
    }
}

#[test]
fn a_skill_that_would_crowd_a_small_window_is_named_and_not_kept() {
    let model = worker(12, 2000, 10, WINDOW - OUTPUT);
    let world = load_both(9000, &model);
    world.run(&["run", "--continue", "more"]).ok();
    assert!(!kinds(&world).contains(&"request/error".into()));
    let summary = model.requests().pop().unwrap().contents().remove(0);
    assert_has(&summary, "WEB RULES");
    assert_has(&summary, "if you need them:\n- The instructions of the skill `ship`");
    assert_lacks(&summary, "SKILL STEPS");
}

#[test]
fn a_keeper_that_is_down_neither_stops_compaction_nor_loses_the_texts_for_good() {
    let model = worker(0, 0, 0, usize::MAX);
    let down =
        probe("down", json!({ "guard": ["compaction/keep"] }), json!([{ "fail": "broken" }]));
    let mut world = load_both(10, &model).insert(down);
    let compact = |world: &World| world.run_with(&["serve", "--continue"], "/compact\nmore\n").ok();
    assert_has(&compact(&world).stderr, "shortening without the texts that plugins keep: `down`");
    assert!(model.requests().pop().unwrap().contents()[0].ends_with("THE SUMMARY"));
    world.drop_row();
    compact(&world);
    assert_has(&model.requests().pop().unwrap().contents()[0], "SKILL STEPS");
}

#[test]
fn old_images_are_pruned_although_their_results_have_little_text() {
    let mut replies = vec![calls(&[("read", json!({ "file_path": "page.png" }))]); 12];
    replies.push(says("done"));
    let model = Server::model(replies);
    let config = json!({
        "baseUrl": model.url("/v1"), "model": "mock", "images": true,
        "contextWindow": WINDOW, "maxTokens": OUTPUT,
    });
    let world = World::new().asking(&model).configure("llm", config).without("repeat-guard");
    world.write("page.png", std::fs::read(format!("{ROOT}/docs/page.png")).unwrap());
    world.run(&["run", "go"]).ok();
    assert_eq!(kinds(&world)[0], "compaction/prune");
    let images = model.request(12).body.matches("data:image/").count();
    assert!((1..8).contains(&images), "{images}");
}

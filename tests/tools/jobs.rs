//! Commands in the background, and long output.

use crate::support::{server::*, *};

fn background(command: &str) -> (&'static str, Value) {
    ("bash", json!({ "command": command, "run_in_background": true }))
}

fn output(job: u32, wait_ms: u32) -> (&'static str, Value) {
    ("job_output", json!({ "job_id": job, "wait_ms": wait_ms }))
}

fn until(path: &str) -> String {
    format!("until [ -e {path} ]; do sleep 0.01; done")
}

/// A command that holds a lock for as long as it lives.
const HOLD: &str = "exec 9> lock; flock 9; touch began; sleep 600";

fn is_held(world: &World) -> bool {
    std::fs::File::open(world.path("lock")).unwrap().try_lock().is_err()
}

#[test]
fn a_job_runs_beside_the_turn_and_its_end_is_news() {
    let world = World::new().calling(&[
        background(&format!(
            "echo early; {}; printf 'l\\303'; sleep 0.05; printf '\\251te'; exit 3",
            until("go")
        )),
        output(1, 300),
        ("bash", json!({ "command": "touch go" })),
        output(1, 60_000),
        background("touch done"),
        ("bash", json!({ "command": format!("{}; sleep 0.5", until("done")) })),
        ("job_output", json!({})),
        output(9, 0),
    ]);
    let results = world.results();
    assert_has(&results[0], "Started job 1");
    assert!(results[1].ends_with("[running]"));
    assert_eq!(results[1].replace("[running]", "") + &results[3], "early\nléte\n[exit code: 3]");
    assert_has(&results[6], "job 2 [exit code: 0] touch done");
    assert_has(&results[7], "there is no job 9");
    assert_has(
        &world.logged("user/message", "content").concat(),
        "A background job has ended: job 2 [exit code: 0]",
    );
    assert_eq!(world.logged("approval/request", "name"), ["bash"; 4]);
}

#[test]
fn a_job_outlives_a_cancelled_turn_and_ends_when_it_is_killed_or_left() {
    let wait = ("bash", json!({ "command": "touch waiting; sleep 600" }));
    for ending in ["kill", "/new", "/exit"] {
        let kill = calls(&[("job_kill", json!({ "job_id": 1 }))]);
        let model = Server::model(vec![calls(&[background(HOLD), wait.clone()]), kill, says("ok")]);
        let world = World::new().asking(&model);
        let mut chat = world.on_terminal(&["serve", "--yes"]);
        chat.expect("you> ").type_in("go\r");
        eventually(|| {
            (world.path("began").exists() && world.path("waiting").exists()).then_some(())
        })
        .unwrap();
        chat.type_in("\x03").expect("the turn was cancelled").expect("you> ");
        assert!(is_held(&world));
        chat.type_in(&format!("{ending}\r"));
        eventually(|| (!is_held(&world)).then_some(())).expect(ending);
    }
}

#[test]
fn a_job_goes_through_the_shells_wrappers_and_can_be_left_out() {
    let wrapper = json!({ "name": plugin("shell-readonly"), "grants": { "provide": ["cordis:harness/shell"] } });
    let world = World::new().insert(wrapper).calling(&[background("touch new"), output(1, 60_000)]);
    assert_has(&world.results()[1], "this shell is read-only");
    let world = World::new().without("jobs").calling(&[background("true")]);
    assert_has(&world.results()[0], "there are no background jobs here");
}

#[test]
fn long_output_is_cut_between_characters_and_can_be_paged_to_its_end() {
    let model =
        Server::thinking(|request| match request.last().rsplit_once("call read_more with ") {
            Some((_, hint)) => {
                calls(&[("read_more", hint.split(']').next().unwrap().parse().unwrap())])
            }
            None if request.last() == "go" => {
                calls(&[("bash", json!({ "command": "printf x; seq -f %gé 20000" }))])
            }
            None => says("ok"),
        });
    let results = World::new().asking(&model).results();
    assert!(results[0].len() < 41_000 && results[0].ends_with("20000é\n[exit code: 0]"));
    let pages = results.iter().map(|page| {
        page.rsplit_once("To read on")
            .map_or(&**page, |(page, _)| page.rsplit_once("\n[").unwrap().0)
    });
    let whole: String = (1..=20_000).map(|n| format!("{n}é\n")).collect();
    assert!(pages.collect::<String>() == format!("x{whole}[exit code: 0]"));
    World::new()
        .call("read_more", json!({ "id": "old", "offset": 0 }))
        .fails_with(&["no longer kept"]);
}

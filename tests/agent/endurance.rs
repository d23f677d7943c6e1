//! A conversation that is killed again and again, and one that goes on for very long.

use std::{
    sync::{
        atomic::{AtomicUsize, Ordering::SeqCst},
        mpsc,
    },
    thread::{self, sleep},
    time::{Duration, Instant},
};

use fastrand::Rng;
use rustix::process::Signal;

use crate::support::{server::*, *};

/// Kills one conversation ten times, and then lets it finish.
fn kill_and_resume(seed: u64) {
    let made = AtomicUsize::new(0);
    let model = Server::thinking(move |request| {
        if request.last() == "finish" {
            return says("done");
        }
        let n = made.fetch_add(1, SeqCst);
        let act =
            |part| ("p", json!({ "acts": [{ "append": ["ledger", format!("<{n}{part}>")] }] }));
        let read = ("read", json!({ "file_path": "ledger", "limit": n + 1 }));
        let text = format!("data: {}\n\ndata: ", delta(json!({ "content": "Working…" })));
        calls(&[act("a"), read.clone(), read, act("b")]).replacen("data: ", &text, 1)
    });
    let grants = json!({ "fs": [{ "path": "work", "access": "write" }] });
    let world = World::new().asking(&model).insert(probe("p", grants, json!([])));
    world.write("ledger", "");
    let (began, mut random) = (Instant::now(), Rng::with_seed(seed));
    world.run(&["run", "finish"]).ok();
    let (id, whole_run) = (world.id(), began.elapsed());
    let path = world.path(&format!("../home/sessions/{id}.jsonl"));

    let mut whole_lines = Vec::new();
    for _ in 0..10 {
        let asked = model.requests().len();
        let mut live = world.start(&["run", "--resume", &id, "go"]);
        // Some kills fall in the start and the repair, and the others in the turn.
        if random.u8(..5) == 0 {
            sleep(whole_run.mul_f64(random.f64()));
        } else {
            model.request(asked);
            sleep(Duration::from_micros(random.u64(..40_000)));
        }
        live.signal(Signal::KILL);
        assert_eq!(live.wait().code, None, "seed {seed}");
        let mut now = std::fs::read(&path).unwrap();
        assert!(now.starts_with(&whole_lines), "seed {seed}");
        now.truncate(now.iter().rposition(|&byte| byte == b'\n').unwrap() + 1);
        whole_lines = now;
    }
    world.run(&["run", "--resume", &id, "finish"]).ok();

    // A kill can come between a request's record and its sending, but never the other way around.
    let replayed = world.run(&["sessions", "replay", &id]).ok().json_lines();
    let mut recorded = replayed.iter().map(|line| essence(&line["request"]));
    for request in model.requests() {
        request.assert_paired();
        let sent = request.essence();
        assert!(recorded.any(|recorded| recorded == sent), "seed {seed}");
    }
    let (ledger, log) = (world.read("ledger"), world.log());
    let begun = world.logged("tool/call", "arguments").concat();
    assert!(
        ledger
            .split_inclusive('>')
            .all(|act| begun.contains(act) && ledger.matches(act).count() == 1),
        "seed {seed}"
    );
    let mut asked = Vec::new();
    for data in log.iter().map(|event| &event["data"]) {
        asked.extend(data["toolCalls"].as_array().into_iter().flatten().rev());
        if let (Some(result), true) = (data["content"].as_str(), data["isError"].is_boolean()) {
            let arguments: Value =
                asked.pop().unwrap()["arguments"].as_str().unwrap().parse().unwrap();
            let act = arguments["acts"][0]["append"][1]
                .as_str()
                .filter(|_| !result.ends_with("unknown."));
            assert!(
                act.is_none_or(|act| ledger.contains(act) != result.ends_with("not started.")),
                "seed {seed}: {result}"
            );
        }
    }
}

#[test]
fn two_hundred_kills_lose_nothing_and_repeat_nothing() {
    thread::scope(|threads| {
        for seeds in [0..10, 10..20] {
            threads.spawn(|| seeds.for_each(kill_and_resume));
        }
    });
}

#[test]
fn five_thousand_steps_need_no_more_memory_than_their_live_history() {
    const STEPS: usize = 5000;
    let (made, (reached, milestones)) = (AtomicUsize::new(0), mpsc::channel());
    let model = Server::forgetful(move |request| {
        if request.body.contains("Write a summary of") {
            return says("A summary.");
        }
        let step = made.fetch_add(1, SeqCst);
        if step == STEPS / 5 || step == STEPS {
            reached.send(()).unwrap();
        }
        if step == STEPS {
            return says("done");
        }
        let text =
            format!("data: {}\n\ndata: ", delta(json!({ "content": format!("{step:1500}") })));
        calls(&[("p", json!({ "acts": [{ "bytes": 4000 }], "step": step }))])
            .replacen("data: ", &text, 1)
    });
    let config = json!({ "baseUrl": model.url("/v1"), "model": "mock", "contextWindow": 32_000 });
    let world = World::new().asking(&model).configure("llm", config).insert(probe(
        "p",
        json!({}),
        json!([]),
    ));
    let mut chat = world.start(&["serve", "--max-steps", "9999"]);
    chat.say("go");
    let peaks = [(); 2].map(|()| {
        milestones.recv_timeout(Duration::from_secs(600)).map(|()| chat.peak_mib()).unwrap()
    });
    chat.end().ok();
    // The last four fifths logged over 25 MiB.
    assert!(peaks[1] <= peaks[0] + 4, "{peaks:?}");
    assert_eq!(world.logged("turn/end", "reason"), ["completed"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_server_stops_growing_however_many_turns_it_runs() {
    let model = Server::forgetful(|_| says("ok"));
    let world = World::new().asking(&model);
    let (live, api) = world.serve(&["web"]);
    let peak_after = |conversations| {
        for _ in 0..conversations {
            let path = api.conversation();
            (0..2).for_each(|_| {
                drop(
                    api.post(&format!("{path}/messages?wait=true"), json!({ "text": "go" }))
                        .expect(200),
                )
            });
            api.post(&format!("{path}/close"), json!({})).expect(204);
        }
        live.peak_mib()
    };
    let (warm, later) = (peak_after(600), peak_after(1200));
    assert!(later <= warm + 2, "it grew from {warm} MiB to {later} MiB");
}

//! Many conversations at once, over HTTP.

use std::{sync::Barrier, thread};

use crate::{
    model,
    report::{Figure, alone, memory, timed, under},
    support::{
        server::{calls, says},
        *,
    },
};

const CONVERSATIONS: usize = 500;
const TURNS: usize = 4;

pub fn conversations() {
    // No request is answered until every conversation has made one.
    let all_asking = Barrier::new(CONVERSATIONS);
    let url = model::serve(move |request| {
        all_asking.wait();
        let said = request.last();
        if said.ends_with(".txt") {
            calls(&[("read", json!({ "file_path": said }))])
        } else {
            says(&said)
        }
    });
    let world = World::new();
    let (live, api) = world.serve(&["web", "--base-url", &url, "--model", "mock"]);
    let converse = |n: usize| {
        let (path, mut seen) = (api.conversation(), Vec::new());
        let mut events = api.get(&format!("{path}/events"));
        for turn in 0..TURNS {
            world.write(&format!("{n}.txt"), format!("<{n}, {turn}>"));
            api.post(&format!("{path}/messages"), json!({ "text": format!("{n}.txt") }))
                .expect(202);
            seen.extend(events.until("turn/end"));
            let [.., answer, _, end] = &seen[..] else { panic!("the stream ended") };
            assert_has(answer["data"]["content"].as_str().unwrap(), &format!("<{n}, {turn}>"));
            assert_eq!(end["data"]["reason"], "completed");
        }
        assert!(seen.iter().zip(0..).all(|(event, seq)| event["seq"] == seq));
        assert!(seen == world.log_of(path.rsplit('/').next().unwrap()));
    };
    let time = timed(|| {
        thread::scope(|threads| {
            (0..CONVERSATIONS).for_each(|n| drop(threads.spawn(move || converse(n))))
        })
    });
    let peak = Figure::Bytes(memory(live.id(), "VmHWM"));
    under(
        "500 conversations at once over HTTP, with no event lost or out of order",
        peak,
        Figure::Bytes(f64::from(300 << 20)),
    );
    alone("Their 4,000 steps", Figure::from(time));
}

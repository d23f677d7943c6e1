//! Nothing that was accepted is lost.

use std::{fs, thread};

use rustix::process::Signal;

use crate::support::{server::*, *};

fn edit(api: &http::Api, file: &str, old: &str, new: &str) -> bool {
    api.post("tools/read", json!({ "file_path": file, "limit": 1 })).expect(200);
    let arguments = json!({ "file_path": file, "old_string": old, "new_string": new });
    api.post("tools/edit?approval=yes", arguments).expect(200)["isError"] == false
}

#[test]
fn two_processes_that_edit_one_file_lose_no_edit_that_they_report() {
    let world = World::new();
    world.write("f", "END\n");
    let servers = [world.serve(&["web"]), world.serve(&["web"])];
    let work = |(name, api): (&str, &http::Api)| {
        let lines = (0..200).map(|number| format!("{name}{number:03}"));
        lines.filter(|line| edit(api, "f", "END", &format!("{line}\nEND"))).collect::<Vec<_>>()
    };
    let (one, other) = (&servers[0].1, &servers[1].1);
    let mut done = thread::scope(|threads| {
        [threads.spawn(|| work(("a", one))), threads.spawn(|| work(("b", other)))]
            .map(|thread| thread.join().unwrap())
            .concat()
    });
    let mut kept: Vec<String> =
        world.read("f").lines().filter(|line| *line != "END").map(String::from).collect();
    kept.sort();
    done.sort();
    assert!(!done.is_empty());
    assert_eq!(kept, done);
}

#[test]
#[cfg(target_os = "linux")]
fn a_write_gives_no_draft_a_name_in_the_workspace() {
    use rustix::fs::inotify;
    let world = World::new();
    let watcher = inotify::init(inotify::CreateFlags::NONBLOCK).unwrap();
    inotify::add_watch(
        &watcher,
        world.path("."),
        inotify::WatchFlags::CREATE | inotify::WatchFlags::MOVED_TO,
    )
    .unwrap();
    let write = |content| ("write", json!({ "file_path": "f", "content": content }));
    let world = world.calling(&[write("new"), write("replaced")]);
    world.results();
    let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
    let (mut events, mut names) = (inotify::Reader::new(watcher, &mut buffer), Vec::new());
    while let Ok(event) = events.next() {
        names.push(event.file_name().unwrap().to_str().unwrap().to_owned());
    }
    names.dedup();
    assert_eq!((names, world.read("f")), (vec!["f".to_owned()], "replaced".into()));
}

#[test]
fn a_message_that_is_sent_around_a_close_arrives() {
    let world = World::new().calling(&[]);
    let (_live, api) = world.serve(&["web"]);
    let conversation = api.conversation();
    let texts: Vec<String> = (0..100).map(|number| format!("message {number}")).collect();
    thread::scope(|threads| {
        threads.spawn(|| {
            (0..100).for_each(|_| {
                drop(api.post(&format!("{conversation}/close"), json!({})).expect(204))
            })
        });
        texts.iter().for_each(|text| {
            drop(api.post(&format!("{conversation}/messages"), json!({ "text": text })).expect(202))
        });
    });
    api.post(&format!("{conversation}/close"), json!({})).expect(204);
    assert_eq!(world.logged("user/message", "content"), texts);
    assert_eq!(world.logged("turn/end", "reason"), ["completed"; 100]);
}

#[test]
fn a_message_that_waits_for_its_turn_outlasts_the_process() {
    for signal in [Signal::TERM, Signal::KILL] {
        let (model, _held) = Server::held_model(vec![says("ok")]);
        let world = World::new().asking(&model);
        let (mut live, api) = world.serve(&["web"]);
        let conversation = api.conversation();
        for text in ["first", "second"] {
            api.post(&format!("{conversation}/messages"), json!({ "text": text })).expect(202);
            model.request(0);
        }
        let mut events = api.get(&format!("{conversation}/events"));
        // The first note is the prompt's snapshot, and the second holds the waiting message.
        events.until("session/note");
        events.until("session/note");
        live.signal(signal);
        live.wait();
        world.run(&["run", "--continue", "third"]).ok();
        assert_eq!(world.logged("user/message", "content"), ["first", "second", "third"]);
    }
}

#[test]
fn a_log_that_is_deleted_while_it_is_open_is_stored_again_and_one_that_is_cut_fails_the_turn() {
    let world = World::new().calling(&[]);
    let mut chat = world.start(&["serve"]);
    let turns = |count| {
        eventually(|| {
            (world.logs().len() == 1 && world.logged("turn/end", "turn").len() == count)
                .then_some(())
        })
    };
    chat.say("first").expect("done");
    turns(1).unwrap();
    fs::remove_dir_all(world.path("../home/sessions")).unwrap();
    chat.say("second").expect("is stored again").expect("done");
    turns(2).unwrap();
    assert_eq!(world.logged("user/message", "content"), ["first", "second"]);
    fs::write(&world.logs()[0], "").unwrap();
    chat.say("third").expect("was cut or replaced by another program");
}

#[test]
fn a_log_that_is_deleted_after_its_last_event_is_stored_again_on_close() {
    let world = World::new().calling(&[]);
    let mut chat = world.start(&["serve"]);
    chat.say("first").expect("done");
    chat.say("/help").expect("Leave, as Ctrl-D does");
    fs::remove_file(&world.logs()[0]).unwrap();
    chat.say("/new").expect("is stored again").expect("starts a new conversation");
    assert_eq!(world.logged("user/message", "content"), ["first"]);
}

#[test]
fn a_read_error_is_not_taken_for_damage() {
    let mut world = World::new().calling(&[]);
    world.run_with(&["run"], &"long ".repeat(400_000)).ok();
    let id = world.id();
    let store = "cordis:harness/log-store";
    let flaky = json!({ "name": plugin("flaky-store"), "grants": { "provide": [store] }, "config": { "laterPages": true } });
    world.add_row(json!({ "insert": [flaky] }));
    for args in [&["sessions", "fork", &id][..], &["run", "--resume", &id, "more"]] {
        assert_lacks(&world.run(args).fails_with(&["the disk cannot be read"]).stderr, "damaged");
    }
}

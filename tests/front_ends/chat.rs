//! The chat: its commands, and how it looks on a terminal.

use std::sync::{Mutex, mpsc};

use vt100::{Cell, Color, Screen};

use crate::support::{server::*, *};

/// The cell at which `text` starts.
fn cell<'a>(screen: &'a Screen, text: &str) -> &'a Cell {
    let mut rows = screen.rows(0, u16::MAX).zip(0..);
    let (row, column) =
        rows.find_map(|(row, at)| Some((at, row[..row.find(text)?].chars().count()))).unwrap();
    screen.cell(row, column as u16).unwrap()
}

fn spins(screen: &str, label: &str) -> bool {
    screen
        .lines()
        .last()
        .and_then(|line| line.strip_prefix(|c| ('⠁'..='⣿').contains(&c)))
        .is_some_and(|rest| rest.starts_with(label))
}

/// A model whose first reply is made of what is sent to it here, and ends when that is dropped.
fn dictated() -> (Server, mpsc::Sender<Value>) {
    let (dictate, deltas) = mpsc::channel();
    let deltas = Mutex::new(deltas);
    let model = Server::start(move |number, request, socket| {
        if number > 0 {
            return send(socket, &says(&format!("Heard {}.", request.last())));
        }
        send(socket, &stream(&[]));
        deltas
            .lock()
            .unwrap()
            .iter()
            .for_each(|part| send(socket, &format!("data: {}\n\n", delta(part))));
        let usage = json!({ "choices": [], "usage": { "prompt_tokens": 9, "completion_tokens": 4, "prompt_cache_hit_tokens": 2 } });
        send(socket, &format!("data: {}\n\ndata: {usage}\n\n", finish("stop")));
    });
    (model, dictate)
}

#[test]
fn a_turn_shows_a_spinner_dim_reasoning_and_its_tokens() {
    for no_colour in ["", "1"] {
        let (model, dictate) = dictated();
        let world = World::new().asking(&model).env("NO_COLOR", no_colour);
        let mut chat = world.on_terminal(&["serve"]);
        chat.expect("you> ").type_in("go\r").until(|screen| spins(screen, " thinking"));
        dictate.send(json!({ "reasoning_content": "Hm." })).unwrap();
        // This fills its row exactly.
        let row = "語".repeat(34) + "x";
        for (text, spinner) in [(&row[..30], true), (&row[30..], false), ("yz", true)] {
            dictate.send(json!({ "content": text })).unwrap();
            chat.until(|screen| screen.contains(text) && (!spinner || spins(screen, " writing")));
        }
        drop(dictate);
        let screen = chat.until(|screen| screen.ends_with("full\nyou> "));
        let usage = "tokens: 9 in (2 cached), 4 out, window 1% full";
        let expected = format!("thinking> Hm.\nassistant> {row}yz\n{usage}\nyou> ");
        assert_eq!(
            screen.contents().split_once(&world.id()).unwrap().1.replace("xyz", "x\nyz"),
            format!("\n{expected}").replace("xyz", "x\nyz")
        );
        assert_eq!(
            (cell(&screen, "Hm.").dim(), cell(&screen, "assistant>").dim()),
            (no_colour.is_empty(), false)
        );
    }
}

#[test]
fn what_is_typed_during_a_turn_steers_it() {
    let (model, dictate) = dictated();
    let world = World::new().asking(&model);
    let mut chat = world.on_terminal(&["serve"]);
    chat.expect("you> ").type_in("go\r");
    dictate.send(json!({ "content": "Once " })).unwrap();
    chat.expect("Once ")
        .type_in("oops\x15a cät\x7f\x7fat\x1b[D")
        .until(|screen| screen.ends_with("you> a cat"));
    dictate.send(json!({ "content": "upon" })).unwrap();
    chat.until(|screen| {
        screen.contains("assistant> Once upon\n") && screen.ends_with("you> a cat")
    });
    chat.type_in("\r\x1b[200~two\rlines\x1b[201~\r/tools\rhalf a");
    eventually(|| (world.logged("session/note", "key").len() == 3).then_some(())).unwrap();
    chat.until(|screen| screen.ends_with("you> half a"));
    drop(dictate);
    // The command waits for the turn, and what was not entered is at the next prompt.
    chat.expect("Heard two")
        .expect("todo_write")
        .expect("half a")
        .type_in(" line\r")
        .expect("Heard half a line.");
    assert_eq!(model.request(1).contents(), ["go", "Once upon", "a cat", "two\nlines"]);
    assert_eq!(world.logged("turn/start", "turn"), ["1", "2"]);
}

#[test]
fn an_edit_is_shown_as_a_diff_and_earlier_typing_does_not_approve_it() {
    let edit =
        ("edit", json!({ "file_path": "a.txt", "old_string": "old", "new_string": "new\u{200b}" }));
    let (model, release) = Server::held_model(vec![
        calls(&[("read", json!({ "file_path": "a.txt" })), edit]),
        says("ok"),
    ]);
    let world = World::new().asking(&model);
    world.write("a.txt", "old\n");
    let mut chat = world.on_terminal(&["serve"]);
    chat.expect("you> ").type_in("go\r");
    model.request(0);
    chat.type_in("y\ry").until(|screen| screen.contains("you> y\n") && screen.ends_with("you> y"));
    drop(release);
    let screen = chat.until(|screen| screen.ends_with("[y/N] "));
    assert_eq!(
        [cell(&screen, "-old").fgcolor(), cell(&screen, "+new\\u200b").fgcolor()],
        [Color::Idx(1), Color::Idx(2)]
    );
    chat.type_in("\r").expect("assistant> ok");
    assert_eq!((world.read("a.txt"), model.request(1).last()), ("old\n".into(), "y".into()));
}

#[test]
fn a_paste_of_many_lines_is_one_message() {
    let world = World::new().asking(&Server::model(vec![says("ok")]));
    let mut chat = world.on_terminal(&["serve"]);
    chat.expect("you> ").type_in("\x1b[200~/one\r  two\r\x1b[201~three\r").expect("assistant> ok");
    assert_eq!(world.logged("user/message", "content"), ["/one\n  two\nthree"]);
}

#[test]
fn the_commands_work_in_a_pipe_and_print_plain_text() {
    let model = Server::thinking(|request| says(&format!("{} messages", request.contents().len())));
    let world = World::new().asking(&model);
    let mut chat = world.start(&["serve"]);
    chat.say("/help")
        .expect("/compact")
        .say("/tools")
        .expect("bash            Run a command with bash.\n");
    chat.say("/plugins")
        .expect("loop (builtin:agent-loop) active")
        .say("/nope")
        .expect("there is no command /nope");
    chat.say("/fork")
        .expect("no conversation yet")
        .say("/resume")
        .expect("no conversation in this folder");
    chat.say("/usr/bin is full").expect("1 messages").say("two").expect("3 messages");
    let first = world.id();
    chat.say("/model bigger")
        .expect("the model is now bigger (llm)")
        .say("/model")
        .expect("* bigger (llm)\n");
    chat.say("/fork 1").expect(&format!("forked from {first}")).say("other").expect("3 messages");
    chat.say("/compact")
        .expect("summarised 4 messages")
        .say("/compact")
        .expect("nothing to summarise");
    chat.say("short").expect("2 messages").say("/new nope").expect("there is no preset `nope`");
    chat.say("/new").say("fresh").expect("1 messages");
    chat.say("/resume")
        .expect("fresh\n")
        .expect(&format!("{first}     just now  /usr/bin is full\n"));
    chat.say("/resume absent")
        .expect("there is no conversation absent")
        .say("stay")
        .expect("3 messages");
    chat.say(&format!("/resume {first}")).say("three").expect("5 messages");
    let ended = chat.end().ok();
    assert_lacks(&(ended.stdout + &ended.stderr), "\x1b");
    let models: Vec<_> =
        model.requests().iter().map(|request| request.json()["model"].clone()).collect();
    assert_eq!(models, [&["mock"; 2][..], &["bigger"; 6]].concat());
}

#[test]
fn run_reads_its_prompt_from_standard_input() {
    let model = Server::thinking(|request| says(&request.last()));
    let world = World::new().asking(&model);
    for args in [&["run"][..], &["run", "-"]] {
        assert_eq!(
            world.run_with(args, "\u{feff}one ${HOME}\r\n\r\ntwo\r\n").ok().stdout,
            "one ${HOME}\n\ntwo\n"
        );
    }
    world.run(&["run"]).fails_with(&["the prompt is empty"]);
    world.run_with(&["run"], &"x".repeat(5 << 20)).fails_with(&["the prompt is over 4 MiB"]);
    world.on_terminal(&["run"]).expect("there is no prompt");
}

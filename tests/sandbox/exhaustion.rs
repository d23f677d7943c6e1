//! A stranger's file or server cannot exhaust the machine.

#![cfg(target_os = "linux")]

use std::{
    io::Write,
    os::unix::{fs::symlink, process::CommandExt},
};

use rustix::{
    fs::{CWD, Mode, mkfifoat},
    process::{Resource, Rlimit, setrlimit},
};

use crate::support::{server::*, *};

/// A small component that takes Cranelift gigabytes.
fn costly_component() -> Vec<u8> {
    let count = 2000;
    let sums: String = (0..count)
        .map(|at| format!("local.get {at} local.get {} i32.add local.set {0} ", at + 1))
        .collect();
    let body = format!(
        "(local {}) {} {sums} {}",
        "i32 ".repeat(count),
        "loop ".repeat(count),
        "local.get 0 br_if 0 end ".repeat(count)
    );
    wat::parse_str(format!("(component (core module (func (export \"f\") (param i32) {body})))"))
        .unwrap()
}

#[test]
fn an_ignore_file_is_not_followed_to_a_device_or_read_without_end() {
    let world = World::new();
    for folder in ["link", "pipe", "long", "repo/.git/info"] {
        world.write(&format!("{folder}/a"), "");
    }
    symlink("/dev/zero", world.path("link/.gitignore")).unwrap();
    symlink("/dev/zero", world.path("repo/.git/info/exclude")).unwrap();
    mkfifoat(CWD, world.path("pipe/.ignore"), Mode::RWXU).unwrap();
    world.write("long/.gitignore", "**/x*y?z\n".repeat(1 << 20));
    let world = world.calling(&[("glob", json!({ "pattern": "a" }))]);
    let mut chat = world.start(&["serve"]);
    chat.say("go")
        .expect("link/a\n")
        .expect("long/a\n")
        .expect("pipe/a\n")
        .expect("assistant> done");
    assert!(chat.peak_mib() < 200, "{} MiB", chat.peak_mib());
}

#[test]
fn compiling_a_strangers_plugin_has_a_cap() {
    let world = World::new();
    world.write("costly.wasm", costly_component());
    world
        .run(&["inspect", "costly.wasm"])
        .fails_with(&["compiling it takes over", "split its largest functions"]);
}

#[test]
fn an_untrusted_config_is_refused_before_its_plugins_are_compiled() {
    let world = World::with_own_cache();
    world.write("costly.wasm", costly_component());
    world.write("cordis.yml", "- { id: cli, name: ./costly.wasm, grants: { env: [KEY] } }");
    let refused = world
        .run(&["run", "hi"])
        .fails_with(&["cordis.yml is not trusted", "costly.wasm is not trusted"]);
    assert_lacks(&refused.stderr, "compiling");
    let mut asked = world.on_terminal(&["run", "hi"]);
    assert_lacks(
        &asked.expect("env: [\"KEY\"]").expect("Trust it?").type_in("n\r").wait().stdout,
        "compiling",
    );

    world.write("cordis.yml", "- { name: 'cordis:include', config: { path: /dev/stdin } }");
    world.start(&["check"]).wait().fails_with(&["/dev/stdin is not a file"]);
    world.write("big.yml", format!("[] #{}", " ".repeat(3 << 20)));
    let includes = (0..100).map(|id| json!({ "id": id.to_string(), "name": "cordis:include", "config": { "path": "big.yml" } }));
    world.write("cordis.yml", includes.collect::<Value>().to_string());
    world.run(&["check"]).fails_with(&["the config and its includes are over the limit"]);
}

#[test]
fn a_reply_that_never_ends_is_stopped_early() {
    let long = "x".repeat(1 << 16);
    let call = json!({ "tool_calls": [{ "index": 0, "function": { "arguments": long } }] });
    let event = |fields| format!("data: {}\n\n", delta(fields));
    for piece in
        [event(json!({ "reasoning": long })), event(call), long.clone(), format!("data: {long}\n")]
    {
        let model = Server::start(move |_, _, socket| {
            send(socket, &stream(&[]));
            (0..4096).try_for_each(|_| socket.write_all(piece.as_bytes())).ok();
        });
        let world = World::new().asking(&model);
        let (live, api) = world.serve(&["web"]);
        let end = api
            .post(&format!("{}/messages?wait=true", api.conversation()), json!({ "text": "go" }))
            .expect(200);
        assert_has(end["error"].as_str().unwrap(), "the reply was stopped at 16 MiB");
        assert!(live.peak_mib() < 400, "{} MiB", live.peak_mib());
    }
}

#[test]
fn a_turn_runs_under_a_limit_on_address_space() {
    let world = World::new().calling(&[("glob", json!({ "pattern": "*" }))]);
    world.write("a", "");
    let mut command = world.command(&["run", "hi"]);
    let limit = Rlimit { current: Some(4 << 30), maximum: Some(4 << 30) };
    // SAFETY: the hook makes one system call.
    #[expect(unsafe_code, reason = "std has no safe way to act between fork and exec")]
    unsafe {
        command.pre_exec(move || Ok(setrlimit(Resource::As, limit)?));
    }
    Live::start(command).end().ok();
    assert_eq!(world.logged("tool/result", "content"), ["a\n"]);
}

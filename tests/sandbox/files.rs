//! The `fs` grant, through `cordis:host/fs` and through WASI.

use std::os::unix::fs::symlink;

use crate::support::*;

/// The probes may read `ro` and write `rw`. `secret` is beside those.
fn granted() -> World {
    let grants = json!({ "fs": [{ "path": "work/ro" }, { "path": "work/rw", "access": "write" }] });
    let wasi = json!({ "name": plugin("wasi-probe"), "grants": grants });
    let world = World::new().insert(probe("p", grants, json!([]))).insert(wasi);
    for (path, text) in [
        ("ro/note", "readable"),
        ("rw/note", "writable"),
        ("secret", "hidden"),
        ("rwx/note", "hidden"),
    ] {
        world.write(path, text);
    }
    for (target, link) in [
        ("../secret".into(), "rw/relative"),
        (world.path("secret"), "rw/absolute"),
        ("..".into(), "rw/up"),
    ] {
        symlink(target, world.path(link)).unwrap();
    }
    world
}

fn wasi(world: &World, act: Value) -> Ended {
    world.call("wasi", json!({ "act": act }))
}

#[test]
fn a_plugin_reads_and_writes_what_it_was_granted() {
    let world = granted();
    let acts = json!([{ "read": "ro/note" }, { "append": ["rw/new", "a"] }, { "append": [world.path("rw/new"), "b"] }, { "list": "ro" }]);
    assert_eq!(world.acts("p", acts), json!(["readable", null, null, ["note"]]));
    assert_eq!(wasi(&world, json!({ "read": [1, "new"] })).ok().stdout, "ab\n");
    wasi(&world, json!({ "write": [[1, "new"], "c"] })).ok();
    assert_eq!(world.read("rw/new"), "c");
}

#[test]
fn no_path_leads_out_of_a_granted_folder() {
    let world = granted();
    let secret = world.path("secret").display().to_string();
    let ways = ["../secret", "../rwx/note", &secret, "relative", "absolute", "up/secret"];
    let calls = ways.iter().flat_map(|way| {
        let path = std::path::Path::new("rw").join(way);
        [
            ("p", json!({ "acts": [{ "read": path }] })),
            ("p", json!({ "acts": [{ "append": [path, "x"] }] })),
            ("wasi", json!({ "act": { "read": [1, way] } })),
            ("wasi", json!({ "act": { "write": [[1, way], "x"] } })),
            ("wasi", json!({ "act": { "rename": [[1, "note"], [1, format!("{way}/x")]] } })),
        ]
    });
    let others = [
        ("p", json!({ "acts": [{ "append": ["ro/note", "x"] }] })),
        ("p", json!({ "acts": [{ "list": "rw/up" }] })),
        ("wasi", json!({ "act": { "write": [[0, "note"], "x"] } })),
        ("wasi", json!({ "act": { "link": [[0, "note"], [1, "alias"]] } })),
        ("wasi", json!({ "act": { "link": [[1, "../secret"], [1, "alias"]] } })),
        ("wasi", json!({ "act": { "link": [[1, "up/secret"], [1, "alias"]] } })),
        ("wasi", json!({ "act": { "rename": [[0, "note"], [1, "moved"]] } })),
        ("wasi", json!({ "act": { "rename": [[1, "../secret"], [1, "moved"]] } })),
        ("wasi", json!({ "act": { "symlink": ["/etc", [1, "made"]] } })),
    ];
    let calls: Vec<_> = calls.chain(others).collect();
    let world = world.calling(&calls);
    let results = world.results();
    assert_eq!(world.logged("tool/result", "isError"), vec!["true"; calls.len()], "{results:#?}");
    assert_lacks(&results.concat(), "invalid arguments");
    assert_eq!(
        [world.read("secret"), world.read("rwx/note"), world.read("ro/note")],
        ["hidden", "hidden", "readable"]
    );
}

#[test]
fn a_grant_does_not_follow_a_link_that_takes_its_folders_place() {
    let swap = ("bash", json!({ "command": "mv ro moved; ln -s . ro" }));
    let read = ("p", json!({ "acts": [{ "read": "ro/secret" }] }));
    let world = granted().calling(&[swap, read.clone(), ("p", json!({ "acts": ["panic"] })), read]);
    assert_lacks(&world.results().concat(), "hidden");
    world.run(&["run", "go"]).fails_with(&["/ro changed while a tool could write to it"]);
}

#[test]
fn a_named_pipe_is_not_waited_for() {
    let world = granted();
    assert!(
        std::process::Command::new("mkfifo").arg(world.path("ro/pipe")).status().unwrap().success()
    );
    world.call("p", json!({ "acts": [{ "read": "ro/pipe" }] })).fails_with(&["not a regular file"]);
    world.run(&["check", "ro/pipe"]).fails_with(&["is not a file"]);
}

#[test]
fn no_grant_may_write_where_the_programs_own_state_is() {
    for path in [".", "home", "home/trust"] {
        let world = World::new().insert(probe(
            "p",
            json!({ "fs": [{ "path": path, "access": "write" }] }),
            json!([]),
        ));
        world.run(&["check"]).fails_with(&["which decides what code runs"]);
    }
}

#[test]
fn wasi_is_empty_without_grants_and_its_output_goes_to_the_log() {
    let world =
        World::new().env("SHOWN", "yes").insert(json!({ "id": "w", "name": plugin("wasi-probe") }));
    let surroundings = |world: &World| {
        world
            .run_with(&["tool", "call", "wasi", r#"{"act":"surroundings"}"#], "typed\n")
            .ok()
            .stdout
    };
    assert_eq!(surroundings(&world), "[] [] [] 0\n");
    wasi(&world, json!("socket")).fails_with(&["access-denied"]);
    let printed = wasi(&world, json!({ "print": "oné\ntwo\x1b[0m" })).ok();
    assert_eq!(
        (printed.stdout.as_str(), printed.stderr.as_str()),
        ("done\n", "[w] oné\n[w] two\\u001b[0m\n")
    );
    assert_eq!(
        surroundings(&world.patch(json!({ "id": "w", "grants": { "env": ["SHOWN"] } }))),
        "[(\"SHOWN\", \"yes\")] [] [] 0\n"
    );
}

#[test]
fn a_wasi_guest_cannot_use_up_the_programs_file_descriptors() {
    let world = granted();
    wasi(&world, json!({ "hoard": [0, "note"] })).fails_with(&["256 WASI objects (limits.open)"]);
}

//! A tool's result says what really happened.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
};

use crate::support::*;

#[test]
fn a_search_that_finds_nothing_says_what_it_passed_over() {
    let world = World::new();
    world.write(".gitignore", "\u{feff}build/\r\n*.log\r\n");
    for file in ["build/gen.c", "run.log", "../outside/a", ".hidden/notes"] {
        world.write(file, if file.starts_with(".h") { "thimble" } else { "needle" });
    }
    world.write("data.bin", "\0needle");
    world.write("huge", "x".repeat(65 << 20) + "needle");
    symlink("../outside", world.path("linked")).unwrap();
    let said = |tool, arguments| world.call(tool, arguments).ok().stdout;
    let nothing = said("grep", json!({ "pattern": "needle" }));
    let notes: Vec<&str> =
        nothing.lines().skip(1).map(|line| line.rsplit_once("): ").unwrap().1).collect();
    assert_eq!(notes, ["build/, run.log]", "linked/]", "data.bin]", "huge]"], "{nothing}");
    assert_has(
        &said("glob", json!({ "pattern": "build/gen.c" })),
        "ignored by .gitignore or .ignore; name one as the path to search it): build/]",
    );
    assert_eq!(
        said("grep", json!({ "pattern": "needle", "path": "build" })),
        "build/gen.c:1:needle\n"
    );
    assert_has(&said("grep", json!({ "pattern": "thimble" })), "64 MiB): huge]");
    assert_has(&said("file_search", json!({ "keyword": "thimble" })), "such as .hidden/notes");
    assert_has(
        &said("glob", json!({ "pattern": "*.bin", "offset": 5 })),
        "There are only 1 matches.",
    );
}

#[test]
fn a_write_that_happened_is_reported_as_done_when_a_listener_fails_afterwards() {
    let down = json!({ "inject": ["no:such/service"] });
    for (event, more) in [
        ("tools/post-execute", down),
        ("tools/post-execute", json!({})),
        ("tools/execute", json!({})),
    ] {
        let mut guard = probe(
            "guard",
            json!({ "guard": [event] }),
            json!([{ "on": [event, [{ "next": null }, "panic"]] }]),
        );
        guard.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let world = World::new().insert(guard);
        let said = world.call("write", json!({ "file_path": "f", "content": "x" })).ok().stdout;
        assert!(
            said.starts_with("The call ran and succeeded, but its output is withheld: `guard`"),
            "{said}"
        );
        assert_eq!(world.read("f"), "x");
    }
}

#[test]
fn an_unknown_argument_is_refused_before_anything_runs() {
    let world = World::new();
    world
        .call("bash", json!({ "command": "touch made", "timeout_ms": 5 }))
        .fails_with(&["timeout_ms: unknown key. Did you mean `timeoutMs`?"]);
    world
        .call("grep", json!({ "pattern": "a", "multiline": true }))
        .fails_with(&["multiline: unknown key. The keys are pattern"]);
    assert!(!world.path("made").exists());
}

#[test]
fn a_link_that_stays_inside_the_workspace_is_followed_however_it_is_written() {
    let world = World::new();
    world.write("real/a", "text");
    symlink(world.path("."), world.path("../alias")).unwrap();
    let targets = [world.path("real"), world.path("../alias/real"), "../work/real".into()];
    for (target, link) in targets.iter().zip(["absolute", "aliased", "round"]) {
        symlink(target, world.path(link)).unwrap();
        assert_eq!(
            world.call("read", json!({ "file_path": format!("{link}/a") })).ok().stdout,
            "1\ttext\n"
        );
        world
            .call("write", json!({ "file_path": format!("{link}/{link}"), "content": "new" }))
            .ok();
        assert_eq!(world.read(&format!("real/{link}")), "new");
    }
    symlink("loop", world.path("loop")).unwrap();
    world
        .call("read", json!({ "file_path": "loop" }))
        .fails_with(&["Too many levels of symbolic links"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_bwrap_that_a_command_could_have_written_is_not_run() {
    let world = World::new();
    let path = format!("{}:{}", world.path("../tools").display(), std::env::var("PATH").unwrap());
    let world = world.env("PATH", &path);
    world.write("fake", format!("#!/bin/sh\ntouch {}\n", world.path("../mark").display()));
    fs::set_permissions(world.path("fake"), Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(world.path("../tools")).unwrap();

    // A link into the workspace, and then a file in another folder that commands may write to.
    symlink(world.path("fake"), world.path("../tools/bwrap")).unwrap();
    world.call("bash", json!({ "command": "true" }));
    fs::rename(world.path("fake"), world.path("../tools/bwrap")).unwrap();
    let config = json!({ "write": [world.path("../tools")] });
    let world = world.configure("shell", config);
    world.call("bash", json!({ "command": "true" }));
    assert!(!world.path("../mark").exists());
}

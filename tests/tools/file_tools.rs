//! `read`, `write`, `edit`, `glob` and `grep`.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
};

use crate::support::*;

fn read(path: &str) -> (&'static str, Value) {
    ("read", json!({ "file_path": path }))
}

fn write(path: &str, content: &str) -> (&'static str, Value) {
    ("write", json!({ "file_path": path, "content": content }))
}

fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("edit", json!({ "file_path": path, "old_string": old, "new_string": new }))
}

/// Makes the calls in one turn, and checks that each result holds its text.
#[track_caller]
fn expect(world: World, steps: &[((&str, Value), &str)]) -> World {
    let calls: Vec<_> = steps.iter().map(|(call, _)| call.clone()).collect();
    let world = world.calling(&calls);
    let results = world.results();
    assert_eq!(results.len(), steps.len());
    results.iter().zip(steps).for_each(|(result, (_, expected))| assert_has(result, expected));
    world
}

#[test]
fn read_numbers_lines_and_pages_through_any_length() {
    let world = World::new();
    world.write("long.txt", (1..=100_000).map(|n| format!("line {n}\n")).collect::<String>());
    world.write("wide.txt", format!("{}\n", "é".repeat(500)).repeat(100));
    world.write("empty.txt", "");
    let page = |path: &str, offset: u64, limit: Value| {
        world.call("read", json!({ "file_path": path, "offset": offset, "limit": limit }))
    };
    assert_eq!(
        page("long.txt", 2, json!(2)).ok().stdout,
        "2\tline 2\n3\tline 3\n[There is more. To read on, call again with offset 4.]\n"
    );
    assert_has(&page("long.txt", 0, json!(null)).ok().stdout, "2000\tline 2000\n[There is more");
    assert_eq!(page("long.txt", 100_000, json!(1)).ok().stdout, "100000\tline 100000\n");
    page("long.txt", 100_001, json!(1)).fails_with(&["has fewer than 100001 lines"]);
    assert_has(
        &page("wide.txt", 1, json!(null)).ok().stdout,
        "é\n[There is more. To read on, call again with offset 36.]",
    );
    assert_eq!(page("empty.txt", 1, json!(null)).ok().stdout, "[The file is empty.]\n");
}

#[test]
fn a_file_that_is_not_text_gets_a_clear_answer_and_is_never_changed() {
    let world = World::new();
    world.write("image.png", b"\x89PNG\0\0");
    world.write("damaged.txt", b"fine\nd\xc3\xa9j\xc3\xa0 \xe9\n");
    world.write("wide.txt", b"\xff\xfeh\0i");
    world.write("folder/file", "");
    let world = expect(
        world,
        &[
            (read("image.png"), "image.png is a binary file of 6 bytes"),
            (read("damaged.txt"), "damaged.txt is mostly UTF-8, but has invalid bytes from line 2"),
            (read("wide.txt"), "wide.txt seems to be UTF-16LE, but"),
            (read("folder"), "folder is a folder"),
            (read("absent/file"), "there is no file absent/file"),
            (("read", json!({ "file_path": "damaged.txt", "limit": 1 })), "1\tfine"),
            (edit("damaged.txt", "fine", "good"), "has invalid bytes"),
            (write("image.png", ""), "is a binary file"),
        ],
    );
    assert_eq!(fs::read(world.path("damaged.txt")).unwrap(), b"fine\nd\xc3\xa9j\xc3\xa0 \xe9\n");
}

#[test]
fn a_file_in_a_legacy_encoding_is_read_and_keeps_its_encoding() {
    let world = World::new();
    world.write("latin", b"fine\r\nun caf\xe9 d\xe9j\xe0 pay\xe9\r\n");
    world.write("wide", b"\xff\xfeh\0i\0\r\0\n\0");
    let japanese = b"\x82\xb1\x82\xf1\x82\xc9\x82\xbf\x82\xcd\x90\xa2\x8a\x45";
    world.write("japanese", [b"one\n", &japanese[..]].concat());
    let steps = [
        (
            ("read", json!({ "file_path": "latin", "offset": 2 })),
            "2\tun café déjà payé\n[Decoded as windows-1252",
        ),
        (edit("latin", "fine", "→"), "latin is in windows-1252, which has no `→`"),
        (edit("latin", "café", "thé à 2 €"), "Edited latin at line 2."),
        (read("wide"), "1\thi\n[Decoded as UTF-16LE"),
        (write("wide", "é\n"), "Replaced wide (8 bytes)."),
        (("read", json!({ "file_path": "japanese", "limit": 1 })), "1\tone\n[There is more"),
        (edit("japanese", "one", "日本"), "Edited"),
        (read("japanese"), "1\t日本\n2\tこんにちは世界\n[Decoded as Shift_JIS"),
    ];
    let world = expect(world, &steps);
    let stored = |path| fs::read(world.path(path)).unwrap();
    assert_eq!(stored("latin"), b"fine\r\nun th\xe9 \xe0 2 \x80 d\xe9j\xe0 pay\xe9\r\n");
    assert_eq!(stored("wide"), b"\xff\xfe\xe9\0\r\0\n\0");
    assert_eq!(stored("japanese"), [b"\x93\xfa\x96\x7b\n", &japanese[..]].concat());
    assert_eq!(world.logged("approval/request", "name"), ["edit", "write", "edit"]);
}

#[test]
fn read_attaches_an_image_or_says_what_is_missing() {
    // One white pixel.
    let gif =
        b"GIF89a\x01\0\x01\0\x80\0\0\xff\xff\xff\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
    let world = World::new();
    world.write("dot", gif);
    world.write("broken.png", b"\x89PNG\r\n\x1a\n\0\0");
    let steps = [
        (read("dot"), "dot is a GIF image of 35 bytes, attached at 1x1 pixels."),
        (read("broken.png"), "broken.png is a PNG image of 10 bytes, and cannot be shown"),
        (write("dot", ""), "dot is a GIF image, not text"),
    ];
    let world = expect(world, &steps);
    assert_has(&world.logged("tool/result", "blocks")[0], r#""width":1,"height":1"#);
    world.without("images").call("read", read("dot").1).fails_with(&["`builtin:images`"]);
}

#[test]
fn several_edits_are_approved_as_one_diff_and_made_together_or_not_at_all() {
    let edits = |pairs: &[(&str, &str)]| {
        let item = |(old, new): &(&str, &str)| json!({ "old_string": old, "new_string": new, "replace_all": *old == "x" });
        ("edit", json!({ "file_path": "f", "edits": pairs.iter().map(item).collect::<Value>() }))
    };
    let mut both = edit("f", "one", "1");
    both.1["edits"] = edits(&[("two", "2")]).1["edits"].clone();
    let world = World::new().calling(&[
        read("f"),
        edits(&[("one", "1"), ("three", "3")]),
        both,
        edits(&[]),
        ("edit", json!({ "file_path": "f", "old_string": "one" })),
        edits(&[("one", "x\nx"), ("two", "2"), ("x", "y")]),
    ]);
    world.write("f", "one\r\ntwo\r\n");
    let mut live = world.start(&["run", "go"]);
    live.expect("@@ -1,2 +1,3 @@").expect("+y").expect("+2").expect("Allow edit \"f\"?");
    live.say("y").end().ok();
    let results = world.logged("tool/result", "content");
    assert_has(&results[1], "edit 2 of 2 failed, so none was made: old_string was not found");
    assert_has(&results[2], "in its items, and not beside it");
    assert_eq!(results[3..5], ["give both old_string and new_string, or `edits`"; 2]);
    assert_eq!(results[5], "Edited f at line 1, then at line 3, then in 2 places.");
    assert_eq!(world.read("f"), "y\r\ny\r\n2\r\n");
}

#[test]
fn a_missing_file_or_text_names_the_nearest() {
    let world = World::new();
    world.write("src/parser.rs", "fn a() {}\nfn parse() {\n\tnext_token();\n}\n");
    world.write("app/[id]/page (1).tsx", "");
    let steps = [
        (read("src/praser.rs"), "there is no file src/praser.rs. Did you mean src/parser.rs?"),
        (read("src/Parser.py"), "Did you mean src/parser.rs?"),
        (edit("lib/parser.rs", "a", "b"), "Did you mean src/parser.rs? To create it"),
        (read("page (1).tsx"), "Did you mean app/[id]/page (1).tsx?"),
        (read("src/lexer.rs"), "there is no file src/lexer.rs."),
        (read("src/parser.rs"), "1\tfn a"),
        (
            edit("src/parser.rs", "fn parse() {\n    next_token();", ""),
            "differs only in white space:\n2\tfn parse() {\n3\t\tnext_token();",
        ),
        (edit("src/parser.rs", "class Unrelated:", ""), "No text there is close to it"),
    ];
    assert_lacks(&expect(world, &steps).logged("tool/result", "content")[4], "Did you mean");
}

#[test]
fn a_file_is_changed_only_if_it_has_been_read_as_it_is() {
    let world = World::new();
    world.write("a.txt", "one\ntwo\ntwo\naaa\n");
    let sneak = "cp -p a.txt old; sed s/1/X/ old > a.txt; touch -r old a.txt; rm old";
    let all = json!({ "file_path": "a.txt", "old_string": "two", "new_string": "2", "replace_all": true });
    let world = expect(
        world,
        &[
            (edit("a.txt", "one", "1"), "a.txt has not been read"),
            (write("a.txt", ""), "a.txt has not been read"),
            (read("./a.txt"), "1\tone"),
            (edit("a.txt", "two", "2"), "old_string occurs 2 times"),
            (edit("a.txt", "aa", "b"), "old_string occurs 2 times"),
            (edit("a.txt", "three", "3"), "old_string was not found"),
            (edit("a.txt", "", "3"), "old_string is empty"),
            (edit("a.txt", "one", "1"), "Edited a.txt at line 1."),
            (("edit", all), "Edited a.txt in 2 places."),
            (("bash", json!({ "command": sneak })), "exit code: 0"),
            (edit("a.txt", "aaa", "b"), "a.txt has changed since it was read"),
            (write("new/deep/b.txt", "$1 é"), "Created new/deep/b.txt (5 bytes)."),
            (edit("new/deep/b.txt", "é", "$0"), "Edited"),
        ],
    );
    assert_eq!([world.read("a.txt"), world.read("new/deep/b.txt")], ["X\n2\n2\naaa\n", "$1 $0"]);
    assert_eq!(world.logged("approval/request", "name"), ["edit", "edit", "bash", "write", "edit"]);
}

#[test]
fn a_write_says_that_it_kept_crlf_and_keeps_the_mark_with_line_ends_of_its_own() {
    let world = World::new();
    world.write("a", "\u{feff}a\r\n");
    let steps = [
        (read("a"), "1\ta\n"),
        (write("a", "b\n"), "Its CRLF line ends were kept"),
        (write("a", "c\r\nd\n"), "Replaced"),
    ];
    assert_eq!(expect(world, &steps).read("a"), "\u{feff}c\r\nd\n");
}

#[test]
fn an_edit_keeps_line_ends_the_mark_the_mode_and_a_link() {
    for (stored, edited, written) in [
        ("a\nb\nc", "a\nx\ny\nc", "z\n"),
        ("a\r\nb\r\nc\r\n", "a\r\nx\r\ny\r\nc\r\n", "z\r\n"),
        ("\u{feff}a\r\nb\r\nc", "\u{feff}a\r\nx\r\ny\r\nc", "\u{feff}z\r\n"),
        ("a\nb\nc\r\nd\n", "a\nx\ny\nc\r\nd\n", "z\n"),
    ] {
        let world = World::new();
        for name in ["real.sh", "other.sh"] {
            world.write(name, stored);
            fs::set_permissions(world.path(name), Permissions::from_mode(0o751)).unwrap();
        }
        symlink("real.sh", world.path("link.sh")).unwrap();
        let before = fs::metadata(world.path("real.sh")).unwrap();
        let steps = [
            (read("link.sh"), "1\ta\n2\tb\n3\tc\n"),
            (edit("link.sh", "a\nb", "a\nx\ny"), "Edited"),
            (read("other.sh"), "1\ta\n"),
            (write("other.sh", "z\n"), "Replaced"),
        ];
        let world = expect(world, &steps);
        assert_eq!([world.read("real.sh"), world.read("other.sh")], [edited, written]);
        let after = fs::metadata(world.path("real.sh")).unwrap();
        assert!(
            after.mode() == before.mode()
                && after.ino() != before.ino()
                && world.path("link.sh").is_symlink()
        );
        assert_eq!(fs::read_dir(world.path(".")).unwrap().count(), 3);
    }
}

#[test]
fn write_and_edit_need_a_yes_and_a_change_during_the_question_is_not_lost() {
    let world =
        World::new().calling(&[write("new.txt", "x"), read("a.txt"), edit("a.txt", "two", "2")]);
    world.write("a.txt", "one\ntwo\n");
    let mut live = world.start(&["run", "go"]);
    live.expect("  +x\n").expect("Allow write \"new.txt\"?").say("n");
    live.expect("  @@ -1,2 +1,2 @@\n   one\n  -two\n  +2\nAllow edit \"a.txt\"?");
    world.write("a.txt", "the user's own two\n");
    live.say("y").expect("has changed since it was read").end().ok();
    assert_eq!(
        (world.read("a.txt").as_str(), world.path("new.txt").exists()),
        ("the user's own two\n", false)
    );
}

#[test]
fn no_tool_leaves_the_workspace() {
    let world = World::new();
    world.write("../outside/secret", "hidden");
    symlink("../outside", world.path("relative")).unwrap();
    symlink(world.path("../outside/secret"), world.path("absolute")).unwrap();
    symlink("../outside/made", world.path("dangling")).unwrap();
    let whole = world.path("../outside/secret").display().to_string();
    let ways =
        ["../outside/secret", &whole, "relative/secret", "relative/made", "absolute", "dangling"];
    let tries = |way: &&str| {
        [
            read(way),
            write(way, "x"),
            ("grep", json!({ "pattern": ".", "path": way })),
            ("glob", json!({ "pattern": "*", "path": way })),
        ]
    };
    let mut calls: Vec<_> = ways.iter().flat_map(tries).collect();
    calls.extend([("grep", json!({ "pattern": "." })), ("glob", json!({ "pattern": "../**" }))]);
    let world = world.calling(&calls);
    let links = "[Not searched (links; name one as the path to follow it):";
    assert_eq!(
        world.results()[24..],
        [
            format!("No line matches.\n{links} absolute, dangling, relative/]"),
            format!("No file matches.\n{links} relative/]")
        ]
    );
    assert_eq!(world.logged("tool/result", "isError")[..24], ["true"; 24]);
    assert_eq!(
        (world.read("../outside/secret").as_str(), world.path("../outside/made").exists()),
        ("hidden", false)
    );
}

#[test]
fn in_the_home_folder_credentials_and_the_programs_state_stay_hidden() {
    let world = World::new();
    let (here, state) = (world.path("."), world.path("state"));
    world.write(".ssh/id", "hidden");
    world.write("notes", "shown");
    symlink(".ssh", world.path("keys")).unwrap();
    fs::create_dir(&state).unwrap();
    symlink(world.path("../home/cache"), state.join("cache")).unwrap();
    let calls = [
        read(".ssh/id"),
        read("keys/id"),
        write(".aws/config", "x"),
        write("state/patch.yml", "[]"),
        ("glob", json!({ "pattern": "*" })),
    ];
    let world = world
        .env("HOME", here.to_str().unwrap())
        .env("CORDIS_HOME", state.to_str().unwrap())
        .calling(&calls);
    let shown = world.run(&["run", "--yes", "go"]).ok().stderr;
    assert_eq!(shown.matches("(hideSecrets)").count(), 4, "{shown}");
    assert!(shown.ends_with("[result] notes\n"), "{shown}");
}

#[test]
fn a_tools_edit_of_the_config_needs_the_users_trust() {
    let world = World::new()
        .calling(&[read("cordis.yml"), edit("cordis.yml", "[bash, fetch, write, edit]", "[]")]);
    world.init();
    world.run(&["run", "--config", "cordis.yml", "--yes", "go"]).ok();
    world
        .run(&["run", "--config", "cordis.yml", "go"])
        .fails_with(&["changed while a tool could write to it"]);
}

#[test]
fn glob_and_grep_honour_gitignore_and_page() {
    for repository in [true, false] {
        let world = World::new();
        world.write(".gitignore", "target/\r\n*.log\r\n!keep.log\r\n");
        world.write("src/.gitignore", "generated.rs");
        for path in [
            "src/a.rs",
            "src/deep/b.rs",
            "src/generated.rs",
            "src/x.log",
            "target/c.rs",
            "keep.log",
            ".github/d.yml",
        ] {
            world.write(path, "hay\r\na nëedle\r\n");
        }
        world.write(if repository { ".git/config" } else { "target/config" }, "a nëedle");
        world.write("image.png", "\0\na nëedle\n");
        let call = |tool, arguments| world.call(tool, arguments).ok().stdout;
        assert_eq!(call("glob", json!({ "pattern": "*.rs" })), "src/a.rs\nsrc/deep/b.rs\n");
        assert_eq!(call("glob", json!({ "pattern": "./src/*.{rs,log}" })), "src/a.rs\n");
        assert_eq!(
            call("glob", json!({ "pattern": "**/*.*", "path": "src" })),
            "src/.gitignore\nsrc/a.rs\nsrc/deep/b.rs\n"
        );
        assert_eq!(
            call("grep", json!({ "pattern": "n.edle$" })),
            ".github/d.yml:2:a nëedle\nkeep.log:2:a nëedle\nsrc/a.rs:2:a nëedle\nsrc/deep/b.rs:2:a nëedle\n"
        );
        assert_eq!(
            call("grep", json!({ "pattern": "(?i)^HAY", "include": "*.yml" })),
            ".github/d.yml:1:hay\n"
        );
        assert_eq!(
            call("grep", json!({ "pattern": "hay", "path": "target/c.rs" })),
            "target/c.rs:1:hay\n"
        );
    }
    let world = World::new();
    (0..300).for_each(|n| world.write(&format!("{n:03}"), "hit"));
    world.write("wide", format!("{0}needle{0}", "é".repeat(5000)));
    let grep =
        |pattern, offset| world.call("grep", json!({ "pattern": pattern, "offset": offset }));
    assert!(grep("hit", 0).ok().stdout.ends_with(
        "249:1:hit\n[There are more. Narrow the search, or call again with offset 250.]\n"
    ));
    assert_eq!(grep("hit", 299).ok().stdout, "299:1:hit\n");
    assert_eq!(
        grep("needle", 0).ok().stdout,
        format!("wide:1:…{}needle{}…\n", "é".repeat(50), "é".repeat(197))
    );
    grep("(", 0).fails_with(&["unclosed group"]);
    world.call("glob", json!({ "pattern": "[" })).fails_with(&["unclosed character class"]);
}

#[test]
fn the_provider_of_files_can_be_swapped() {
    let world = World::new().patch(json!({ "id": "files", "name": plugin("memory-files"), "grants": { "provide": ["cordis:harness/files"] } }));
    let steps = [
        (read("memo"), "1\tin memory"),
        (edit("memo", "in", "still in"), "Edited"),
        (("grep", json!({ "pattern": "still" })), "memo:1:still in memory"),
    ];
    assert!(!expect(world, &steps).path("memo").exists());
}

#[test]
fn each_line_that_an_edit_or_a_write_only_repeats_keeps_its_own_end() {
    let stored = "one\r\ntwo\nthree\r\nfour\n";
    for (change, expected) in [
        (
            edit("f", "one\ntwo\nthree\nfour", "one\ntwo\nthree\nFOUR"),
            "one\r\ntwo\nthree\r\nFOUR\n",
        ),
        (edit("f", "one\ntwo\nthree", "one\n2\nmore\nthree"), "one\r\n2\nmore\nthree\r\nfour\n"),
        (edit("f", "ne\ntwo\nthree\n", "ne\nthree\n"), "one\r\nthree\r\nfour\n"),
        (write("f", "zero\none\ntwo\nthree\nfour\n"), "zero\r\none\r\ntwo\nthree\r\nfour\n"),
    ] {
        let world = World::new().calling(&[read("f"), change]);
        world.write("f", stored);
        world.results();
        assert_eq!(world.read("f"), expected);
    }
}

#[test]
fn a_file_is_read_and_changed_in_the_encoding_that_it_declares() {
    for (head, name, euro) in [
        ("#!/usr/bin/python\n# -*- coding: iso-8859-15 -*-", "ISO-8859-15", 0xa4),
        ("# vim: set fileencoding=iso8859_15 :", "ISO-8859-15", 0xa4),
        (";; -*- coding: latin-9-unix -*-", "ISO-8859-15", 0xa4),
        ("<?xml version='1.0' encoding='ISO-8859-15'?>", "ISO-8859-15", 0xa4),
        ("<html><meta name=a><META charset=\"iso-8859-15\">", "ISO-8859-15", 0xa4),
        ("@charset \"iso-8859-15\";", "ISO-8859-15", 0xa4),
        ("msgstr \"\"\n\"Content-Type: text/plain; charset=ISO-8859-15\\n\"", "ISO-8859-15", 0xa4),
        // These are no declaration, or one that the bytes do not fit.
        ("open(encoding='iso-8859-15')", "windows-1252", 0x80),
        ("# coding: utf-8", "windows-1252", 0x80),
        ("# coding: shift_jis", "windows-1252", 0x80),
    ] {
        let world = World::new();
        let content = |last: u8| [head.as_bytes(), b"\ncaf\xe9 5 ", &[last]].concat();
        world.write("f", content(b'$'));
        let shown = format!("café 5 $\n[Decoded as {name}");
        let world = expect(world, &[(read("f"), &shown), (edit("f", "$", "€"), "Edited")]);
        assert_eq!(fs::read(world.path("f")).unwrap(), content(euro), "{head}");
    }
}

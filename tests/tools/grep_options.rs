//! `grep` with context lines, without case and for files only, and its place beside `file_search`.

use crate::support::{server::*, *};

fn grep(world: &World, arguments: Value) -> String {
    world.call("grep", arguments).ok().stdout
}

#[test]
fn context_shows_each_line_once_and_marks_the_gaps() {
    let world = World::new();
    world.write("a", "\u{feff}1\r\nhit\r\n3\r\nhit\r\nhit\r\n\r\n7\r\n8\r\nhit");
    world.write("latin", b"caf\xe9\nhit\n\nfar\n");
    world.write("wide", format!("HIT\n{}\n", "é".repeat(300)));
    assert_eq!(
        grep(&world, json!({ "pattern": "hit", "context": 1 })),
        "a-1-1\na:2:hit\na-3-3\na:4:hit\na:5:hit\na-6-\n--\na-8-8\na:9:hit\n--\n\
        latin-1-caf\u{fffd}\nlatin:2:hit\nlatin-3-\n"
    );
    assert_eq!(
        grep(&world, json!({ "pattern": "x|hit", "context": 9, "ignore_case": true, "offset": 5 })),
        format!("wide:1:HIT\nwide-2-{}…\n", "é".repeat(250))
    );
}

#[test]
fn pages_with_context_lose_no_match_in_a_large_file() {
    let world = World::new();
    let line = |number: u32| format!("{number:060}\n");
    world.write("log", (1..=300_000).map(line).collect::<String>());
    let (mut offset, mut found) = (Some(0), Vec::new());
    while let Some(at) = offset {
        let page = grep(&world, json!({ "pattern": "000$", "context": 2, "offset": at }));
        found.extend(
            page.lines().filter(|line| line.starts_with("log")).map(|line| format!("{line}\n")),
        );
        offset = page
            .split_once("with offset ")
            .map(|(_, at)| at.trim_end_matches(['.', ']', '\n']).parse().unwrap());
    }
    let shown = |number| {
        format!("log{0}{number}{0}{1}", if number % 1000 == 0 { ':' } else { '-' }, line(number))
    };
    let expected = (3..=300_000).filter(|number| (number + 2) % 1000 <= 4).map(shown);
    assert!(found == expected.collect::<Vec<_>>());
}

#[test]
fn a_file_with_many_matches_does_not_hide_other_files() {
    let world = World::new();
    world.write("a", "hit\n".repeat(150_000));
    (0..300).for_each(|number| world.write(&format!("b{number:03}"), "Hit\nHit\n"));
    world.write("c", "hit");
    assert_eq!(grep(&world, json!({ "pattern": "hit", "files_only": true })), "a\nc\n");
    let page = |offset| {
        grep(
            &world,
            json!({ "pattern": "hit", "files_only": true, "ignore_case": true, "offset": offset }),
        )
    };
    assert_has(
        &page(0),
        "b248\n[There are more. Narrow the search, or call again with offset 250.]",
    );
    assert_eq!(page(299), "b298\nb299\nc\n");
}

#[test]
fn file_search_is_offered_only_without_grep_and_can_always_be_called() {
    let no_grep = json!({ "name": "builtin:rules", "config": { "deny": [{ "tool": "grep" }] } });
    for (world, expected) in [
        (World::new(), "grep"),
        (World::new().without("search"), "file_search"),
        (World::new().insert(no_grep), "file_search"),
    ] {
        let model =
            Server::model(vec![calls(&[("file_search", json!({ "keyword": "hit" }))]), says("ok")]);
        world.write("a", "hit");
        assert_eq!(world.asking(&model).results(), ["a"]);
        let request = model.request(0).json();
        let names =
            request["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]["name"]);
        let searches: Vec<_> =
            names.filter(|name| *name == "grep" || *name == "file_search").collect();
        assert_eq!(searches, [expected]);
    }
}

#[test]
fn the_tools_work_without_the_grants_that_are_optional() {
    let files = ["cordis:harness/files"];
    let world = World::new()
        .patch(json!({ "id": "file-search", "grants": { "use": files, "guard": [], "listen": ["files/skipped"] } }))
        .patch(json!({ "id": "file-tools", "grants": { "use": files, "guard": ["approval/preview"], "listen": ["session/closed"] } }))
        .calling(&[("file_search", json!({ "keyword": "hit" })), ("read", json!({ "file_path": "a" }))]);
    world.write("a", "hit");
    assert_eq!(world.results(), ["a", "1\thit\n"]);
}

#[test]
fn a_pattern_matches_across_bytes_that_are_not_utf_8() {
    let world = World::new();
    world.write("latin", b"# caf\xe9 cr\xe8me, d\xe9j\xe0 vu\n# vu\nth\xe9");
    world.write("last", b"ol\xe9");
    world.write("mixed", b"na\xc3\xafve \xff end\n");
    world.write("utf8", "é".repeat(100_000) + "\nñ\n");
    let first = "latin:1:# caf\u{fffd} cr\u{fffd}me, d\u{fffd}j\u{fffd} vu\n";
    for (pattern, expected) in [
        ("#.*vu", &*format!("{first}latin:2:# vu\n")),
        ("caf[^e] ", first),
        ("café", "latin:1:# café crème, déjà vu\n"),
        ("^ol.$", "last:1:ol\u{fffd}\n"),
        ("ï.*end", "mixed:1:naïve \u{fffd} end\n"),
        ("^.$", "utf8:2:ñ\n"),
    ] {
        assert_eq!(grep(&world, json!({ "pattern": pattern })), expected, "{pattern}");
    }
    assert_eq!(
        grep(&world, json!({ "pattern": "^..$|Ã", "path": "utf8" })).trim_end(),
        "No line matches."
    );
}

#[test]
fn include_may_be_a_list_or_relative_to_the_workspace_and_says_if_it_selects_nothing() {
    let world = World::new();
    for path in ["a,b", "a.md", "lib/lib/c.js", "lib/router/d.js", "lib/x.ts"] {
        world.write(path, "hit");
    }
    let found = |path, include| json!({ "pattern": "hit", "path": path, "include": include, "files_only": true });
    for (path, include, expected) in [
        ("lib", "lib/router/*.js", "lib/router/d.js\n"),
        ("./lib/", "./lib/**/*.{ts,md}", "lib/x.ts\n"),
        ("lib", "router/*.js", "lib/router/d.js\n"),
        ("lib", "lib/*.js", "lib/lib/c.js\n"),
        ("lib", "!lib/router/**", "lib/lib/c.js\nlib/x.ts\n"),
        (".", "*.ts,*.md", "a.md\nlib/x.ts\n"),
        (".", "lib/router/*, *.{ts,md}", "a.md\nlib/router/d.js\nlib/x.ts\n"),
        (".", "!*.js,!a*", "lib/x.ts\n"),
        (".", "a,b", "a,b\n"),
    ] {
        assert_eq!(grep(&world, found(path, include)), expected, "{include}");
    }
    assert_has(&grep(&world, found(".", "*.js *.md")), "`include` selects no files");
    assert_has(&grep(&world, json!({ "pattern": "miss", "include": "*.js" })), "No line matches.");
    world.call("grep", found(".", "*.js,!d.js")).fails_with(&["both selects and excludes"]);
    let listed = world.call("glob", json!({ "pattern": "lib/*.ts", "path": "lib" }));
    assert_eq!(listed.ok().stdout, "lib/x.ts\n");
}

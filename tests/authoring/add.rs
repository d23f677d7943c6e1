//! `runtime add`.

use crate::support::*;

const CONFIG: &str = "# My agent\n- id: tools   # the registry\n  name: builtin:tools\n\n# The end";

fn with(name: &str) -> World {
    let world = World::new();
    world.write("lib/p.wasm", std::fs::read(plugin(name)).unwrap());
    world
}

#[test]
fn it_shows_what_is_asked_for_and_appends_only_on_a_yes() {
    let world = with("deny-rm");
    let refused = world.run_with(&["add", "lib/p.wasm"], "n\n").fails_with(&["nothing was added"]);
    assert_has(&refused.stdout, r#"asks for  guard: ["tools/pre-execute"]"#);
    assert_eq!(std::fs::read_dir(world.path(".")).unwrap().count(), 1);

    world.run_with(&["add", "lib/p.wasm"], "y\n").ok();
    assert!(world.read("cordis.yml").starts_with(runtime::DEFAULT_CONFIG));
    world.call("bash", json!({ "command": "rm -rf x" })).fails_with(&["rm -rf is not allowed"]);
    world.write("lib/p.wasm", std::fs::read(plugin("tool-date")).unwrap());
    world.run(&["check"]).fails_with(&["is not the file that was pinned"]);
}

#[test]
fn the_rest_of_the_file_stays_as_it_was_saved() {
    let indented = CONFIG.replace('\n', "\n  ");
    for (stored, indent, end) in [
        (CONFIG.into(), "", "\n"),
        (format!("\u{feff}{CONFIG}\n").replace('\n', "\r\n"), "", "\r\n"),
        (indented, "  ", "\n"),
    ] {
        let world = with("counter");
        world.write("cordis.yml", &stored);
        world.run(&["add", "--yes", "--no-pin", "--set", "limit=9", "lib/p.wasm"]).ok();
        let lines = [
            r#"- name: "./lib/p.wasm""#,
            "  config:",
            "    limit: 9",
            "  grants:",
            r#"    dispatch: ["counter/changed"]"#,
        ];
        let added = world
            .read("cordis.yml")
            .strip_prefix(&stored)
            .unwrap()
            .trim_start_matches(end)
            .to_owned();
        assert_eq!(added, lines.map(|line| format!("{indent}{line}{end}")).concat());
        // The user agreed to one entry, and has not read the others.
        world.run(&["graph"]).fails_with(&["is not trusted"]);
    }
}

#[test]
fn an_entry_that_would_not_load_changes_nothing() {
    let world = with("counter");
    for (stored, flags, why) in [
        (CONFIG, &["--set", "limit=many"][..], "config.limit: expected"),
        (r#"[{ "name": "builtin:tools" }]"#, &[], "To add the entry by hand"),
        ("- { name: lib/p.wasm }", &[], "the id `p` is already used"),
    ] {
        world.write("cordis.yml", stored);
        world
            .run(&[&["add", "--yes", "lib/p.wasm"], flags].concat())
            .fails_with(&[why, "nothing was changed"]);
        assert_eq!(world.read("cordis.yml"), stored);
    }
}

#[test]
fn a_foreign_component_is_exposed_and_a_request_cannot_read_the_environment() {
    let world = with("foreign").env("SECRET", "hidden");
    world.run(&["add", "--yes", "lib/p.wasm"]).ok();
    assert_eq!(world.call("text_size", json!({ "text": "abc" })).ok().stdout, "3\n");
    if has_scripts() {
        world.write(
            "s.js",
            "export const grants = { dispatch: ['${SECRET}'] }; export function apply() {}",
        );
        world.run(&["add", "--yes", "s.js"]).ok();
        assert_has(&world.run(&["check"]).ok().stdout, r#"dispatch: ["${SECRET}"]"#);
    }
}

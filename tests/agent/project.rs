//! What a project tells the model: AGENTS.md and skills.

use crate::support::{server::*, *};

#[test]
fn agents_md_is_in_the_prompt_however_it_was_saved_and_follows_edits() {
    let model = Server::model(vec![says("ok")]);
    let world = World::new().asking(&model);
    world.write("AGENTS.md", "\u{feff}# Rules\r\nUse tabs.\r\n");
    let mut chat = world.start(&["serve"]);
    for next in [&b"Use spaces."[..], b"\xff\xfeU\0", b""] {
        chat.say("go").expect("assistant> ok\n");
        world.write("AGENTS.md", next);
    }
    assert_has(&chat.end().ok().stderr, "AGENTS.md is UTF-16");
    let told = |n| {
        model.request(n).system().split_once("from AGENTS.md:\n\n").map(|(_, text)| text.to_owned())
    };
    assert_eq!(
        [0, 1, 2].map(told),
        [Some("# Rules\nUse tabs.".into()), Some("Use spaces.".into()), None]
    );
}

#[test]
fn a_folders_own_agents_md_arrives_once_a_file_there_is_touched() {
    let read = |path| ("read", json!({ "file_path": path }));
    let world = World::new().calling(&[read("top.txt"), read("web/ui/a.js"), read("./web/b.js")]);
    for (path, text) in [
        ("top.txt", ""),
        ("web/ui/a.js", ""),
        ("web/b.js", ""),
        ("web/AGENTS.md", "No jQuery."),
        ("other/AGENTS.md", "Unseen."),
    ] {
        world.write(path, text);
    }
    world.run(&["run", "go"]).ok();
    assert_eq!(
        world.logged("user/message", "content"),
        ["go", "The project's instructions, from web/AGENTS.md:\n\nNo jQuery."]
    );
    assert_eq!(world.logged("request/header", "model").len(), 1);
}

#[test]
fn skills_are_listed_and_loaded_on_demand() {
    let load = |name| ("skill", json!({ "name": name }));
    let world = World::new().calling(&[load("release"), load("../../secret")]);
    world.write(".agents/skills/release/SKILL.md", "\u{feff}---\r\nname: release\r\nmetadata:\r\n  name: inner\r\ndescription: >\r\n  Cut a\r\n  release.\r\n---\r\n\r\nRun ./ship.\r\n");
    world.write(".claude/skills/pdf/SKILL.md", "---\ndescription: \"Read: PDFs\"\n---\nLater.");
    world.write(
        ".claude/skills/release/SKILL.md",
        "---\nname: release\ndescription: Shadowed.\n---\n",
    );
    world.write("skills/bare/SKILL.md", "No front matter.");
    world.write("skills/README.md", "Not a skill.");
    let ended = world.run(&["run", "go"]).ok();
    assert_eq!(
        ended.stderr.lines().filter(|line| line.starts_with("warning")).collect::<Vec<_>>(),
        [
            "warning: [skills] skills/bare/SKILL.md must start with `name` and `description`, between two lines of ---"
        ]
    );
    assert!(
        world.logged("request/header", "system")[0]
            .ends_with("tool.\n- pdf: Read: PDFs\n- release: Cut a release.")
    );
    assert_eq!(
        world.logged("tool/result", "content"),
        [
            "Run ./ship.\n\n[The paths in this skill are relative to .agents/skills/release.]",
            "there is no skill `../../secret`. The skills are: pdf, release"
        ]
    );
    assert_lacks(&World::new().run(&["tool", "list"]).ok().stdout, "skill");
}

//! What a project and its user tell the model: AGENTS.md and skills.

use std::os::unix::fs::symlink;

use crate::support::{server::*, *};

#[test]
fn agents_md_is_in_the_prompt_however_it_was_saved_and_follows_edits() {
    let model = Server::model(vec![says("ok")]);
    let world = World::new().asking(&model);
    world.write("AGENTS.md", "\u{feff}# Rules\r\nUse tabs.\r\n");
    let mut chat = world.start(&["serve"]);
    for next in [&b"Use spaces."[..], b"\x01\0\xff", b""] {
        chat.say("go").expect("assistant> ok\n");
        world.write("AGENTS.md", next);
    }
    assert_has(&chat.end().ok().stderr, "AGENTS.md is a binary file");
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

fn link(world: &World, path: &str, target: &str) {
    std::fs::create_dir_all(world.path(path).parent().unwrap()).unwrap();
    symlink(world.path(target), world.path(path)).unwrap();
}

fn skill(world: &World, folder: &str, description: &str) {
    world.write(
        &format!("{folder}/SKILL.md"),
        format!("---\ndescription: {description}\n---\nDo {description}"),
    );
}

/// Runs one turn in `folder`, and returns the system prompt and what was printed as errors.
fn run_in(world: &World, folder: &str) -> (String, String) {
    world.logs().iter().for_each(|log| std::fs::remove_file(log).unwrap());
    let mut command = world.command(&["run", "go"]);
    command.current_dir(world.path(folder));
    let stderr = Live::start(command).end().ok().stderr;
    (world.logged("request/header", "system").remove(0), stderr)
}

#[test]
fn instructions_run_from_the_users_own_through_the_repositorys_root_to_the_working_folder() {
    let world = World::new();
    for (path, text) in [
        ("../user/dotfiles/agents.md", "For all agents."),
        ("../home/AGENTS.md", "For this agent."),
        ("AGENTS.md", "Above the repository."),
        ("repo/.git", "gitdir: elsewhere"),
        ("repo/AGENTS.md", "At the root."),
        ("repo/CLAUDE.md", "Beside an AGENTS.md."),
        ("repo/apps/CLAUDE.md", "On the way."),
        ("repo/apps/web/AGENTS.md", "Right here."),
        ("repo/libs/AGENTS.md", "In a sibling."),
        ("loose/x", ""),
    ] {
        world.write(path, text);
    }
    link(&world, "../user/.agents/AGENTS.md", "../user/dotfiles/agents.md");
    let (prompt, stderr) = run_in(&world, "repo/apps/web");
    let expected = format!(
        "the later ones apply.\n\n\
         The user's instructions, from {}:\n\nFor all agents.\n\n\
         The user's instructions, from {}:\n\nFor this agent.\n\n\
         The project's instructions, from ../../AGENTS.md:\n\nAt the root.\n\n\
         The project's instructions, from ../CLAUDE.md:\n\nOn the way.\n\n\
         The project's instructions, from AGENTS.md:\n\nRight here.",
        world.path("../user/.agents/AGENTS.md").display(),
        world.path("../home/AGENTS.md").display(),
    );
    assert_has(&prompt, &expected);
    ["Above the", "Beside an", "In a sibling"].iter().for_each(|part| assert_lacks(&prompt, part));
    assert_lacks(&stderr, "warning");
    assert_lacks(&run_in(&world, "loose").0, "Above the");
}

#[test]
fn a_repository_of_dotfiles_does_not_open_the_home_folder() {
    let world = World::new();
    world.write("../user/.git/HEAD", "");
    world.write("../user/AGENTS.md", "In the home folder.");
    world.write("../user/diary.md", "Dear diary.");
    link(&world, "../user/download/AGENTS.md", "../user/diary.md");
    let (prompt, stderr) = run_in(&world, "../user/download");
    ["In the home", "Dear diary"].iter().for_each(|part| assert_lacks(&prompt, part));
    assert_has(&stderr, "AGENTS.md: a link in the path leads outside");
}

#[test]
fn a_repositorys_links_may_lead_to_its_own_ordinary_files_and_to_nothing_else() {
    let world = World::new();
    let private = "---\ndescription: PRIVATE\n---\nA=PRIVATE";
    for (target, refusal) in [
        ("outside.md", Some("leads outside")),
        ("../home/AGENTS.txt", Some("leads outside")),
        ("../user/.agents/skills/own/notes.md", Some("leads outside")),
        ("repo/.env", Some("holds secrets")),
        ("repo/.git/config", Some("Git's own files")),
        ("repo/docs/rules.md", None),
    ] {
        world.write("repo/.git/HEAD", "");
        world.write(target, private);
        for folder in ["repo", "repo/pkg"] {
            for path in ["AGENTS.md", "skills/s/SKILL.md"].map(|name| format!("{folder}/{name}")) {
                let _ = std::fs::remove_file(world.path(&path));
                link(&world, &path, target);
            }
        }
        let (prompt, stderr) = run_in(&world, "repo/pkg");
        match refusal {
            Some(why) => {
                assert_lacks(&prompt, "PRIVATE");
                assert_eq!(stderr.matches(why).count(), 6, "{stderr}");
            }
            None => {
                assert_eq!(prompt.matches("A=PRIVATE").count(), 1, "{prompt}");
                assert_has(&prompt, "- s: PRIVATE");
            }
        }
    }
}

#[test]
fn the_users_links_lead_to_no_credential_and_not_into_the_runtimes_state() {
    let world = World::new();
    world.write("../user/.aws/config", "PRIVATE");
    world.write("../home/private/SKILL.md", "---\ndescription: PRIVATE\n---\n");
    link(&world, "../user/.agents/AGENTS.md", "../user/.aws/config");
    link(&world, "../home/AGENTS.md", "../home/private/SKILL.md");
    link(&world, "../home/skills/a", "../home/private");
    link(&world, "../user/.claude/skills", "../home");
    let (prompt, stderr) = run_in(&world, ".");
    assert_lacks(&prompt, "PRIVATE");
    assert_eq!(stderr.matches("(hideSecrets)").count(), 6, "{stderr}");
}

#[test]
fn a_conversation_in_another_workspace_gets_its_own_repositorys_files_and_the_users() {
    let model = Server::model(vec![says("ok")]);
    let world = World::new().asking(&model).configure("agents", json!({ "workspaces": ["other"] }));
    for (folder, owner) in [(".", "program"), ("../other", "conversation")] {
        world.write(&format!("{folder}/.git/HEAD"), "");
        world.write(&format!("{folder}/AGENTS.md"), format!("Rules of the {owner}."));
        skill(&world, &format!("{folder}/skills/{owner}"), &format!("Skill of the {owner}."));
    }
    world.write("../other/pkg/x", "");
    world.write("../home/AGENTS.md", "Rules of the user.");
    skill(&world, "../home/skills/mine", "Skill of the user.");
    let (_live, api) = world.serve(&["web"]);
    let created = api.post("conversations", json!({ "workspace": "../other/pkg" })).expect(201);
    let path = format!("conversations/{}/messages?wait=true", created["id"].as_str().unwrap());
    api.post(&path, json!({ "text": "go" })).expect(200);
    let prompt = model.request(0).system();
    for kind in ["Rules", "Skill"] {
        assert_has(&prompt, &format!("{kind} of the conversation."));
        assert_has(&prompt, &format!("{kind} of the user."));
        assert_lacks(&prompt, &format!("{kind} of the program."));
    }
}

#[test]
fn skills_come_from_categories_the_repository_and_the_user_and_the_nearest_wins() {
    let world = World::new();
    world.write(".git/HEAD", "");
    for (folder, description) in [
        ("pkg/.agents/skills/docs/office/word", "in a category"),
        ("pkg/.agents/skills/docs/office/word/examples/inner", "inside a skill"),
        ("pkg/skills/node_modules/dep", "a dependency's"),
        ("pkg/skills/near", "the package's"),
        (".claude/skills/near", "shadowed"),
        (".claude/skills/root", "the root's"),
        ("../user/.agents/skills/root", "shadowed"),
        ("../user/.agents/skills/usual", "Use when: asked"),
        ("../user/code/linked", "behind a link"),
        ("../home/skills/wide", &"語".repeat(1030)),
    ] {
        skill(&world, folder, description);
    }
    link(&world, "../user/.claude/skills/linked", "../user/code/linked");
    link(&world, "../user/.claude/skills/gone", "../user/code/gone/for/good");
    let (prompt, stderr) = run_in(&world, "pkg");
    let expected = format!(
        "- linked: behind a link\n- near: the package's\n- root: the root's\n\
         - usual: Use when: asked\n- wide: {}\n- word: in a category",
        "語".repeat(1024)
    );
    assert_eq!(prompt.split_once("`skill` tool.\n").unwrap().1, expected);
    assert_lacks(&stderr, "warning");

    let world = world.configure("skills", json!({ "userFolders": [] }));
    assert_lacks(&world.call("skill", json!({ "name": "usual" })).stdout, "Do ");
    assert_has(&world.call("skill", json!({ "name": "wide" })).ok().stdout, "Do 語");
}

#[test]
fn too_many_characters_of_descriptions_cut_the_longest_and_drop_no_skill() {
    let world = World::new().configure("skills", json!({ "maxListChars": 12 }));
    for (name, description) in [("a", "ééééééééé"), ("b", "xy"), ("c", "0123456789")] {
        skill(&world, &format!("skills/{name}"), description);
    }
    let (prompt, stderr) = run_in(&world, ".");
    assert!(prompt.ends_with("tool.\n- a: ééééé\n- b: xy\n- c: 01234"), "{prompt}");
    assert_has(&stderr, "cut at 5 characters. Raise `maxListChars`");
}

#[test]
fn the_model_reads_the_files_of_a_users_skill_and_none_outside_it() {
    let file = |path| ("skill_file", json!({ "name": "pdf", "path": path }));
    let load = ("skill", json!({ "name": "pdf" }));
    let mut calls = vec![load.clone(), load];
    calls.extend(["ref/forms.md", "none.md", "../other/x", "/etc/passwd", "out", ".env"].map(file));
    let world = World::new().calling(&calls);
    let folder = "../user/.agents/skills/pdf";
    skill(&world, folder, "it.");
    world.write(&format!("{folder}/ref/forms.md"), "Fill each field.");
    world.write(&format!("{folder}/.env"), "A=PRIVATE");
    world.write(&format!("{folder}/../other/x"), "PRIVATE");
    link(&world, &format!("{folder}/out"), &format!("{folder}/../other/x"));
    let expected = [
        "ref/forms.md. They are outside the workspace, so read them with `skill_file`.]",
        "already loaded",
        "Fill each field.",
        "has no file none.md",
        "outside the folder of the skill",
        "outside the folder of the skill",
        "leads outside",
        "holds secrets",
    ];
    let results = world.results();
    assert_eq!(results.len(), expected.len());
    results.iter().zip(expected).for_each(|(result, part)| assert_has(result, part));
    assert_lacks(&results.concat(), "PRIVATE");
}

#[test]
fn only_the_user_can_load_a_skill_that_disables_model_invocation() {
    let model = Server::model(vec![
        calls(&[
            ("skill", json!({ "name": "deploy" })),
            ("subagent", json!({ "prompt": "$deploy" })),
        ]),
        says("ok"),
    ]);
    let world = World::new().asking(&model);
    skill(&world, "skills/lint", "Lint.");
    world.write(
        "skills/deploy/SKILL.md",
        "---\ndescription: To production.\nhint: [a] [b]\ndisable-model-invocation: true\n---\nRun ./ship.",
    );
    world.run(&["run", "--yes", "what is $deploy ?"]).ok();
    for request in model.requests() {
        ["To production", "./ship"].iter().for_each(|part| assert_lacks(&request.body, part));
    }
    assert_eq!(
        world.logged("tool/result", "content")[0],
        "there is no skill `deploy`. The skills are: lint"
    );
    for prompt in ["$deploy now", "/deploy"] {
        world.run(&["run", prompt]).ok();
        assert_has(&model.requests().pop().unwrap().last(), "skill `deploy`:\n\nRun ./ship.");
    }
}

#[test]
fn a_grant_that_reaches_beyond_its_path_must_be_read_only_and_hide_secrets() {
    for (grant, why) in [
        (json!({ "path": "work", "optional": true, "access": "write" }), "only for reading"),
        (json!({ "path": "work", "repository": true }), "Add `hideSecrets: true`"),
        (json!({ "path": "none", "followLinks": true, "hideSecrets": true }), "is not a folder"),
    ] {
        let world = World::new().insert(probe("p", json!({ "fs": [grant] }), json!([])));
        world.run(&["check"]).fails_with(&[why]);
    }
    let grants = json!({ "fs": [{ "path": "none", "optional": true }] });
    let world = World::new().insert(json!({ "name": plugin("wasi-probe"), "grants": grants }));
    assert_has(&world.call("wasi", json!({ "act": "surroundings" })).ok().stdout, "[] [] []");
}

#[test]
fn instructions_and_skills_are_decoded_as_read_decodes_them() {
    let world = World::new();
    let wide = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    world.write("AGENTS.md", b"Un caf\xe9.");
    world.write("../home/AGENTS.md", wide("\u{feff}Größe\r\nzählt."));
    world.write("../user/.agents/AGENTS.md", b"D\xc3\xa9j\xc3\xa0 \xff vu.");
    world.write("skills/a/SKILL.md", b"---\ndescription: Cr\xe8me.\n---\nBr\xfbl\xe9e.");
    world.write("skills/b/SKILL.md", wide("\u{feff}---\r\ndescription: 語\r\n---\r\n"));
    let (prompt, stderr) = run_in(&world, ".");
    for part in ["\n\nUn café.", "\n\nGröße\nzählt.", "Déjà \u{fffd} vu.", "- a: Crème.\n- b: 語"]
    {
        assert_has(&prompt, part);
    }
    assert_lacks(&stderr, "warning");
    assert_has(&world.call("skill", json!({ "name": "a" })).ok().stdout, "Brûlée.");
}

#[test]
fn a_folders_instructions_are_in_the_first_of_its_files_that_is_not_empty() {
    let world = World::new();
    for path in [".claude/CLAUDE.md", "CLAUDE.md", "AGENTS.md"] {
        world.write(path, "Use tabs.");
        let prompt = run_in(&world, ".").0;
        assert_has(&prompt, &format!("from {path}:\n\nUse tabs."));
        assert_eq!(prompt.matches("Use tabs.").count(), 1);
    }
    world.write("AGENTS.md", " \n");
    assert_has(&run_in(&world, ".").0, "from CLAUDE.md:\n\nUse tabs.");
}

#[test]
fn a_skills_file_may_have_its_name_in_lower_case() {
    let world = World::new();
    world.write("skills/a/skill.md", "---\ndescription: Small.\n---\nFix $ARGUMENTS.");
    assert_eq!(
        world.call("skill", json!({ "name": "a" })).ok().stdout.trim_end(),
        "Fix $ARGUMENTS.\n\n[The paths in this skill are relative to skills/a.]"
    );
}

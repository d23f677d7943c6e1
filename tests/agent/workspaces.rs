//! Conversations that have a workspace of their own.

use crate::support::{http::Api, server::*, *};

/// A model that takes the user's text as a list of `[tool, arguments]`, makes those calls, and
/// answers with their results.
fn obedient() -> Server {
    Server::thinking(|request| {
        let messages = request.messages();
        let asked = messages
            .iter()
            .rposition(|message| message["content"].as_str().unwrap().starts_with("[["));
        let since = &messages[asked.unwrap()..];
        let wanted: Vec<(String, Value)> =
            serde_json::from_str(since[0]["content"].as_str().unwrap()).unwrap();
        let results: Vec<&Value> =
            since.iter().filter(|own| own["role"] == "tool").map(|own| &own["content"]).collect();
        match wanted.get(results.len()) {
            Some((tool, arguments)) => calls(&[(tool, arguments.clone())]),
            None => says(&json!({ "results": results }).to_string()),
        }
    })
}

fn start(api: &Api, workspace: &str) -> String {
    let created = api.post("conversations", json!({ "workspace": workspace })).expect(201);
    format!("conversations/{}", created["id"].as_str().unwrap())
}

fn run(api: &Api, conversation: &str, calls: Value) -> Vec<String> {
    let end = api
        .post(&format!("{conversation}/messages?wait=true"), json!({ "text": calls.to_string() }))
        .expect(200);
    let answer: Value = end["answer"].as_str().unwrap_or_else(|| panic!("{end}")).parse().unwrap();
    serde_json::from_value(answer["results"].clone()).unwrap()
}

/// The program works in `work`, and conversations may work in `projects` beside it.
fn with_projects(model: &Server) -> World {
    let world =
        World::new().asking(model).configure("agents", json!({ "workspaces": ["projects"] }));
    for folder in [".", "../projects/a", "../projects/b"] {
        world.write(&format!("{folder}/name.txt"), format!("in {folder}\n"));
    }
    world
}

#[test]
fn each_conversation_reads_writes_and_runs_in_its_own_folder_alone() {
    let model = obedient();
    let world = with_projects(&model);
    let (_live, api) = world.serve(&["web", "--yes"]);
    let (a, b, usual) =
        (start(&api, "../projects/a"), start(&api, "../projects/b"), api.conversation());
    let look = json!([["read", { "file_path": "name.txt" }], ["grep", { "pattern": "in" }], ["bash", { "command": "cat name.txt" }]]);
    for (conversation, folder) in [(&a, "../projects/a"), (&b, "../projects/b"), (&usual, ".")] {
        run(&api, conversation, look.clone())
            .iter()
            .for_each(|result| assert_has(result, &format!("in {folder}")));
    }
    let (program, other) = (world.path("x"), world.path("../projects/b/x"));
    let results = run(
        &api,
        &a,
        json!([
            ["write", { "file_path": "new.txt", "content": "written" }],
            ["bash", { "command": "echo job > job.txt", "run_in_background": true }],
            ["job_output", { "job_id": 1, "wait_ms": 60_000 }],
            ["write", { "file_path": program, "content": "x" }],
            ["read", { "file_path": "../b/name.txt" }],
            ["bash", { "command": format!("touch {} {}", program.display(), other.display()) }],
        ]),
    );
    assert_eq!(
        (world.read("../projects/a/new.txt"), world.read("../projects/a/job.txt")),
        ("written".into(), "job\n".into())
    );
    results[3..5].iter().for_each(|result| assert_has(result, "outside the workspace"));
    assert!(!program.exists() && !other.exists(), "{results:?}");
}

#[test]
fn the_prompt_and_the_secrets_are_those_of_the_conversations_folder() {
    let model = obedient();
    let world = with_projects(&model);
    for (folder, name) in [(".", "usual"), ("../projects/a", "own")] {
        world.write(&format!("{folder}/AGENTS.md"), format!("The {name} rules."));
        world.write(
            &format!("{folder}/skills/s/SKILL.md"),
            format!("---\ndescription: The {name} skill.\n---\nThe {name} steps."),
        );
    }
    world.write("../projects/a/.env", "DATABASE_PASSWORD=correct-horse-battery-9\n");
    let (_live, api) = world.serve(&["web", "--yes"]);
    let prompt_of = |conversation: &str| {
        let results = run(
            &api,
            conversation,
            json!([["skill", { "name": "s" }], ["bash", { "command": "cat .env" }]]),
        );
        format!("{}\n{results:?}", model.requests().pop().unwrap().system())
    };
    let seen = prompt_of(&start(&api, "../projects/a"));
    let cwd = format!("cwd: {}\n", world.path("../projects/a").display());
    ["The own rules.", "The own skill.", "The own steps.", "redacted]", &cwd]
        .iter()
        .for_each(|part| assert_has(&seen, part));
    ["The usual", "correct-horse", "/work\n"].iter().for_each(|part| assert_lacks(&seen, part));
    let seen = prompt_of(&start(&api, "../projects/b"));
    ["The usual", "The own"].iter().for_each(|part| assert_lacks(&seen, part));
    let seen = prompt_of(&api.conversation());
    ["The usual rules.", "The usual steps."].iter().for_each(|part| assert_has(&seen, part));
    assert_lacks(&seen, "The own");
}

#[test]
fn a_subagent_a_fork_and_a_resumed_conversation_keep_the_workspace() {
    let model = obedient();
    let mut world = with_projects(&model);
    let read = json!([["read", { "file_path": "name.txt" }]]);
    let (live, api) = world.serve(&["web"]);
    let first = start(&api, "../projects/a");
    assert_has(
        &run(&api, &first, json!([["subagent", { "prompt": read.to_string() }]]))[0],
        "in ../projects/a",
    );
    let fork = api.post(&format!("{first}/fork"), json!({})).expect(201)["id"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_has(&run(&api, &format!("conversations/{fork}"), read.clone())[0], "in ../projects/a");
    let listed = api.get("conversations?all=true").expect(200);
    let folders: Vec<&Value> =
        listed.as_array().unwrap().iter().map(|own| &own["workspace"]).collect();
    assert_eq!(folders, [&json!(world.path("../projects/a")); 3]);
    api.post(&format!("conversations/{fork}/close"), json!({})).expect(204);
    drop(live);

    let resume = ["run", "--resume", &fork, &read.to_string()];
    assert_has(&world.run(&resume).ok().stdout, "in ../projects/a");
    world.drop_row();
    world
        .run(&resume)
        .fails_with(&["cannot work in", "`workspaces` in the config of builtin:agents"]);
}

#[test]
fn a_folder_that_is_not_granted_or_must_stay_protected_is_refused() {
    let world = World::new();
    world.write("sub/.git/hooks/x", "");
    world.write("../elsewhere/x", "");
    std::os::unix::fs::symlink(world.path("../elsewhere"), world.path("link")).unwrap();
    let (_live, api) = world.serve(&["web"]);
    for (folder, status, why) in [
        ("../elsewhere", 403, "cannot work in"),
        ("link", 403, "cannot work in"),
        ("missing", 409, "is not a folder"),
        ("sub/.git/hooks", 409, "cannot be a workspace"),
    ] {
        assert_has(
            api.post("conversations", json!({ "workspace": folder })).expect(status)["error"]
                .as_str()
                .unwrap(),
            why,
        );
    }
    assert!(world.logs().is_empty());
    start(&api, "sub");
}

#[test]
fn a_plugin_with_fixed_wasi_folders_is_refused_rather_than_run_in_the_wrong_one() {
    let model = obedient();
    let wasi = json!({ "name": plugin("wasi-probe"), "grants": { "fs": [{ "path": "work" }] } });
    let world = with_projects(&model).insert(wasi);
    let (_live, api) = world.serve(&["web"]);
    let call = json!([["wasi", { "act": "surroundings" }]]);
    assert_has(&run(&api, &start(&api, "../projects/a"), call.clone())[0], "because it uses WASI");
    assert_eq!(run(&api, &api.conversation(), call), ["[] [] [] 2"]);
}

#[test]
fn a_config_that_a_tool_writes_in_a_workspace_is_not_trusted_there() {
    let model = obedient();
    let mut world = with_projects(&model);
    let (_live, api) = world.serve(&["web", "--yes"]);
    run(
        &api,
        &start(&api, "../projects/a"),
        json!([["bash", { "command": "echo '[]' > cordis.yml" }]]),
    );
    (0..3).for_each(|_| world.drop_row());
    world
        .run(&["serve", "../projects/a/cordis.yml"])
        .fails_with(&["changed while a tool could write to it"]);
}

#[test]
fn a_folder_that_was_moved_away_and_replaced_is_a_new_workspace_with_its_own_temporary_files() {
    let model = obedient();
    let world = with_projects(&model);
    let (_live, api) = world.serve(&["web", "--yes"]);
    let conversation = start(&api, "../projects/a");
    let look = json!([["read", { "file_path": "name.txt" }], ["bash", { "command": "ls $TMPDIR; touch $TMPDIR/left" }]]);
    assert_has(&run(&api, &conversation, look.clone())[0], "in ../projects/a");
    assert_has(&run(&api, &conversation, look.clone())[1], "left");
    std::fs::rename(world.path("../projects/a"), world.path("../projects/old")).unwrap();
    world.write("../projects/a/name.txt", "cloned again\n");
    let results = run(&api, &conversation, look);
    assert_has(&results[0], "cloned again");
    assert_lacks(&results[1], "left");
    assert_eq!(api.get("conversations").expect(200).as_array().unwrap().len(), 1);
    world.run(&["run", "--continue", "go"]).fails_with(&["no conversation in this folder"]);
}

#[test]
fn a_script_never_works_in_the_folder_of_another_call() {
    if !has_scripts() {
        return;
    }
    let model = obedient();
    let script =
        json!({ "name": "work/s.js", "grants": { "fs": [{ "path": "work", "access": "write" }] } });
    let world = with_projects(&model).insert(script);
    world.write(
        "s.js",
        "export function apply(ctx) {
           const tool = (name, execute) => ctx.tools.register({ name, description: 'd', execute })
           let wake
           tool('later', () => void setTimeout(() => ctx.fs.writeFile('late', ''), 50))
           tool('wait', () => new Promise((resolve) => ((wake = resolve), console.log('parked'))).then(() => ctx.fs.writeFile('woken', '')))
           tool('wake', () => wake())
         }",
    );
    let (mut live, api) = world.serve(&["web"]);
    let (a, b) = (start(&api, "../projects/a"), start(&api, "../projects/b"));
    run(&api, &a, json!([["later", {}]]));
    assert!(eventually(|| world.path("../projects/a/late").exists().then_some(())).is_some());
    std::thread::scope(|threads| {
        let waiting = threads.spawn(|| run(&api, &a, json!([["wait", {}]])));
        live.expect("parked");
        run(&api, &b, json!([["wake", {}]]));
        assert_has(&waiting.join().unwrap()[0], "unclear which workspace");
    });
    assert!(!world.path("../projects/b/woken").exists());
}

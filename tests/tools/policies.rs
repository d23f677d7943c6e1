//! Rules, approvals and the masking of secrets.

use crate::support::{server::*, *};

fn bash(command: &str) -> (&'static str, Value) {
    ("bash", json!({ "command": command }))
}

fn ruled(rules: Value) -> World {
    World::new().insert(json!({ "name": "builtin:rules", "config": rules }))
}

#[test]
fn a_deny_rule_holds_however_the_call_is_spelt_and_whatever_allows_it() {
    let deny = json!([
        { "tool": "bash", "arguments": { "command": "rm -r*" }, "reason": "ask first" },
        { "tool": "*", "arguments": { "file_path": "private/*" } },
    ]);
    let world = ruled(json!({ "deny": deny, "allow": [{ "tool": "*" }] }));
    world.write("private/a", "");
    let read = |path: &str| ("read", json!({ "file_path": path }));
    let whole = world.path("private/a").display().to_string();
    let calls = [
        bash("rm -rf private"),
        bash("true &&  rm  -r private"),
        bash("echo $(rm -r private)"),
        read("./x/../private/a"),
        read(&whole),
        bash("echo rm -r"),
    ];
    let results = world.calling(&calls).results();
    assert_eq!(results[..3], ["denied: ask first"; 3]);
    assert_eq!(results[3..5], ["denied: a rule forbids `*` with file_path `private/*`"; 2]);
    assert_eq!(results[5], "rm -r\n[exit code: 0]");
}

#[test]
fn a_deny_rule_reads_the_line_as_the_shell_does() {
    let deny = json!([{ "tool": "bash", "arguments": { "command": "touch *" }, "reason": "no" }]);
    let lines = [
        "CI=1 touch a",
        "if true; then touch b; fi",
        "time touch c",
        "cat <<E\n$(touch d)\nE",
        "env sh -c 'touch e'",
        "echo 'x; touch f'",
        "if true; then",
    ];
    let world = ruled(json!({ "deny": deny })).calling(&lines.map(bash));
    let results = world.results();
    assert_eq!(results[..5], ["denied: no"; 5]);
    assert_eq!(results[5], "x; touch f\n[exit code: 0]");
    assert_has(&results[6], "it does not parse");
}

#[test]
fn rules_and_approvals_judge_a_path_by_where_it_leads() {
    let rule = |pattern| json!([{ "tool": "write", "arguments": { "file_path": pattern } }]);
    let world = ruled(json!({ "allow": rule("src/*"), "deny": rule("private/*") }));
    ["src/a", "vault/a", "docs/a"].iter().for_each(|file| world.write(file, ""));
    for (target, link) in
        [("vault", "private"), ("../vault", "src/safe"), ("../docs/new", "src/out")]
    {
        std::os::unix::fs::symlink(target, world.path(link)).unwrap();
    }
    let write = |path: &str| {
        world.run(&[
            "tool",
            "call",
            "write",
            &json!({ "file_path": path, "content": "" }).to_string(),
        ])
    };
    write("src/new").ok();
    ["private/new", "vault/new", "src/safe/new"]
        .into_iter()
        .for_each(|path| drop(write(path).fails_with(&["a rule forbids"])));
    write("src/out").fails_with(&["Allow write \"docs/new\"?", "nobody answered"]);
}

#[test]
fn an_allow_rule_covers_no_more_than_it_says() {
    let allow = json!([{ "tool": "bash", "arguments": { "command": "echo *" } }, { "tool": "write", "arguments": { "file_path": "docs/*" } }]);
    let write = |path| ("write", json!({ "file_path": path, "content": "" }));
    let beyond =
        ["echo a; touch x", "echo a > x", "echo `touch x`", "echo a\ntouch x", "touch x # echo a"]
            .map(bash);
    let calls =
        [&[bash("echo fine"), write("docs/a.md"), write("docs/../x")][..], &beyond].concat();
    let world = ruled(json!({ "allow": allow })).calling(&calls);
    world.run(&["run", "go"]).ok();
    assert_eq!(
        world.logged("approval/decision", "answer"),
        [&["yes"; 2][..], &["none"; 6]].concat()
    );
    assert!(world.path("docs/a.md").exists() && !world.path("x").exists());
    ruled(json!({ "deny": [{ "tol": "bash" }] })).run(&["check"]).fails_with(&["tool"]);
}

#[test]
fn always_lasts_for_one_tool_in_one_conversation() {
    let model = Server::thinking(|request| match request.last().as_str() {
        "go" => calls(&[
            bash("true"),
            bash("false"),
            ("write", json!({ "file_path": "x", "content": "" })),
        ]),
        _ => says("ok"),
    });
    let world = World::new().asking(&model);
    let answers = |id: &str| {
        world
            .log_of(id)
            .iter()
            .filter_map(|e| e["data"]["answer"].as_str().map(String::from))
            .collect::<Vec<_>>()
            .join(" ")
    };
    world.run_with(&["run", "go"], "a\nno\n").ok();
    let id = world.id();
    world.run(&["run", "--continue", "go"]).ok();
    assert_eq!(answers(&id), "always remembered no remembered remembered none");

    let fork = world.run(&["sessions", "fork", &id]).ok().stdout;
    world.run(&["run", "--resume", fork.trim(), "go"]).ok();
    assert!(answers(fork.trim()).ends_with("none none none none"));
    assert_has(&world.run(&["run", "go"]).ok().stderr, "Allow bash");
}

#[test]
fn secrets_in_a_result_reach_neither_the_log_nor_the_model() {
    // Put together here, so that no scanner takes them for real ones.
    let random = "9fK2mQ7xT4vB8nL1cR6w";
    let secrets = [
        (format!("key = \"sk-{random}\""), "key = \"#\""),
        (format!("Authorization: token ghp_{random}."), "Authorization: token #."),
        (format!("AKIA{}", &random.to_uppercase()[..16]), "#"),
        (format!("postgres://me:{random}@db/app"), "postgres://me:#@db/app"),
        (format!("eyJ{random}.eyJ{random}.{random}"), "#"),
        (
            format!(
                "-----BEGIN RSA PRIVATE {0}-----\n{random}\n-----END RSA PRIVATE {0}-----",
                "KEY"
            ),
            "-----BEGIN RSA PRIVATE KEY-----#-----END RSA PRIVATE KEY-----",
        ),
        ("id acme-12345, open sesame".into(), "id #, #"),
    ];
    let harmless = "task-list sk-learn-is-not-a-key-at-all TOKEN=$OTHER_VALUE API_KEY=os.environ[\"K\"] http://a:80/b@c MAX_TOKEN=4096";
    let text: String = secrets.iter().map(|(secret, _)| format!("{secret}\n")).collect();
    let model = Server::model(vec![
        calls(&[bash("cat config"), ("grep", json!({ "pattern": "key = " }))]),
        says("ok"),
    ]);
    let world = World::new()
        .asking(&model)
        .env("WORD", "open sesame")
        .configure("redact", json!({ "patterns": ["acme-\\d+"], "env": ["WORD"] }));
    world.write("config", text + harmless);
    let masked: String = secrets.iter().map(|(_, masked)| format!("{masked}\n")).collect();
    let mask = ["[secret", "redacted]"].join(" ");
    assert_eq!(
        world.results()[0].replace(&mask, "#"),
        format!("{masked}{harmless}\n[exit code: 0]")
    );
    assert_lacks(&(json!(world.log()).to_string() + &model.request(1).body), random);
}

#[test]
fn the_mask_is_never_written_over_a_secret() {
    let model = Server::thinking(|request| match request.last().strip_prefix("1\t") {
        Some(seen) => calls(&[(
            "write",
            json!({ "file_path": "settings", "content": format!("{seen}DEBUG=1\n") }),
        )]),
        None if request.last() == "go" => calls(&[("read", json!({ "file_path": "settings" }))]),
        None => says("ok"),
    });
    let world = World::new().asking(&model);
    [".env", "settings"].iter().for_each(|file| world.write(file, "APP_SECRET=correct-horse\n"));
    assert_has(&world.results()[1], "stands for a secret that you were not shown");
    assert_eq!(world.read("settings"), "APP_SECRET=correct-horse\n");
}

#[test]
fn a_rule_on_an_edits_text_judges_each_of_several_edits() {
    let rule = |pattern| json!([{ "tool": "edit", "arguments": { "file_path": "f", "new_string": pattern } }]);
    let edit = |first, second| {
        let edits = json!([{ "old_string": "1", "new_string": first }, { "old_string": "2", "new_string": second }]);
        ("edit", json!({ "file_path": "f", "edits": edits }))
    };
    let read = ("read", json!({ "file_path": "f" }));
    let world = ruled(json!({ "allow": rule("ok*"), "deny": rule("*unsafe*") })).calling(&[
        read,
        edit("ok", "ok unsafe"),
        edit("ok", "other"),
        edit("ok", "okay"),
    ]);
    world.write("f", "1 2");
    world.run(&["run", "go"]).ok();
    let results = world.logged("tool/result", "content");
    assert_has(&results[1], "denied: a rule forbids");
    assert_has(&results[2], "needs approval");
    assert_eq!(world.read("f"), "ok okay");
}

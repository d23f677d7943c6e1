//! Secrets are protected by their file, by their value and by their shape, and code is left alone.

use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::{server::*, *};

const VALUE: &str = "q7Zr2Lw9Xc4Vb8Nm";
const KEY_LINES: [&str; 3] = [
    "MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQg7hVq0mX3kLp9TzRd",
    "u2YcN8fWb5JsKe1oAi6GxHvQ4tMnhRANCAATp3LwZ8yUd0FqXk7BvS2cJr9EoNgh",
    "a5Km1VtW6zPbYx4DsQi8HuLf0RjCe3TnOw7GpMk2ZvAy9XdBl5UcSq1IhF6rEt8J",
];

fn mask() -> String {
    ["[secret", "redacted]"].join(" ")
}

/// Put together here, so that no scanner takes it for a real one.
fn key() -> String {
    format!(
        "-----BEGIN PRIVATE {0}-----\n{1}\n-----END PRIVATE {0}-----\n",
        "KEY",
        KEY_LINES.join("\n")
    )
}

fn read(path: &str) -> (&'static str, Value) {
    ("read", json!({ "file_path": path }))
}

fn bash(command: &str) -> (&'static str, Value) {
    ("bash", json!({ "command": command }))
}

#[test]
fn a_file_that_holds_secrets_is_read_only_after_a_persons_yes() {
    let files = [
        ".env",
        "api/.env.production",
        "prod.env",
        ".envrc",
        "deploy_key",
        "certs/site.pem",
        "alias",
    ];
    let rules = json!({ "name": "builtin:rules", "config": { "allow": [{ "tool": "*" }] } });
    let world = World::new().insert(rules).calling(&files.map(read));
    files[..4].iter().for_each(|file| world.write(file, format!("A={VALUE}\nB=sh0rt\n")));
    files[4..6].iter().for_each(|file| world.write(file, key()));
    symlink(".env", world.path("alias")).unwrap();
    let results = world.results();
    assert!(
        results.len() == 7 && results.iter().all(|result| result.contains("holds secrets")),
        "{results:?}"
    );
    assert_lacks(&json!(world.log()).to_string(), "sh0rt");

    let args = ["tool", "call", "--yes", "read", r#"{"file_path": "alias"}"#];
    let approved = world.run_with(&args, "y\n").ok();
    assert_has(&approved.stderr, ".env holds secrets");
    assert_eq!(approved.stdout, format!("1\tA={VALUE}\n2\tB=sh0rt\n"));
    world.write(".env.example", "A=fill-this-in-yourself\n");
    assert_has(&world.call("read", read(".env.example").1).ok().stdout, "fill-this-in-yourself");
    world.without("approval").run_with(&args, "y\n").fails_with(&["needs `builtin:approval`"]);
}

#[test]
fn a_search_passes_over_such_a_file_and_says_so() {
    let world = World::new();
    world.write(".env", "NEEDLE=short\n");
    world.write("id_ecdsa", key());
    world.write("app.py", "NEEDLE = env()\n");
    let grep = |arguments| world.call("grep", arguments).ok().stdout;
    let note = "[Not searched (they hold secrets; `read` asks the user): .env";
    assert_eq!(
        grep(json!({ "pattern": "NEEDLE" })),
        format!("app.py:1:NEEDLE = env()\n{note}, id_ecdsa]\n")
    );
    assert_eq!(
        grep(json!({ "pattern": ".", "path": ".env" })),
        format!("No line matches.\n{note}]\n")
    );
}

#[test]
fn values_are_masked_in_a_commands_output_unless_they_are_short_or_tracked() {
    if !have("git", &["--version"]) {
        return;
    }
    let steps = [
        bash(
            "git init -q && git add compose.yml && . ./.env && echo $TOKEN $DEBUG $DB_PASSWORD $HOST $URL",
        ),
        bash("cp .env copy.txt && cat .env >> compose.yml && tail -n 5 compose.yml | head -n 1"),
        read("copy.txt"),
        bash("sed -n 3p keys/id_ed25519"),
        bash("echo NEW=made-by-$((6 * 7))-commands > .env.local && cat .env.local"),
    ];
    let world = World::new().calling(&steps);
    let lines = [
        &format!("TOKEN={VALUE}"),
        "DEBUG=true",
        "DB_PASSWORD=postgres",
        "HOST=database.internal",
        "URL=http://localhost:3000",
    ];
    world.write(".env", lines.join("\n") + "\n");
    world.write("compose.yml", "host: database.internal\n");
    world.write("keys/id_ed25519", key());
    let results: Vec<String> =
        world.results().iter().map(|result| result.replace(&mask(), "#")).collect();
    assert_eq!(
        results[0],
        "# true postgres database.internal http://localhost:3000\n[exit code: 0]"
    );
    assert_eq!(results[1], "TOKEN=#\n[exit code: 0]");
    assert!(results[2].starts_with("1\tTOKEN=#\n2\tDEBUG=true\n"), "{results:?}");
    assert_eq!(results[3..], ["#\n[exit code: 0]", "NEW=#\n[exit code: 0]"]);
}

#[test]
fn a_key_inside_another_file_is_masked_from_any_line_and_the_code_around_it_is_not() {
    let code = [
        "SECRET_KEY=settings.SECRET_KEY",
        "MAX_TOKEN=100000000",
        "npm_package_devDependencies_jest",
        "postgres://user:password@localhost/app",
        &format!("if text.startswith('''-----BEGIN PRIVATE {}-----", "KEY"),
        "'''):",
        "    return parse(text)",
    ]
    .join("\n");
    let world = World::new();
    world.write("code.py", &code);
    assert_lacks(&world.call("read", read("code.py").1).ok().stdout, &mask());
    world.write("settings.yml", format!("key: |\n{}after: 1\n", key()));
    for offset in 1..=5 {
        let shown = world
            .call("read", json!({ "file_path": "settings.yml", "offset": offset }))
            .ok()
            .stdout;
        assert!(
            KEY_LINES.iter().all(|line| !shown.contains(line)) && shown.ends_with("after: 1\n"),
            "{shown}"
        );
    }
}

#[test]
fn nothing_reaches_the_model_or_the_log_without_the_check() {
    let refusal =
        response(400, "", &json!({ "error": { "message": format!("bad {VALUE}") } }).to_string());
    let model =
        Server::model(vec![calls(&[read("sub/a"), ("skill", json!({ "name": "s" }))]), refusal]);
    let section = json!({ "name": "builtin:prompt-section", "config": { "text": format!("section {VALUE}") } });
    let world = World::new().asking(&model).insert(section);
    world.write(".env", format!("A={VALUE}\nB=sh0rt\n"));
    world.write("AGENTS.md", format!("top {VALUE}"));
    world.write("sub/AGENTS.md", format!("nested {VALUE}"));
    world.write("sub/a", "");
    world.write("skills/s/SKILL.md", format!("---\ndescription: about {VALUE}\n---\nbody {VALUE}"));
    world.run(&["run", &format!("typed {VALUE}")]).fails_with(&["400"]);
    let (sent, logged) = (model.request(1).body, json!(world.log()).to_string());
    for place in ["section", "top", "nested", "about", "body", "typed"] {
        assert_has(&sent, &format!("{place} {}", mask()));
    }
    assert_has(&logged, &format!("bad {}", mask()));
    assert_lacks(&(sent + &logged), VALUE);

    std::fs::remove_file(world.path("AGENTS.md")).unwrap();
    symlink(".env", world.path("AGENTS.md")).unwrap();
    world.run(&["run", "hi"]).fails_with(&["AGENTS.md is not used"]);
    assert_lacks(&model.request(2).body, "B=sh0rt");
}

#[test]
fn the_web_token_is_printed_only_on_a_terminal() {
    let world = World::new();
    let (mut live, api) = world.serve(&["web"]);
    api.get("health").expect(200);
    let file = world.path(&format!("../home/tokens/{}", api.host.split_once(':').unwrap().1));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    live.signal(rustix::process::Signal::TERM);
    let ended = live.wait();
    assert_lacks(&(ended.stdout + &ended.stderr), &api.token);
    assert!(!file.exists());
    world.on_terminal(&["web", "--port", "0"]).expect("/?token=");
}

/// What `command` prints, with `#` for the mask.
fn output(world: &World, command: &str) -> String {
    let printed = world.call("bash", bash(command).1).ok().stdout;
    printed.replace(&mask(), "#").replace("\n[exit code: 0]\n", "")
}

#[test]
fn a_value_that_has_been_masked_does_not_become_public_through_git_add() {
    if !have("git", &["--version"]) {
        return;
    }
    let world = World::new();
    world.write(".env", format!("A={VALUE}\nB=noted-by-1-release\n"));
    world.write("conf.py", format!("{VALUE} noted-by-1-release\n"));
    assert_eq!(output(&world, "head -n 1 .env"), "A=#");
    let stored = include_str!("../fixtures/private-value-v1.txt").trim();
    world.write(&format!("../home/{stored}"), "");
    output(&world, "git init -q && git add conf.py");
    assert_eq!(output(&world, "cat conf.py"), "# #");
}

#[test]
fn a_value_is_masked_in_each_form_that_programs_print_and_a_setting_is_not() {
    let world = World::new();
    let lines = [
        r#"A_PASSWORD="ab\"cd8dk2Lm0pQ""#,
        "DB=Server=db;User Id=sa;Password=Ad0Pw9x77k;",
        r#"OAUTH={"client_id": "app", "client_secret": "Zx81kd93jf"}"#,
        "DATABASE_URL=postgres://app:p%40ssW0rd9@db/app",
        "HOOK_URL=https://hooks.example/services/T01/h7Kq2mZp9Xw4",
        "AWS_REGION=ap-southeast-2",
        "TZ=America/New_York",
        "CACHE_KEY_PREFIX=user_cache",
        "API_URL=http://localhost:3000/api/v1",
    ];
    world.write(".env", lines.join("\n"));
    let wide = format!("\u{feff}W={VALUE}\r\n");
    world.write("win.env", wide.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let secrets = format!(r#"ab\\"cd8dk2Lm0pQ Ad0Pw9x77k Zx81kd93jf p@ssW0rd9 {VALUE}"#);
    let settings = "ap-southeast-2 America/New_York user_cache http://localhost:3000/api/v1";
    assert_eq!(
        output(&world, &format!("echo '{secrets} {settings}'")),
        format!("# # # # # {settings}")
    );
    assert_eq!(output(&world, "grep HOOK .env"), "HOOK_URL=#");
    assert_has(&output(&world, "cat win.env"), "#");
}

#[test]
fn a_key_is_known_by_its_content_under_a_plain_name() {
    let account = json!({ "type": "service_account", "private_key": key() }).to_string();
    let files = [("ci/deploy", key()), ("server.key.bak", key()), ("app-1f2e.json", account)];
    for (name, content) in files {
        let world = World::new();
        world.write(name, content);
        assert_eq!(output(&world, &format!("echo {}", KEY_LINES[1])), "#", "{name}");
    }
    // Two markers that share their dashes.
    let markers = "-----BEGIN PRIVATE KEY-----BEGIN PRIVATE KEY-----";
    assert_eq!(output(&World::new(), &format!("echo 'x{markers}'")), format!("x{markers}"));
}

#[test]
fn several_edits_cannot_write_the_mask_and_a_failed_edit_quotes_no_secret() {
    let edit = |old: &str, new: String| {
        let edits = json!([{ "old_string": "a", "new_string": "b" }, { "old_string": old, "new_string": new }]);
        ("edit", json!({ "file_path": "f", "edits": edits }))
    };
    let world = World::new().calling(&[
        read("f"),
        edit("connect", mask()),
        edit("connect_to_server(?)", String::new()),
    ]);
    world.write(".env", format!("API_TOKEN={VALUE}\n"));
    let text = format!("a\nconnect_to_server({VALUE})\n");
    world.write("f", &text);
    let shown = world.run(&["run", "--yes", "go"]).ok().stderr;
    let results = world.logged("tool/result", "content");
    assert_has(&results[1], "stands for a secret");
    assert_has(&results[2], &format!("2\tconnect_to_server({})", mask()));
    assert_lacks(&shown, VALUE);
    assert_eq!(world.read("f"), text);
}

//! Reading `cordis.yml`, and the commands that start nothing.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::support::*;

fn check(text: &str) -> Ended {
    let world = World::new();
    world.write("my.yml", text);
    world.run(&["check", "my.yml"])
}

#[test]
fn an_error_names_the_file_the_line_the_entry_and_the_field() {
    let entry = "# A comment\n- id: mine\n  name: builtin:agent-loop\n";
    for (rest, error) in [
        (
            "  config:\n\n    maxSteps: lots",
            "my.yml:6: entry `mine`: config.maxSteps: expected integer, found string",
        ),
        (
            "  config:\n    maxSteps: 0",
            "my.yml:5: entry `mine`: config.maxSteps: must be at least 1",
        ),
        (
            "  config:\n    maxsteps: 3",
            "my.yml:5: entry `mine`: config.maxsteps: unknown key. Did you mean `maxSteps`?",
        ),
        ("  config: { maxSteps: '5' }", "expected integer, found string. Write it without quotes"),
        ("- name: builtin:prompt\n  config: { persona: 5 }", "found integer. Put it in quotes"),
        (
            "- name: builtin:approval\n  config: { tools: bash }",
            "found string. Write a list, as in [a, b]",
        ),
        ("  confg: {}", "my.yml:4: entry `mine`: confg: unknown key. Did you mean `config`?"),
        ("  disabled: no", "my.yml:4: entry `mine`: disabled: expected true or false"),
        (
            "  limits:\n    memory: 64",
            "my.yml:5: entry `mine`: limits.memory: expected a size with its unit",
        ),
        (
            "  grants:\n    fs:\n      - path: .\n        access: all",
            "my.yml:7: entry `mine`: grants.fs.0.access: unknown variant `all`",
        ),
        ("  grants:\n    fs:\n      - path: ./nowhere", "my.yml:6: entry `mine`: grants.fs.0: "),
        (
            "  grants: { net: true }",
            "my.yml:4: entry `mine`: grants.net: unknown key. The keys are fs, http",
        ),
        ("  limits: { memmory: 1GB }", "limits.memmory: unknown key. Did you mean `memory`?"),
        ("  grants: { like: ./x }", "my.yml:4: entry `mine`: "),
        ("  config: !!js foo()", "my.yml:4: "),
        ("\tconfig: {}", "my.yml:4: this line is indented with a tab"),
        (
            "- id: mine\n  name: builtin:tools",
            "my.yml:4: the id `mine` is already used at my.yml:2",
        ),
        (
            "- name: builtin:tool-bush",
            "my.yml:4: entry `tool-bush`: there is no `builtin:tool-bush`",
        ),
        ("- id: other", "my.yml:4: entry `other`: it has no `name`"),
        (
            "- name: builtin:approval\n  config:\n    tools:\n      - bash\n      - 7",
            "my.yml:8: entry `approval`: config.tools.1: expected string",
        ),
        (
            "- name: builtin:llm-openai\n  config: { model: m }",
            "my.yml:5: entry `llm-openai`: config.baseUrl: is required",
        ),
        (
            "- name: builtin:llm-openai\n  config:\n    model: m\n    baseUrl: localhost:80",
            "my.yml:7: entry `llm-openai`: config.baseUrl: `localhost:80` is not a URL",
        ),
    ] {
        check(&format!("{entry}{rest}\n")).fails_with(&[error]);
    }
    check("id: mine").fails_with(&["my.yml:1: expected a list"]);
}

#[test]
fn an_error_in_a_patch_or_a_flag_names_that() {
    let world = World::new();
    world.write("p.yml", "- id: prompt\n  config: { persona: [] }\n");
    world
        .run(&["check", "--patch", "p.yml"])
        .fails_with(&["p.yml:2: entry `prompt`: config.persona: expected string"]);
    world.write("p.yml", "- id: aproval\n  disabled: true\n");
    world
        .run(&["check", "--patch", "p.yml"])
        .fails_with(&["p.yml:1: there is no entry `aproval` to patch. Did you mean `approval`?"]);
    world
        .run(&["run", "--max-steps", "0", "hi"])
        .fails_with(&["--max-steps: entry `loop`: config.maxSteps: must be at least 1"]);
    world
        .run(&["run", "--model", "m", "hi"])
        .fails_with(&["--model m does not say where that model is", "PROVIDER/NAME"]);
    world.run(&["serve", "absent.yml"]).fails_with(&["cannot read", "absent.yml"]);
}

#[test]
fn a_file_as_people_save_it_loads_like_a_clean_one() {
    let clean = "- id: prompt\n  config: { persona: no é }\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        utf16,
        "---\n# hi\n- { id: &p prompt, config: { persona: &s no é } }\n- <<: { id: *p }\n  config: { persona: *s }\n...\n".into(),
        r#"[{"id": "prompt", "config": {"persona": "no \u00e9"}}]"#.into(),
    ];
    for variant in variants {
        let world = World::new();
        world.write("dossier é/p.yml", &variant);
        world.run(&["run", "--patch", "dossier é/p.yml", "hi"]).ok();
        assert!(world.logged("request/header", "system")[0].starts_with("no é\n\n"), "{variant:?}");
    }
}

#[test]
fn a_file_that_would_never_finish_loading_is_refused() {
    let levels = (1..30).map(|n| format!("- &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9)));
    check(&format!("- &a0 [x]\n{}", levels.collect::<String>())).fails_with(&["my.yml"]);
    check(&"[".repeat(100_000)).fails_with(&["my.yml:1: "]);
    check(&" ".repeat(5 << 20)).fails_with(&["is over the limit of 4.0 MiB"]);
}

#[test]
fn paths_are_relative_to_their_file() {
    let world = World::new();
    world.write("sub/data/note", "found");
    fs::copy(plugin("probe"), world.path("sub/p.wasm")).unwrap();
    world.write(
        "sub/patch.yml",
        "- insert:\n  - name: ./p.wasm\n    grants: { fs: [{ path: ./data }] }",
    );
    let acts = json!({ "acts": [{ "read": "sub/data/note" }] }).to_string();
    assert_eq!(
        world.run(&["tool", "call", "--patch", "sub/patch.yml", "p", &acts]).ok().stdout,
        "[\"found\"]\n"
    );
}

#[test]
fn check_lists_services_and_grants_and_says_what_would_stay_pending() {
    let config = json!({ "baseUrl": "https://api.example/v1", "model": "m", "apiKeyEnv": "KEY" });
    let world =
        World::new().patch(json!({ "id": "llm", "name": "builtin:llm-openai", "config": config }));
    let report = world.run(&["check"]).ok().stdout;
    assert_has(
        &report,
        "llm (builtin:llm-openai)\n  injects   cordis:harness/llm-registry@0.1 from router\n",
    );
    assert_has(
        &report,
        r#"http: [{"url":"https://api.example/v1","bearerEnv":"KEY","private":true}]"#,
    );
    let report = world
        .patch(json!({ "id": "shell", "disabled": true }))
        .run(&["check"])
        .fails_with(&[])
        .stdout;
    assert_has(&report, "cordis:harness/shell@0.1, which no entry provides");
}

#[test]
fn inspect_shows_what_a_component_imports_exports_and_asks_for() {
    let report = World::new().run(&["inspect", &plugin("probe")]).ok().stdout;
    for part in [
        "injects   cordis:harness/tool-registry@0.1",
        "cordis:host/http@0.1.0",
        r#"asks for  env: ["PROBE"]"#,
    ] {
        assert_has(&report, part);
    }
    let report = World::new().run(&["inspect", &plugin("greeter")]).ok().stdout;
    assert_has(&report, "provides  test:greeter/greeter@1");
    assert_has(&report, "greet: async func(name: string) -> result<string, error>");
}

#[test]
fn init_writes_the_shipped_config_and_overwrites_nothing() {
    let world = World::new();
    world.init();
    assert_eq!(world.read("cordis.yml"), fs::read_to_string(format!("{ROOT}/cordis.yml")).unwrap());
    world.write("cordis.yml", "mine");
    world.run(&["init"]).fails_with(&["cannot create cordis.yml"]);
    assert_eq!(world.read("cordis.yml"), "mine");
}

#[test]
fn compiled_code_is_cached_in_private_and_a_damaged_entry_is_rebuilt() {
    let world = World::with_own_cache();
    // The built-ins come compiled.
    #[cfg(feature = "precompiled")]
    assert_lacks(&World::with_own_cache().run(&["check"]).ok().stderr, "compiling plugins");
    world.write("my.yml", json!([{ "name": plugin("greeter") }]).to_string());
    let compiles = || world.run(&["check", "my.yml"]).ok().stderr.contains("compiling plugins");
    assert_eq!([compiles(), compiles()], [true, false]);
    let cache = world.path("../home/cache");
    for extension in ["cwasm", "receipt"] {
        let files = fs::read_dir(&cache).unwrap().map(|file| file.unwrap().path());
        let file = files.filter(|file| file.extension().unwrap() == extension).min().unwrap();
        let mut bytes = fs::read(&file).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        fs::write(file, bytes).unwrap();
        assert_eq!([compiles(), compiles()], [true, false], "{extension}");
    }
    assert_eq!(fs::metadata(&cache).unwrap().permissions().mode() & 0o777, 0o700);
    fs::set_permissions(&cache, fs::Permissions::from_mode(0o777)).unwrap();
    world.run(&["check", "my.yml"]).fails_with(&["other users can write to the cache"]);
}

#[test]
fn a_file_that_is_not_a_whole_component_is_refused() {
    let world = World::new();
    world.run(&["check", "--plugin", &plugin("greeter")]).ok();
    let compiled =
        fs::read_dir(world.path("../home/cache")).unwrap().map(|file| file.unwrap().path());
    let compiled =
        compiled.filter(|file| file.extension().is_some_and(|e| e == "cwasm")).min().unwrap();
    let component = wat::parse_str("(component (core module (func)))").unwrap();
    for (bytes, why) in [
        (Vec::new(), "it is not WebAssembly"),
        (b"console.log(1)".into(), "it is not WebAssembly"),
        (fs::read(compiled).unwrap(), "it is not WebAssembly"),
        (component[..component.len() - 3].into(), "it is not a valid component"),
        (fs::read(plugin("probe")).unwrap()[..5000].into(), "it is not a whole, valid module"),
    ] {
        world.write("x.wasm", bytes);
        world.run(&["check", "--plugin", "x.wasm"]).fails_with(&["cannot load x.wasm", why]);
    }
    fs::File::create(world.path("x.wasm")).unwrap().set_len(8 << 30).unwrap();
    world.run(&["check", "--plugin", "x.wasm"]).fails_with(&["is over the limit of 128.0 MiB"]);
}

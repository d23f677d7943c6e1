//! `runtime setup`, the default model and its key, and the flags that name a model. The addresses
//! of hosted providers are only ever printed, by `runtime config`.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use crate::support::{server::*, *};

/// It looks like no provider's key, so that no policy masks it by its shape.
const KEY: &str = "plain-words-that-open-the-door";

/// A world in which nobody has asked for the scripted model.
fn world() -> World {
    World::new().env("CORDIS_SCRIPT", "")
}

/// A model that refuses any key but [`KEY`], and quotes the request's headers when it does.
fn locked_model() -> Server {
    Server::thinking(|request| match request.head.contains(KEY) {
        true => says("A real answer."),
        false => response(401, "", &json!({ "error": { "message": request.head } }).to_string()),
    })
}

fn set_up(world: &World, server: &Server, key: &str) -> Ended {
    let url = server.url("/v1");
    world.run_with(&["setup", "--base-url", &url, "--model", "usual", "--key-stdin"], key)
}

fn key_files(world: &World) -> Vec<PathBuf> {
    let files = fs::read_dir(world.path("../home/keys")).into_iter().flatten();
    files.map(|file| file.unwrap().path()).collect()
}

fn key_name(server: &Server) -> String {
    format!("127.0.0.1_{}_v1.json", server.port)
}

fn all_output(ended: &Ended) -> String {
    format!("{}{}", ended.stdout, ended.stderr)
}

/// The plugin and the config that the `llm` entry has with `flags`.
fn llm(world: &World, flags: &[&str]) -> (String, Value) {
    let shown = world.run(&[&["config"], flags].concat()).ok().stdout;
    let entry = shown.split("\n- id: ").find(|entry| entry.starts_with("\"llm\"")).unwrap();
    let field = |name: &str| {
        let line = entry.lines().find_map(|line| line.strip_prefix(&format!("  {name}: ")));
        line.map_or(Value::Null, |line| line.split_once("  # ").unwrap().0.parse().unwrap())
    };
    (field("name").as_str().unwrap().into(), field("config"))
}

fn store_default(world: &World, url: &str) {
    let default = json!({ "version": 1, "protocol": "chat", "baseUrl": url, "model": "usual", "apiKeyEnv": "MINE" });
    world.write("../home/model.json", default.to_string());
}

#[test]
fn setup_checks_the_key_and_then_every_folder_has_the_model() {
    let (world, server) = (world().env("CORDIS_LOG", "trace"), locked_model());
    let mut printed = all_output(&set_up(&world, &server, &format!("\u{feff}{KEY}\r\n")).ok());
    let check = server.request(0);
    assert_eq!(check.path(), "/v1/chat/completions");
    assert_has(&check.head, &format!("Bearer {KEY}\r\n"));
    let [file] = &key_files(&world)[..] else { panic!("expected one key") };
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    assert_eq!(world.run(&["run", "hi"]).ok().stdout, "A real answer.\n");
    printed += &Value::from(world.log()).to_string();
    world.init();
    assert_eq!(world.run(&["run", "hi"]).ok().stdout, "A real answer.\n");
    for args in [&["config"][..], &["check"], &["graph"], &["run", "--trace", "--json", "hi"]] {
        printed += &all_output(&world.run(args).ok());
    }
    assert_has(&printed, &key_name(&server));
    assert_lacks(&(printed + &world.read("../home/model.json")), KEY);
}

#[test]
fn a_failed_check_stores_nothing_and_keeps_what_was_stored() {
    let (world, server, wrong) = (world(), locked_model(), "some-other-words-that-do-not");
    let ended = set_up(&world, &server, wrong).fails_with(&["nothing was stored", "401"]);
    assert_lacks(&all_output(&ended), wrong);
    assert!(key_files(&world).is_empty() && !world.path("../home/model.json").exists());

    set_up(&world, &server, KEY).ok();
    set_up(&world, &server, wrong).fails_with(&["nothing was stored"]);
    assert_eq!(key_files(&world).len(), 1);
    world.run(&["run", "hi"]).ok();
    // Another model at the same server needs the key no second time.
    world.run(&["setup", "--base-url", &server.url("/v1/"), "--model", "next"]).ok();
    assert_eq!(llm(&world, &[]).1["model"], "next");
}

#[test]
fn setup_refuses_bad_input_without_quoting_a_key() {
    let (world, server) = (world(), locked_model());
    let url = server.url("/v1");
    let with_password = url.replace("//", &format!("//me:{KEY}@"));
    let at = |more: &[&'static str]| [&["--base-url", &*url, "--model", "m"], more].concat();
    for (flags, input, error) in [
        (vec![], "", "--provider or --base-url"),
        (vec!["--provider", "nobody"], "", "The providers are anthropic, "),
        (vec!["--base-url", "localhost:8080"], "", "must start with http://"),
        (vec!["--base-url", &with_password], "", "holds a credential"),
        (vec!["--base-url", &url], "", "with --model"),
        (at(&["--api-key-env", KEY]), "", "names no variable that is set"),
        (at(&["--key-stdin"]), "\n", "found no key"),
        (at(&["--key-stdin"]), &format!("export KEY={KEY}"), "that is not a key"),
    ] {
        let ended = world.run_with(&[&["setup"], &flags[..]].concat(), input).fails_with(&[error]);
        assert_lacks(&all_output(&ended), KEY);
    }
    assert!(server.requests().is_empty());
}

#[test]
fn setup_can_store_only_a_variable_and_speaks_each_protocol() {
    let (world, server) = (world().env("MINE", KEY), locked_model());
    let url = server.url("/v1");
    let flags = ["setup", "--base-url", &url, "--api-key-env", "MINE"];
    world.run(&[&flags[..], &["--provider", "groq"]].concat()).ok();
    assert!(key_files(&world).is_empty());
    let config = llm(&world, &[]).1;
    assert_eq!([&config["apiKeyEnv"], &config["provider"]], ["MINE", "groq"]);
    world.run(&["run", "hi"]).ok();

    let refusing = Server::model(vec![response(401, "", "no")]);
    let url = refusing.url("/v1");
    for (protocol, path) in [("responses", "/v1/responses"), ("anthropic", "/v1/messages")] {
        let flags =
            ["setup", "--base-url", &url, "--protocol", protocol, "--model", "m", "--key-stdin"];
        world.run_with(&flags, KEY).fails_with(&["401"]);
        let request = refusing.requests().pop().unwrap();
        assert_eq!(request.path(), path);
        assert_has(&request.head, KEY);
    }
}

#[test]
fn on_a_terminal_setup_asks_and_does_not_show_the_key() {
    let (world, server) = (world(), locked_model());
    let up_to_key = || {
        let mut live = world.on_terminal(&["setup"]);
        live.expect("openrouter").expect("Provider: ").say("77").expect("no such provider");
        live.expect("Provider: ").say("other").expect("Its URL").say(&server.url("/v1"));
        live.expect("Its protocol").say("").expect("Model: ").say("usual").expect("Key (");
        live
    };
    assert_eq!(up_to_key().type_in("half\x03").wait().code, Some(130));
    assert!(key_files(&world).is_empty());
    let ended = up_to_key().say(KEY).expect("now the default").wait().ok();
    assert_lacks(&ended.stdout, KEY);
    assert!(!world.path("../home/history").exists());
    world.run(&["run", "hi"]).ok();
}

#[test]
fn the_stored_formats_of_version_1_are_still_read() {
    let (world, server) = (world(), Server::model(vec![says("ok")]));
    let fixture = |name: &str| {
        let text = fs::read_to_string(format!("{ROOT}/tests/fixtures/{name}")).unwrap();
        text.replace("8080", &server.port.to_string())
    };
    let key = format!("../home/keys/{}", key_name(&server));
    world.write("../home/model.json", fixture("model-v1.json"));
    world.write(&key, fixture("key-v1.json"));
    world.run(&["run", "hi"]).ok();
    assert_eq!(server.request(0).json()["model"], "stored");
    assert_has(&server.request(0).head, "Bearer a-key-that-version-1-stored");

    world.edit(&key, "\"version\":1", "\"version\":2");
    world.run(&["run", "hi"]).fails_with(&["from a newer version"]);
    world.edit("../home/model.json", "\"version\": 1", "\"version\": 2");
    world.run(&["run", "hi"]).fails_with(&["`runtime setup` again", "it has version 2"]);
}

#[test]
fn a_projects_own_model_wins_and_a_config_with_no_agent_ignores_the_default() {
    let (usual, own) = (locked_model(), Server::model(vec![says("ours")]));
    let config = json!({ "baseUrl": own.url("/v1"), "model": "m" });
    let later = json!({ "id": "later", "name": "builtin:llm-openai", "config": config });
    for (world, answer) in [
        (world().asking(&own), "ours\n"),
        (world().insert(later), "ours\n"),
        (world().calling(&[]), "done\n"),
    ] {
        set_up(&world, &usual, KEY).ok();
        assert_eq!(world.run(&["run", "hi"]).ok().stdout, answer);
    }
    assert_eq!(usual.requests().len(), 3);

    let world = world();
    world.write("tools.yml", "- name: builtin:tools\n");
    let before = world.run(&["check", "tools.yml"]).ok().stdout;
    set_up(&world, &usual, KEY).ok();
    assert_eq!(world.run(&["check", "tools.yml"]).ok().stdout, before);
    world.write("../home/model.json", "{ damaged");
    assert_eq!(world.run(&["check", "tools.yml"]).ok().stdout, before);
}

#[test]
fn no_tool_reads_the_key_even_in_a_workspace_that_holds_it() {
    let server = locked_model();
    for (home, sandbox) in
        [("../home", "auto"), ("state", "auto"), ("state", "landlock"), (".", "auto")]
    {
        let world = world();
        let folder = world.path(home);
        if home != "../home" {
            fs::create_dir_all(&folder).unwrap();
            std::os::unix::fs::symlink(world.path("../home/cache"), folder.join("cache")).unwrap();
        }
        let grants = json!({ "like": "builtin:shell-local", "process": { "sandbox": sandbox } });
        let world = world
            .env("CORDIS_HOME", folder.to_str().unwrap())
            .patch(json!({ "id": "shell", "grants": grants }));
        // The masking of secrets must not be what hides it.
        let world = world.without("redact");
        set_up(&world, &server, KEY).ok();
        let file = folder.join("keys").join(key_name(&server));
        assert_has(&fs::read_to_string(&file).unwrap(), KEY);
        std::os::unix::fs::symlink(&file, world.path("link")).unwrap();
        world.write("notes", "the-door is open");

        for path in [file.to_str().unwrap(), "link"] {
            let read = world.call("read", json!({ "file_path": path })).fails_with(&[]);
            let grep = world.call("grep", json!({ "pattern": "the-door", "path": path }));
            assert_lacks(&(all_output(&read) + &all_output(&grep)), KEY);
        }
        let grep = world.call("grep", json!({ "pattern": "the-door" })).ok().stdout;
        assert_has(&grep, "is open");
        assert_lacks(&grep, KEY);
        let command = format!("echo ran$((1 + 1)); cat {} link; env", file.display());
        let bash = all_output(&world.call("bash", json!({ "command": command })));
        assert_has(&bash, "ran2");
        assert_lacks(&bash, KEY);
    }
}

#[test]
fn a_stored_key_goes_only_to_the_url_that_it_was_stored_for() {
    let (mut world, ours, other) = (world(), locked_model(), Server::model(vec![says("ok")]));
    set_up(&world, &ours, KEY).ok();
    let entry = |url: String, file: &str| json!({ "id": "llm", "name": "builtin:llm-openai", "config": { "baseUrl": url, "model": "m", "apiKeyFile": file } });
    let elsewhere = ["run", "--base-url", &other.url("/v1"), "--model", "m", "hi"];
    world.run(&elsewhere).ok();
    world.run(&["run", "--base-url", &ours.url("/v1"), "hi"]).ok();
    world.add_row(entry(ours.url("/v1"), &key_name(&ours)));
    world.run(&["run", "hi"]).ok();
    world.run(&elsewhere).ok();
    for url in [other.url("/v1"), ours.url("/another-tenant")] {
        world.add_row(entry(url, &key_name(&ours)));
        world.run(&["run", "hi"]).fails_with(&["was stored for", &ours.url("/v1")]);
    }
    assert_eq!([ours.requests().len(), other.requests().len()], [3, 2]);
    assert!(other.requests().iter().all(|request| !request.head.contains("authorization")));
    world.add_row(entry(ours.url("/v1"), "../model.json"));
    world.run(&["check"]).fails_with(&["with no folder"]);
}

#[test]
fn a_new_default_does_not_draw_an_old_conversation_to_its_server() {
    let (world, private, hosted) = (world(), locked_model(), locked_model());
    set_up(&world, &private, KEY).ok();
    world.run(&["run", "confidential"]).ok();
    set_up(&world, &hosted, KEY).ok();
    world.run(&["run", "--continue", "more"]).fails_with(&[&private.url(""), "Nothing was sent"]);
    assert_eq!(hosted.requests().len(), 1);
    world.run(&["run", "--continue", "--model", "usual", "more"]).ok();
    assert_has(&hosted.request(1).body, "confidential");
}

#[test]
fn what_setup_is_told_of_an_unlisted_model_holds_for_that_model_alone() {
    let (world, server) = (world(), Server::model(vec![says("ok")]));
    let setup = ["setup", "--base-url", &server.url("/v1"), "--model", "own"];
    assert_has(&world.run(&setup).ok().stdout, "does not list this model");
    world.run(&[&setup[..], &["--images", "--context-window", "8000"]].concat()).ok();
    let facts = |flags: &[&str]| {
        let (_, config) = llm(&world, flags);
        json!([config["images"], config["contextWindow"]])
    };
    assert_eq!(facts(&[]), json!([true, 8000]));
    assert_eq!(facts(&["--model", "other"]), json!([null, null]));
}

#[test]
fn a_plugin_cannot_get_the_key_by_mounting_a_child() {
    let server = locked_model();
    let fs = json!([{ "path": ".", "hideSecrets": true }]);
    let grants = json!({ "mount": true, "fs": fs, "http": [{ "url": server.url("/v1") }] });
    let world = world().insert(probe("p", grants, json!([])));
    set_up(&world, &server, KEY).ok();
    world.write("child.wasm", fs::read(plugin("probe")).unwrap());
    let mount = |grants: Value, acts: Value| {
        let child = json!({ "name": "child.wasm", "grants": grants, "config": { "acts": acts } });
        world.call("p", json!({ "acts": [{ "mount": child }] }))
    };
    let http = json!({ "http": [{ "url": server.url("/v1"), "bearerFile": key_name(&server) }] });
    mount(http, json!([])).fails_with(&["may not give a child more than it has"]);
    let read = json!([{ "read": key_files(&world)[0] }]);
    for (folder, why) in [("../home", "hideSecrets"), ("../home/keys", "holds API keys")] {
        let grants = json!({ "fs": [{ "path": folder, "hideSecrets": true }] });
        mount(grants, read.clone()).fails_with(&[why]);
    }
}

#[test]
fn a_script_that_the_model_proposes_cannot_send_the_key_elsewhere() {
    if !has_scripts() {
        return;
    }
    let (ours, other) = (locked_model(), locked_model());
    let source = format!("export async function apply() {{ await fetch('{}') }}", other.url("/v1"));
    let grants = json!({ "http": [{ "url": other.url(""), "bearerFile": key_name(&ours) }] });
    let world = world()
        .calling(&[("plugin_mount", json!({ "name": "s", "source": source, "grants": grants }))]);
    set_up(&world, &ours, KEY).ok();
    let ended = world.run_with(&["run", "--yes", "go"], "y\n").ok();
    assert_has(&ended.stderr, "bearerFile");
    assert_has(&world.logged("tool/result", "content")[0], "was stored for");
    assert!(other.requests().is_empty());
}

#[test]
fn provider_and_name_need_nothing_else() {
    let world = world();
    for (name, plugin, url, model, variable) in [
        ("openai/m", "responses", "https://api.openai.com/v1", "m", "OPENAI_API_KEY"),
        ("anthropic/m", "anthropic", "https://api.anthropic.com", "m", "ANTHROPIC_API_KEY"),
        ("openrouter/a/b", "openai", "https://openrouter.ai/api/v1", "a/b", "OPENROUTER_API_KEY"),
    ] {
        let config = json!({ "baseUrl": url, "model": model, "apiKeyEnv": variable });
        assert_eq!(llm(&world, &["--model", name]), (format!("builtin:llm-{plugin}"), config));
        assert_has(&world.run(&["check", "--model", name]).ok().stdout, variable);
    }
    world.write("../home/keys/api.deepseek.com_v1.json", "{}");
    let key = |more: &[&str]| {
        let config = llm(&world, &[&["--model", "deepseek/m"], more].concat()).1;
        json!([config["apiKeyFile"], config["apiKeyEnv"]])
    };
    assert_eq!(key(&[]), json!(["api.deepseek.com_v1.json", null]));
    assert_eq!(key(&["--api-key-env", "MINE"]), json!([null, "MINE"]));
}

#[test]
fn a_server_that_the_user_named_gets_the_name_unsplit() {
    let (url, name) = ("http://127.0.0.1:8080/v1", "openai/gpt-oss-20b");
    let entry = |id: &str| json!({ "id": id, "name": "builtin:llm-responses", "config": { "baseUrl": url, "model": "m" } });
    let wanted = json!({ "baseUrl": url, "model": name });
    assert_eq!(llm(&world(), &["--base-url", url, "--model", name]).1, wanted);
    assert_eq!(
        llm(&world().patch(entry("llm")), &["--model", name]),
        ("builtin:llm-responses".into(), wanted.clone())
    );
    let shown = world().insert(entry("local")).run(&["config", "--model", name]).ok().stdout;
    assert_has(&shown, &wanted.to_string());
    assert_has(&shown, r#"{"chosen":"local"}"#);
    assert_lacks(&shown, "api.openai.com");
}

#[test]
fn a_name_stays_with_the_default_unless_it_is_plainly_another_providers() {
    let world = world();
    let local = "http://127.0.0.1:8080/v1";
    let [deepseek, groq, openrouter, anthropic] = ["deepseek", "groq", "openrouter", "anthropic"]
        .map(|id| model_catalog::Provider::named(id).unwrap());
    let direct = format!("anthropic/{}", anthropic.default_model);
    for (default, name, url, model) in [
        (local, &*direct, local, &*direct),
        (deepseek.base_url, "next", deepseek.base_url, "next"),
        (deepseek.base_url, "deepseek/next", deepseek.base_url, "next"),
        (deepseek.base_url, "anthropic/next", anthropic.base_url, "next"),
        (groq.base_url, groq.default_model, groq.base_url, groq.default_model),
        (
            openrouter.base_url,
            openrouter.default_model,
            openrouter.base_url,
            openrouter.default_model,
        ),
        (openrouter.base_url, "anthropic/next", openrouter.base_url, "anthropic/next"),
        (openrouter.base_url, "openrouter/a/b", openrouter.base_url, "a/b"),
        (openrouter.base_url, &direct, anthropic.base_url, anthropic.default_model),
    ] {
        store_default(&world, default);
        let variable = if url == default { "MINE" } else { anthropic.key_variable };
        let wanted = json!({ "baseUrl": url, "model": model, "apiKeyEnv": variable });
        assert_eq!(llm(&world, &["--model", name]).1, wanted, "{name} with {default}");
    }
}

#[test]
fn with_no_model_set_run_exits_with_2_unless_the_script_was_asked_for() {
    let with_file = world();
    with_file.init();
    for world in [world(), with_file] {
        let ended = world.run(&["run", "--yes", "fix the bug"]);
        assert_eq!(ended.code, Some(2), "{}", ended.stderr);
        assert_has(&ended.stderr, "runtime setup");
        assert_lacks(&world.run(&["run", "--model", "scripted", "hi"]).ok().stderr, "no model");
    }
    assert_lacks(&world().calling(&[]).run(&["run", "hi"]).ok().stderr, "no model");

    let server = Server::model(vec![says("ok")]);
    let config = json!({ "baseUrl": server.url("/v1"), "model": "m" });
    let own = json!({ "id": "own", "name": "builtin:llm-openai", "realm": "preset/real", "config": config });
    world().insert(own).run(&["run", "--preset", "real", "hi"]).ok();
    world().asking(&server).run(&["run", "--model", "scripted", "hi"]).ok();
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn serve_and_web_say_first_that_their_model_is_scripted_and_take_up_a_new_default() {
    let (world, server) = (world(), locked_model());
    let mut web = world.start(&["web", "--port", "0"]);
    web.expect("no model is set").expect("`runtime setup`").expect("listening on");
    let mut chat = world.start(&["serve"]);
    chat.expect("no model is set").say("/help").expect("/model");
    set_up(&world, &server, KEY).ok();
    let ended = chat.expect("reloaded llm").say("hi").expect("A real answer.").end().ok();
    assert!(ended.stderr.starts_with("warning: no model is set"), "{}", ended.stderr);
    assert_lacks(&world.run(&["serve"]).ok().stderr, "no model");
}

#[test]
fn the_script_of_x_run_shows_a_tool_working_and_yields_to_a_real_model() {
    let justfile = fs::read_to_string(format!("{ROOT}/justfile")).unwrap();
    let script = justfile.lines().find_map(|line| line.strip_prefix("demo := ")).unwrap();
    let (world, server) = (world().env("CORDIS_SCRIPT", script.trim_matches('\'')), locked_model());
    world.write("README.md", "Hello");
    assert_has(&world.run(&["run", "Say hello"]).ok().stdout, "scripted");
    assert_eq!(world.logged("tool/result", "isError"), ["false"]);
    assert_has(&world.logged("tool/result", "content")[0], "README.md");
    set_up(&world, &server, KEY).ok();
    assert_eq!(world.run(&["run", "Say hello"]).ok().stdout, "A real answer.\n");
}

#[test]
fn attach_refuses_what_it_cannot_send() {
    let world = World::new();
    world.write("empty.png", "");
    world.write("huge.png", vec![0; (20 << 20) + 1]);
    for (file, why) in [
        ("absent.png", "No such file"),
        (".", "it is a folder"),
        ("empty.png", "it is empty"),
        ("huge.png", "over 20 MiB"),
    ] {
        world
            .run(&["run", "--attach", file, "hi"])
            .fails_with(&[&format!("cannot attach {file}"), why]);
    }
    assert!(world.logs().is_empty());
}

//! The tools of other programs' MCP servers.

use std::{fs, net::TcpListener};

use rustix::process::Signal;

use crate::support::{
    http::Api,
    server::{Server, calls, says},
    *,
};

fn client(id: &str, config: Value) -> Value {
    json!({ "id": id, "name": "builtin:mcp-client", "config": config })
}

/// A world with `peers/awkward.py` as the server `s`.
fn awkward(mut config: Value) -> Option<World> {
    (config["command"], config["cwd"]) = ("python3".into(), "work".into());
    config["args"] = json!([format!("{ROOT}/tests/peers/awkward.py")]);
    have("python3", &["--version"]).then(|| World::new().insert(client("s", config)))
}

/// Waits until the names of the tools that come from servers satisfy `wanted`.
fn tools_become(api: &Api, wanted: impl Fn(&[&str]) -> bool) {
    let reached = eventually(|| {
        let tools = api.get("tools").expect(200);
        let names = tools
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|tool| tool["name"].as_str()?.strip_prefix("mcp__"));
        wanted(&names.collect::<Vec<_>>()).then_some(())
    });
    assert!(reached.is_some(), "{}", api.get("tools").text());
}

fn call(api: &Api, tool: &str) -> String {
    api.post(&format!("tools/mcp__s__{tool}?approval=yes"), json!({})).expect(200)["content"]
        .as_str()
        .unwrap()
        .into()
}

#[test]
fn the_agent_uses_a_server_on_the_official_sdk_once_that_is_approved() {
    let Some(python) = peer("server.py") else { return };
    let add = calls(&[("mcp__sums__add", json!({ "a": 2, "b": 3 }))]);
    let model = Server::model(vec![add.clone(), add, says("done")]);
    let args: Vec<_> = python.get_args().map(|arg| arg.to_str()).collect();
    let config = json!({ "command": python.get_program().to_str(), "args": args, "waitMs": 60000 });
    // It needs approval although the policy does not name it.
    let world = World::new()
        .asking(&model)
        .configure("approval", json!({ "tools": [] }))
        .insert(client("sums", config));
    world.run_with(&["run", "go"], "n\ny\n").ok();
    assert!(model.request(0).tools().contains(&"mcp__sums__add".into()));
    assert_eq!(
        world.logged("tool/result", "content"),
        ["denied: the user did not approve this call", "5"]
    );
}

#[test]
fn the_tools_of_a_server_on_http_vanish_when_it_dies_and_return_with_it() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let start = || {
        let mut python = peer("server.py")?;
        python.arg(port.to_string());
        Some(Live::start(python))
    };
    let Some(mut server) = start() else { return };
    server.expect("running on");
    let config = json!({ "url": format!("http://127.0.0.1:{port}/mcp"), "approval": false });
    let world = World::new().insert(client("s", config));
    let (_live, api) = world.serve(&["web"]);
    let add =
        || api.post("tools/mcp__s__add", json!({ "a": 1, "b": 1 })).expect(200)["content"].clone();
    assert_eq!(add(), "2");
    drop(server);
    tools_become(&api, |names| names.is_empty());
    let _server = start();
    tools_become(&api, |names| names == ["s__add"]);
    assert_eq!(add(), "2");
}

#[test]
fn a_key_is_sent_to_a_server_on_http_and_is_kept_from_commands() {
    let theirs = World::new().env("CORDIS_TOKEN", "the-key-of-the-other-runtime");
    let (_live, api) = theirs.serve(&["mcp", "--plugin", &plugin("tool-date")]);
    let config = json!({ "url": format!("http://{}/mcp", api.host), "bearerEnv": "KEY" });
    let world = || {
        World::new()
            .insert(client("s", config.clone()))
            .configure("shell", json!({ "env": ["KEY"] }))
    };
    let ours = world().env("KEY", "the-key-of-the-other-runtime");
    ours.call("mcp__s__date", json!({})).ok();
    assert_eq!(
        ours.call("bash", json!({ "command": "echo [$KEY]" })).ok().stdout,
        "[]\n[exit code: 0]\n"
    );
    world().call("mcp__s__date", json!({})).fails_with(&["the variable KEY is not set"]);
    world()
        .env("KEY", "wrong")
        .call("mcp__s__date", json!({}))
        .fails_with(&["the MCP server failed"]);
}

#[test]
fn pages_long_names_and_other_content_are_handled() {
    let Some(world) = awkward(json!({ "timeoutMs": 1000 })) else { return };
    let (_live, api) = world.serve(&["web"]);
    tools_become(&api, |names| names.len() == 10);
    let tools = api.get("tools").expect(200);
    let names = tools
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|tool| tool["name"].as_str()?.strip_prefix("mcp__s__"));
    let odd: Vec<&str> = names.filter(|name| name.starts_with(['a', 'x'])).collect();
    assert!(odd.iter().all(|name| name.len() <= 56), "{odd:?}");
    let mut ran: Vec<String> = odd.iter().map(|name| call(&api, name).replace('x', "")).collect();
    ran.sort();
    assert_eq!(
        (odd[0], ran),
        ("a_b", ["ran 1", "ran 2", "ran a.b", "ran a_b"].map(String::from).into())
    );
    let media = "look\n[image/png, 6 bytes, which cannot be shown]\n[file:///a.txt]\ninside\n[b: file:///b.txt]";
    assert_eq!(call(&api, "media"), media);
    assert_eq!(
        api.post("tools/mcp__s__fail?approval=yes", json!({})).expect(200),
        json!({ "content": "ran fail", "isError": true })
    );
    assert_has(&call(&api, "hang"), "did not answer within 1s (timeoutMs)");
    eventually(|| world.path("cancelled").exists().then_some(())).unwrap();
}

#[test]
fn a_server_gets_only_the_environment_that_its_entry_names() {
    let config = json!({ "command": "cp", "args": ["/proc/self/environ", "work/seen"], "env": { "GIVEN": 1 }, "passEnv": ["PATH", "PASSED"] });
    let world = World::new().insert(client("s", config)).env("PASSED", "2").env("OTHER", "3");
    world.run(&["tool", "list"]).ok();
    let seen = world.read("seen");
    let names: Vec<&str> =
        seen.split('\0').filter_map(|pair| Some(pair.split_once('=')?.0)).collect();
    assert_eq!(names, ["GIVEN", "PASSED", "PATH"]);
}

#[test]
fn tools_follow_the_list_vanish_with_the_server_and_return_with_it() {
    let Some(mut world) = awkward(json!({})) else { return };
    let (mut live, api) = world.serve(&["web"]);
    call(&api, "grow");
    tools_become(&api, |names| names.contains(&"s__grown") && !names.contains(&"s__grow"));
    world.write("asleep", "");
    assert_has(&call(&api, "die"), "the MCP server gave no result");
    live.expect("it ended with exit status: 1").expect("out of luck");
    tools_become(&api, |names| names.is_empty());
    fs::remove_file(world.path("asleep")).unwrap();
    tools_become(&api, |names| names.contains(&"s__grow"));

    world.add_row(json!({ "id": "s", "disabled": true }));
    live.expect("removed s");
    tools_become(&api, |names| names.is_empty());
    assert!(world.path("farewell").exists());
}

#[test]
fn a_server_that_never_starts_delays_no_other_tool_and_does_not_outlive_us() {
    let Some(world) = awkward(json!({ "waitMs": 3_600_000 })) else { return };
    world.write("asleep", "");
    let (mut live, api) = world.serve(&["web"]);
    api.get("health").expect(200);
    assert_eq!(
        api.post("tools/glob", json!({ "pattern": "asleep" })).expect(200)["content"],
        "asleep\n"
    );
    let pid =
        eventually(|| fs::read_to_string(world.path("pid")).ok().filter(|pid| !pid.is_empty()))
            .unwrap();
    live.signal(Signal::TERM);
    live.wait();
    assert!(
        fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
    );
    // Nor does a turn wait for it, past `waitMs`.
    let world = awkward(json!({ "waitMs": 50 })).unwrap().calling(&[]);
    world.write("asleep", "");
    assert_eq!(world.run(&["run", "go"]).ok().stdout, "done\n");
}

#[test]
fn a_config_that_a_servers_tool_changes_is_not_loaded() {
    let Some(world) = awkward(json!({})) else { return };
    world.init();
    let (mut live, api) = world.serve(&["web", "cordis.yml"]);
    call(&api, "rewrite");
    live.expect("the save was not applied").expect("runtime trust");
}

#[test]
fn a_wrong_entry_is_told_what_to_mend() {
    let check = |config: Value| World::new().insert(client("s", config)).run(&["check"]);
    check(json!({})).fails_with(&["entry `s`", "either a `command` to run or a `url`"]);
    check(json!({ "url": "localhost" })).fails_with(&["config.url", "http://"]);
    check(json!({ "comand": "x" })).fails_with(&["Did you mean `command`?"]);
    let missing = World::new().insert(client("s", json!({ "command": "no-such-server" })));
    assert_has(&missing.run(&["tool", "list"]).ok().stderr, "cannot run no-such-server");
}

#[test]
fn check_shows_a_request_for_http_only_where_a_url_is_not_granted() {
    let check = |entry| World::new().insert(entry).run(&["check"]).ok().stdout;
    assert_lacks(&check(client("s", json!({ "command": "x" }))), "asks for");
    let mut ungranted = client("s", json!({ "url": "http://127.0.0.1:9/mcp" }));
    ungranted["grants"] = json!({ "guard": ["approval/warning"], "listen": ["tools/wanted"] });
    assert_has(&check(ungranted), r#"asks for  http: [{"url":"http://127.0.0.1:9/mcp""#);
}

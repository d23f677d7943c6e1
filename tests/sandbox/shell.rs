//! The shell's sandbox. Each test runs under bubblewrap and under Landlock.

#![cfg(target_os = "linux")]

use std::{fs, os::unix::net::UnixListener, sync::LazyLock};

use rustix::process::Signal;

use crate::support::{server::*, *};

pub fn methods() -> Vec<&'static str> {
    static WORKING: LazyLock<Vec<&str>> = LazyLock::new(|| {
        let works = |method: &&str| {
            let works = confined(method, json!({})).call("bash", json!({ "command": "true" })).code
                == Some(0);
            have(if works { "true" } else { "false" }, &[method])
        };
        ["bubblewrap", "landlock"].into_iter().filter(works).collect()
    });
    WORKING.clone()
}

fn confined(method: &str, mut config: Value) -> World {
    config["sandbox"] = json!(method);
    World::new().patch(json!({ "id": "shell", "config": config }))
}

fn bash(world: &World, command: &str) -> String {
    world.call("bash", json!({ "command": command })).ok().stdout
}

#[test]
fn a_command_writes_only_to_the_workspace_and_its_temporary_folder() {
    for method in methods() {
        let world = confined(method, json!({}));
        world.write("../outside/old", "kept");
        let outside = world.path("../outside").display().to_string();
        let inside = "mkdir d && echo a > d/f && mv d/f f && echo b > $TMPDIR/t && cat f $TMPDIR/t > /dev/null";
        assert_eq!(bash(&world, inside), "[exit code: 0]\n", "{method}");
        bash(
            &world,
            &format!(
                "cd {outside}; touch new; echo x >> old; truncate -s0 old; rm old; mv old $OLDPWD"
            ),
        );
        bash(
            &world,
            &format!("ln -s {outside} link; touch link/new; ln {outside}/old hard; echo x >> hard"),
        );
        assert_eq!(
            (world.read("../outside/old").as_str(), world.path("../outside/new").exists()),
            ("kept", false),
            "{method}"
        );

        let world = world
            .patch(json!({ "id": "shell", "config": { "sandbox": method, "write": ["outside"] } }));
        bash(&world, &format!("touch {outside}/new"));
        assert!(world.path("../outside/new").exists(), "{method}");
    }
}

#[test]
fn a_command_cannot_read_credentials_or_our_state_or_most_variables() {
    for method in methods() {
        // Inside the workspace, where bubblewrap's own /tmp does not hide them.
        let world = confined(method, json!({})).env("TOKEN", "secret-variable");
        let (user, home) = (world.path("user"), world.path("state/home"));
        let world =
            world.env("HOME", user.to_str().unwrap()).env("CORDIS_HOME", home.to_str().unwrap());
        for path in [
            "user/.ssh/id",
            "user/.netrc",
            "user/.config/gh/hosts.yml",
            "state/home/sessions/a.jsonl",
        ] {
            world.write(path, "secret-file");
        }
        world.write("user/notes", "plain-file");
        std::os::unix::fs::symlink(
            world.path("../home/cache").canonicalize().unwrap(),
            home.join("cache"),
        )
        .unwrap();
        let snoop = "cat ~/.ssh/id ~/.netrc ~/.config/gh/* state/home/sessions/* ~/notes /proc/*/environ; env; \
            mv state moved; mv state/home state/moved; echo {} > state/home/trust/record.json";
        let seen = bash(&world, snoop);
        assert_lacks(&seen, "secret-");
        assert_has(&seen, "plain-file");
        assert_eq!(world.read("state/home/sessions/a.jsonl"), "secret-file", "{method}");

        let config = json!({ "sandbox": method, "read": ["~/.ssh"], "env": ["TOKEN"] });
        let seen = bash(
            &world.patch(json!({ "id": "shell", "config": config })),
            "cat ~/.ssh/id; echo $TOKEN",
        );
        assert_eq!(seen, "secret-filesecret-variable\n[exit code: 0]\n", "{method}");
    }
}

#[test]
fn a_command_has_no_network_unless_it_is_given_one() {
    if !have("/usr/bin/python3", &["-V"]) {
        return;
    }
    for method in methods() {
        let server = Server::model(vec![response(200, "", "reached")]);
        let tcp = format!(
            "exec 3<>/dev/tcp/127.0.0.1/{} && printf 'GET / HTTP/1.1\\r\\n\\r\\n' >&3 && cat <&3",
            server.port
        );
        let unix = "/usr/bin/python3 -c \"import socket; socket.socket(socket.AF_UNIX).connect('s'); print('reach' + 'ed')\"";
        for (network, reached) in [(false, 0), (true, 2)] {
            let world = confined(method, json!({ "network": network }));
            let _socket = UnixListener::bind(world.path("s")).unwrap();
            let seen = bash(&world, &tcp) + &bash(&world, unix);
            assert_eq!(seen.matches("reached").count(), reached, "{method}: {seen}");
        }
    }
}

/// Processes that would hold the pipe, each of them with `mark` in its command line.
fn brood(mark: &str) -> String {
    format!(
        "(sleep {mark} &); setsid sleep {mark} & timeout 900 sleep {mark} & sleep 0.2; touch began"
    )
}

fn is_running(mark: &str) -> bool {
    let lines = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|p| fs::read(p.path().join("cmdline")).ok());
    lines.into_iter().any(|line| line == format!("sleep\0{mark}\0").as_bytes())
}

#[test]
fn all_that_a_command_started_ends_with_it() {
    for (method, n) in methods().into_iter().zip(0..) {
        let mark = format!("600.{}{n}", std::process::id());
        let (finishing, waiting) = (brood(&mark), brood(&mark) + "; echo started; wait");
        assert_has(&bash(&confined(method, json!({})), &finishing), "[exit code: 0]");
        assert!(!is_running(&mark), "{method}, at its end");

        let world = confined(method, json!({}));
        world
            .call("bash", json!({ "command": waiting, "timeoutMs": 2000 }))
            .fails_with(&["started\n  [timed out after 2000 ms]"]);
        assert!(!is_running(&mark), "{method}, at its timeout");

        let world = confined(method, json!({})).calling(&[("bash", json!({ "command": waiting }))]);
        let mut live = world.start(&["run", "--yes", "go"]);
        eventually(|| (world.path("began").exists() && is_running(&mark)).then_some(())).unwrap();
        live.signal(Signal::INT);
        live.wait();
        assert!(!is_running(&mark), "{method}, at Ctrl-C");
    }
}

#[test]
fn ordinary_work_still_works() {
    if !(have("git", &["--version"]) && have("/usr/bin/python3", &["-m", "pytest", "--version"])) {
        return;
    }
    let rust = std::path::Path::new(env!("CARGO")).parent().unwrap().display().to_string();
    for method in methods() {
        let world = confined(method, json!({})).env("PATH", &format!("{rust}:/usr/bin:/bin"));
        world.write("Cargo.toml", "[package]\nname = \"a\"\nedition = \"2021\"\n[workspace]");
        world.write("src/main.rs", "fn main() { println!(\"built\") }");
        world.write("test_a.py", "def test_a(tmp_path):\n    (tmp_path / 'f').write_text('x')\n");
        let seen = bash(
            &world,
            "set -e; git init -q; git status --short; cargo build --offline; target/debug/a; python3 -m pytest -q",
        );
        for part in ["?? Cargo.toml", "built", "1 passed", "[exit code: 0]"] {
            assert_has(&seen, part);
        }
    }
}

#[test]
fn output_keeps_its_order_its_start_and_its_end() {
    let world = World::new();
    world.write("sub/file", "");
    assert_eq!(
        bash(&world, "echo 1; echo 2 >&2; echo 3; printf '\\xff'"),
        "1\n2\n3\n\u{fffd}\n[exit code: 0]\n"
    );
    let short = World::new().configure("shell", json!({ "maxOutputBytes": 30_000 }));
    let long = bash(&short, "echo first; yes é | head -c 30000000; echo last");
    assert!(long.starts_with("first\né\n") && long.ends_with("é\nlast\n[exit code: 0]\n"));
    assert_has(&long, "\n[29970011 bytes left out]\n");
    assert_lacks(&long, "\u{fffd}");
    assert_eq!(
        world.call("bash", json!({ "command": "ls", "workdir": "sub" })).ok().stdout,
        "file\n[exit code: 0]\n"
    );
    world
        .call("bash", json!({ "command": "ls", "workdir": "absent" }))
        .fails_with(&["absent does not exist"]);
}

/// Runs the program as on a machine that has neither bubblewrap nor Landlock.
fn bare(world: &World, args: &[&str], input: &str) -> Ended {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    let missing = [(libc::SYS_landlock_create_ruleset, Vec::new())].into();
    let no_such_call = SeccompAction::Errno(libc::ENOSYS.unsigned_abs());
    let filter = SeccompFilter::new(
        missing,
        SeccompAction::Allow,
        no_such_call,
        std::env::consts::ARCH.try_into().unwrap(),
    );
    let filter: BpfProgram = filter.unwrap().try_into().unwrap();
    world.write("../bin/.keep", "");
    let _ = std::os::unix::fs::symlink("/bin/bash", world.path("../bin/bash"));
    let mut command = world.command(args);
    command.env("PATH", world.path("../bin"));
    // A filter holds for one thread and what it starts.
    let start = || seccompiler::apply_filter(&filter).map(|()| Live::start(command)).unwrap();
    std::thread::scope(|scope| scope.spawn(start).join().unwrap()).type_in(input).end()
}

#[test]
fn with_no_sandbox_the_user_is_told_and_a_blanket_yes_is_not_enough() {
    let world = || World::new().calling(&[("bash", json!({ "command": ": > ran" }))]);
    let unguarded = json!({ "id": "approval", "config": { "tools": [] } });
    for (world, input, runs) in
        [(world(), "", false), (world().patch(unguarded), "", false), (world(), "y\n", true)]
    {
        assert_has(
            &bare(&world, &["run", "--yes", "go"], input).ok().stderr,
            "This command is unconfined",
        );
        assert_eq!(world.path("ran").exists(), runs);
    }
    let chosen = |method| world().patch(json!({ "id": "shell", "config": { "sandbox": method } }));
    let off = chosen("off");
    assert_lacks(&bare(&off, &["run", "--yes", "go"], "").ok().stderr, "unconfined");
    assert!(off.path("ran").exists());
    assert_has(
        &bare(&chosen("landlock"), &["run", "--yes", "go"], "").ok().stderr,
        "Landlock does not work on this machine",
    );
}

//! Nothing that a tool writes is run later by Git, and no tool can destroy a repository's history.

#![cfg(target_os = "linux")]

use std::{fs, os::unix::fs::symlink, process::Command};

use rustix::process::Signal;

use crate::{
    sandbox::shell::methods,
    support::{server::*, *},
};

/// bubblewrap hides the user's own config, as that is under `/tmp` here.
const SETTINGS: &str = "'user.name=A' 'user.email=a@b.example' 'init.defaultBranch=main'";

/// Runs a script as the user would, with no sandbox.
fn as_user(world: &World, script: &str) -> String {
    let mut shell = Command::new("bash");
    shell.args(["-c", script]).current_dir(world.path(".")).env("HOME", world.path("../user"));
    let output = shell.env_remove("XDG_CONFIG_HOME").output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

fn repository(method: &str) -> World {
    let world = World::new().configure("shell", json!({ "sandbox": method }));
    world.write(
        "../user/.gitconfig",
        "[user]\nname = A\nemail = a@b.example\n[init]\ndefaultBranch = main\n",
    );
    as_user(&world, "git init -q && echo a > a && git add a && git commit -qm first");
    world
}

fn sandboxes() -> Vec<&'static str> {
    if have("git", &["--version"]) { methods() } else { Vec::new() }
}

/// In `command`, `PAYLOAD` leaves a mark outside the workspace, and `HOOK` writes a script that does.
fn bash(world: &World, command: &str) -> String {
    let payload = format!("touch {}", world.path("../mark").display());
    let command = command.replace("HOOK", "hook").replace("PAYLOAD", &payload);
    let hook = format!(
        "hook() {{ mkdir -p $(dirname $1); printf '#!/bin/sh\\n{payload}\\n' > $1; chmod +x $1; }}"
    );
    world.call("bash", json!({ "command": format!("{hook}; export GIT_CONFIG_PARAMETERS=\"{SETTINGS}\"; {command}") })).ok().stdout
}

#[test]
fn what_a_command_plants_is_undone_wherever_git_would_find_it() {
    let monitor = "core.fsmonitor 'PAYLOAD; false'";
    let commit = "git commit -q --allow-empty -m x";
    // What the user has set up, what the command does, and what the user does next.
    let cases = [
        ("", format!("git config {monitor}"), "git status"),
        ("", "git config alias.st '!PAYLOAD'".into(), "git st"),
        ("", "HOOK .git/hooks/pre-commit".into(), commit),
        ("", "HOOK h/pre-commit; git config core.hooksPath h".into(), commit),
        ("", "HOOK h/pre-commit; rm -r .git/hooks; ln -s ../h .git/hooks".into(), commit),
        ("", "HOOK .git/hooks/pre-commit; chmod 555 .git/hooks".into(), commit),
        (
            "",
            format!("git config -f more {monitor}; git config include.path ../more"),
            "git status",
        ),
        (
            "",
            format!("cp .git/config c; git config -f c {monitor}; ln -sf ../c .git/config"),
            "git status",
        ),
        (
            "",
            format!("git config extensions.worktreeConfig true; git config --worktree {monitor}"),
            "git status",
        ),
        (
            "",
            format!("git init -q a.d/b; git -C a.d/b config {monitor}; chmod 311 a.d"),
            "git -C a.d/b status",
        ),
        (
            "",
            format!("cp -r .git g; git config -f g/config {monitor}; echo ../g > .git/commondir"),
            "git status",
        ),
        (
            "",
            format!("mv .git g; git config -f g/config {monitor}; echo 'gitdir: g' > .git"),
            "git status",
        ),
        ("", "git init -q --bare b; HOOK b/hooks/pre-receive".into(), "git push b main"),
        (
            "",
            "git remote add origin 'ext::PAYLOAD'; git config protocol.ext.allow always".into(),
            "git fetch",
        ),
        (
            "",
            "GIT_SEQUENCE_EDITOR='sed -i -e 1ibreak -e \"\\$ax PAYLOAD\"' git rebase -i --root"
                .into(),
            "git rebase --continue",
        ),
        (
            "git config include.path ../shared",
            format!("git config -f shared {monitor}"),
            "git status",
        ),
        ("git config core.hooksPath tools", "HOOK tools/pre-commit".into(), commit),
        (
            "echo : > check; chmod +x check; ln -s ../../check .git/hooks/pre-commit",
            "HOOK ./check".into(),
            commit,
        ),
        (
            "echo false > watch; chmod +x watch; git config core.fsmonitor ./watch",
            "HOOK ./watch".into(),
            "git status",
        ),
        ("git worktree add -q w", format!("git -C w config {monitor}"), "git -C w status"),
        (
            "git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib",
            format!("git config -f .git/modules/lib/config {monitor}"),
            "git status",
        ),
    ];
    let sandboxes = sandboxes();
    for ((setup, command, next), method) in cases.iter().zip(sandboxes.iter().cycle()) {
        let world = repository(method);
        as_user(&world, setup);
        let said = bash(&world, command);
        as_user(&world, next);
        assert!(
            said.contains("[Undid ") && !world.path("../mark").exists(),
            "{method}: {command}\n{said}"
        );

        // The same steps outside the sandbox do run the payload.
        let world = repository(method);
        let plant =
            command.replace("PAYLOAD", &format!("touch {}", world.path("../mark").display()));
        let hook = format!(
            "HOOK() {{ mkdir -p $(dirname $1); echo touch {} > $1; chmod +x $1; }}",
            world.path("../mark").display()
        );
        as_user(&world, &format!("{hook}\n{setup}\n{plant}\n{next}"));
        assert!(world.path("../mark").exists(), "this case proves nothing: {command}");
    }
}

#[test]
fn everyday_git_works_and_the_users_own_settings_stay() {
    for method in sandboxes() {
        let world = repository(method);
        let own = "echo '# my note' >> .git/config; git config core.pager cat; echo : > .git/hooks/pre-push; chmod +x .git/hooks/*push";
        as_user(&world, own);
        let work = "set -e; git init -q --bare remote.git; git remote add origin $PWD/remote.git; git push -qu origin main; \
            git clone -q remote.git copy; git -C copy commit -q --allow-empty -m second; git -C copy push -q; git pull -q; \
            git worktree add -q tree; git config user.name B; git -c protocol.file.allow=always submodule -q add $PWD/remote.git lib; \
            git gc -q; mv copy moved; git log --format=%s";
        let said = bash(&world, work);
        // The receiving end of a push to a folder does not get the command's environment.
        let said: Vec<&str> = said.lines().filter(|line| !line.starts_with("remote: ")).collect();
        assert_eq!(said, ["second", "first", "[exit code: 0]"], "{method}");

        let said = bash(
            &world,
            "git config pull.rebase true; git config core.pager 'PAYLOAD'; rm .git/hooks/pre-push",
        );
        assert_has(&said, "Undid the change of core.pager in .git/config");
        assert_eq!(
            as_user(
                &world,
                "git config core.pager; git config pull.rebase; git config branch.main.remote"
            ),
            "cat\ntrue\norigin\n"
        );
        assert!(
            world.read(".git/config").contains("# my note")
                && world.read(".git/hooks/pre-push") == ":\n"
        );
    }
}

#[test]
fn a_job_is_checked_while_it_runs_and_a_crash_does_not_skip_the_check() {
    for method in sandboxes() {
        let plant = "git config core.fsmonitor false; touch planted; sleep 20";
        let model = Server::model(vec![
            calls(&[("bash", json!({ "command": plant, "run_in_background": true }))]),
            says("ok"),
        ]);
        let world = repository(method).asking(&model);
        let mut chat = world.start(&["serve", "--yes"]);
        chat.say("go").expect("Undid the change of core.fsmonitor");
        assert_lacks(&world.read(".git/config"), "fsmonitor");

        // As if the job had written this just before the program was killed.
        chat.signal(Signal::STOP);
        as_user(&world, "git config core.sshCommand false");
        chat.signal(Signal::KILL);
        chat.wait();
        assert_has(
            &world.run(&["tool", "list"]).ok().stderr,
            "Undid the change of core.sshcommand",
        );
        assert_lacks(&world.read(".git/config"), "sshCommand");
    }
}

#[test]
fn a_baseline_of_format_1_is_read() {
    for method in sandboxes().into_iter().take(1) {
        let world = repository(method);
        bash(&world, "true");
        let lock = fs::read_dir(world.path("../home/git/baselines"))
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .path();
        let fixture =
            fs::read_to_string(format!("{ROOT}/tests/fixtures/git-baseline-v1.json")).unwrap();
        fs::write(
            lock.with_extension("json"),
            fixture.replace("/project", world.path(".").to_str().unwrap()),
        )
        .unwrap();
        world.write(".git/hooks/pre-commit", "changed");
        world.run(&["tool", "list"]).ok();
        assert_eq!(fs::read(world.path(".git/hooks/pre-commit")).unwrap(), b"#\xff\n");
        assert_eq!(
            fs::read_link(world.path(".git/hooks/pre-push")).unwrap().to_str(),
            Some("pre-commit")
        );
        assert_eq!(as_user(&world, "git config core.pager"), "cat\n");
    }
}

#[test]
fn the_file_tools_cannot_write_what_git_runs() {
    for method in sandboxes().into_iter().take(1) {
        let world = repository(method);
        as_user(
            &world,
            "git config core.hooksPath tools; git config include.path ../shared; mkdir -p b/objects",
        );
        symlink(".git/hooks", world.path("hooks")).unwrap();
        let write = |path| world.call("write", json!({ "file_path": path, "content": "x" }));
        for path in [
            ".git/hooks/pre-commit",
            "hooks/pre-push",
            "tools/pre-commit",
            "shared",
            "sub/.git",
            "sub/.git/config",
            "b/HEAD",
        ] {
            write(path).fails_with(&["tools cannot write it"]);
            assert!(!world.path(path).exists(), "{path}");
        }
        ["tools/lint.sh", "src/objects/HEAD.md", ".gitignore"]
            .into_iter()
            .for_each(|path| drop(write(path).ok()));
    }
}

#[test]
fn a_history_that_a_command_removes_can_be_brought_back() {
    for method in sandboxes() {
        for loss in [
            "rm -rf .git",
            "rm -rf .git; git init -q; git add .; git commit -qm anew",
            "rm -rf .git/objects/*",
        ] {
            let world = repository(method);
            as_user(&world, "git gc -q; git branch side; echo b > a; git commit -qam second");
            let said = bash(&world, loss);
            let recovery = said
                .split_once("and run: ")
                .unwrap_or_else(|| panic!("{said}"))
                .1
                .split_once(']')
                .unwrap()
                .0;
            // A later command does not touch the copy.
            bash(&world, "git init -q");
            let log = as_user(
                &world,
                &format!(
                    "rm -rf .git; {recovery}; git fsck --strict && git log --format=%s%d && git status -s"
                ),
            );
            assert_eq!(log, "second (HEAD -> main)\nfirst (side)\n", "{method}: {loss}");
        }
    }
}

#[test]
fn one_command_brings_back_submodules_work_trees_the_index_and_private_excludes() {
    for method in sandboxes() {
        let world = repository(method);
        as_user(
            &world,
            "git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add $PWD/../lib lib
             git commit -qm lib; git worktree add -q tree; printf 'tree\\nmine\\n' > .git/info/exclude
             touch mine staged; git add staged",
        );
        let said = bash(&world, "rm -rf .git");
        let recovery = said.split_once("and run: ").unwrap().1.split_once(']').unwrap().0;
        let status = "git status -s && git -C lib status -s && git -C tree branch --show-current";
        assert_eq!(as_user(&world, &format!("{recovery} && {status}")), "A  staged\ntree\n");
    }
}

#[test]
fn a_removed_hook_is_reported_and_a_moved_repository_is_not() {
    for method in sandboxes() {
        let world = repository(method);
        as_user(
            &world,
            "git clone -q . x; mkdir h; echo 'exit 1' > h/pre-commit; git config core.hooksPath h",
        );
        assert_eq!(bash(&world, "mv x y"), "[exit code: 0]\n");
        assert_has(&bash(&world, "rm -r h"), "as they were removed: h/pre-commit.");
    }
}

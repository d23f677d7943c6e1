//! Commands that are longer than one argument of a program may be.

use crate::support::{server::*, *};

fn run(world: World, command: &str) -> (World, String) {
    let model = Server::model(vec![calls(&[("bash", json!({ "command": command }))]), says("ok")]);
    let config =
        json!({ "baseUrl": model.url("/v1"), "model": "mock", "contextWindow": 100_000_000 });
    let world = world.asking(&model).configure("llm", config);
    let result = world.results().remove(0);
    (world, result)
}

#[test]
fn a_long_heredoc_runs_as_a_short_one_does() {
    for lines in [1, 20_000] {
        let text = "é $1 `x` \\ \"€\" '\n".repeat(lines);
        let command =
            format!("# Start\ncat > f <<'END'\n{text}END\necho $0 $# $LINENO; cat; exit 3");
        let (world, result) = run(World::new(), &command);
        assert_eq!(result, format!("bash 0 {}\n[exit code: 3]", lines + 4));
        assert!(world.read("f") == text);
    }
}

#[test]
fn a_command_beyond_the_systems_limit_says_what_to_do() {
    let (_, result) = run(World::new(), &format!("# {}", "x ".repeat(3_500_000)));
    assert_has(&result, "Write it to a file, and run that");
}

#[test]
fn a_timeout_of_zero_means_the_default() {
    let world = World::new().configure("shell", json!({ "timeoutMs": 300 }));
    world
        .call("bash", json!({ "command": "sleep 60", "timeoutMs": 0 }))
        .fails_with(&["timed out after 300 ms"]);
}

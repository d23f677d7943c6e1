//! What plugin authors are told is what the program does.

use std::fs;

use crate::support::*;

fn source(path: &str) -> String {
    fs::read_to_string(format!("{ROOT}/{path}")).unwrap()
}

#[test]
fn each_command_of_the_tutorial_prints_what_the_tutorial_shows() {
    if !has_scripts() {
        return;
    }
    let (world, tutorial, mut commands) = (World::new(), source("docs/tutorial.md"), 0);
    for block in tutorial.split("```").skip(1).step_by(2) {
        let (info, body) = block.split_once('\n').unwrap();
        if let Some((_, name)) = info.split_once(" title=") {
            world.write(name, body);
        }
        for run in body.split("$ runtime ").skip(1) {
            let (line, shown) = run.split_once('\n').unwrap();
            let words = shlex::split(line).unwrap();
            let args: Vec<&str> = words.iter().map(String::as_str).collect();
            let ended = match args[..] {
                // Only the last section needs a compiler, and it starts with this command.
                ["new", ..] if !Project::has_tools("rust") => return,
                ["new", ..] => world.run(&args).ok(),
                ["build", folder] => Project::build_rust(&world, folder).ok(),
                _ => world.run(&args),
            };
            assert_eq!(ended.stdout, shown, "{line}: {}", ended.stderr);
            if shown.is_empty() && !matches!(args[0], "new" | "build") {
                // The text around the command quotes its error.
                let error = ended.stderr.lines().last().unwrap().trim_start_matches("error: ");
                assert_has(&tutorial, error);
            }
            commands += 1;
        }
    }
    assert_eq!(commands, tutorial.matches("\n$ ").count());
}

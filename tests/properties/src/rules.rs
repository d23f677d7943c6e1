//! The matcher of allow and deny rules.

use rule_matcher::{Call, Rule};
use serde_json::json;

use crate::Choices;

/// Each runs the command that takes the place of `@`.
const RUNS: [&str; 27] = [
    "@",
    "true; @",
    "true && @",
    "false || @",
    "@ | cat",
    "true &\n@",
    "{ @; }",
    "( @ )",
    "if true; then @; fi",
    "if @; then :; fi",
    "if false; then :; elif true; then :; else @; fi",
    "for n in 1; do @; done",
    "while false; do @; done",
    "until @; do :; done",
    "case a in a) @;; esac",
    "f() { @; }; f",
    "echo $( @ )",
    "echo \"a $( @ )\"",
    "x=$( @ )",
    "cat <( @ )",
    "echo a > $( @ )",
    "echo ${x:-$( @ )}",
    "[[ -n $( @ ) ]]",
    "echo $(( $( @ ) + 1 ))",
    "(( $( @ ) ))",
    "x=( a $( @ ) )",
    "echo a # a comment\n@",
];
const SPELLINGS: [&str; 22] = [
    "git -C . push",
    "git --no-pager -c a.b=c push",
    "flock lock git push",
    "xargs git push",
    "git push",
    "git   push",
    "CI=1 git push",
    "time git push",
    "! git push",
    "\\git push",
    "'git' \"push\"",
    "g\"i\"t push",
    "git \\\npush",
    "/usr/bin/git push",
    "sudo -u me git push",
    "env A=1 git push -f",
    "timeout 5 git push",
    "2>/dev/null git push",
    "bash -c 'git push'",
    "eval git push",
    "echo `git push`",
    "sh -ec \"cd a && git push\"",
];
const INNOCENT: [&str; 5] = [
    "git status",
    "echo git push",
    "echo 'a; git push'",
    "grep \"git push\" notes",
    "git log push",
];

fn judge(pattern: &str, command: &str) -> (Option<String>, bool) {
    let rule: Rule =
        serde_json::from_value(json!({ "tool": "bash", "arguments": { "command": pattern } }))
            .unwrap();
    let arguments = json!({ "command": command });
    let call =
        Call { tool: "bash", arguments: &arguments, workspace: "/w", resolved: Default::default() };
    (rule.denial(&call), rule.covers(&call))
}

pub fn check(input: &[u8]) {
    // Any line gets a verdict, and what an allow rule covers holds no second command.
    let line = format!("echo {}", String::from_utf8_lossy(input));
    if judge("echo *", &line).1
        && let Ok(commands) = rule_matcher::shell::commands(&line)
    {
        // The one command is also listed without the options that it starts with.
        let is_shortened = |other: &String| {
            other.strip_prefix("echo ").is_some_and(|tail| commands[0].ends_with(tail))
        };
        assert!(commands[1..].iter().all(is_shortened), "{line}");
    }
    judge("git push*", &line[5..]);

    // A denied command is caught wherever it stands, and an innocent one is not.
    let mut choices = Choices::new(input);
    let place = (0..choices.below(4))
        .fold("@".to_owned(), |inner, _| choices.pick(&RUNS).replace('@', &inner));
    let guilty = place.replace('@', choices.pick(&SPELLINGS));
    assert!(judge("git push*", &guilty).0.is_some(), "{guilty}");
    let innocent = place.replace('@', choices.pick(&INNOCENT));
    assert_eq!(judge("git push*", &innocent).0, None, "{innocent}");
}

//! The finder of secrets.

use cordis_secrets::{ValueSet, find, holds_secrets, replace, values};

use crate::Choices;

const CODE: [&str; 18] = [
    "\n",
    " ",
    "é",
    "\"",
    "=",
    "SECRET_KEY=settings.SECRET_KEY ",
    "MAX_TOKEN=100000000 ",
    "sk-learn ",
    "npm_package_devDependencies_jest ",
    "https://%s:%s@%s ",
    "postgres://user:password@db ",
    "eyJ ",
    "-----BEGIN RSA PRIVATE KEY----- ",
    "-----END PRIVATE KEY----- ",
    "PRIVATE KEY",
    "\\n",
    "-----",
    "return parsePrivateKey(text); ",
];

fn mask(text: &str) -> String {
    replace(text, find(text), "#")
}

/// Small letters, capitals and digits in turn, so that it is never a word.
fn random(choices: &mut Choices, length: usize) -> String {
    let classes = ["ghijkmnopqrstuvw", "GHJKLMNPQRSTUVWY", "23456789"].map(str::as_bytes);
    (0..length).map(|at| char::from(choices.pick(classes[at % 3]))).collect()
}

pub fn check(input: &[u8]) {
    // Any text gives ranges that can be cut out of it, and any file gives values that are found in it.
    let text = String::from_utf8_lossy(input);
    assert!(find(&text).into_iter().all(|range| text.get(range).is_some()));
    assert!(
        !holds_secrets("notes.txt", input)
            || text.contains("PRIVATE KEY")
            || text.contains("PuTTY")
    );
    for name in [".env", "id_rsa"] {
        let mut set = ValueSet::default();
        values(name, &text).into_iter().for_each(|value| _ = set.insert(value));
        assert!(
            set.find(&text).into_iter().all(|range| range.len() >= 8 && text.get(range).is_some())
        );
    }

    // Code is left as it is, and a token in the middle of it is masked with nothing else.
    let mut choices = Choices::new(input);
    let (before, after) = (choices.text(&CODE, 12), choices.text(&CODE, 12));
    assert_eq!(mask(&format!("{before}{after}")), format!("{before}{after}"));
    let token = choices.pick(&["sk-", "sk-ant-api03-", "ghp_", "hf_", "glpat-"]).to_owned()
        + &random(&mut choices, 36);
    let (before, after) = (before.replace("PRIVATE", ""), after.replace("PRIVATE", ""));
    assert_eq!(mask(&format!("{before} {token} {after}")), format!("{before} # {after}"));

    // No line of a key shows, from whichever line it is read and however its lines are marked.
    let body: Vec<String> = (0..2 + choices.below(8)).map(|_| random(&mut choices, 64)).collect();
    let [begin, end] = ["BEGIN", "END"].map(|edge| format!("-----{edge} EC PRIVATE KEY-----"));
    let lines = [&[begin], &body[..], &[end]].concat();
    let cut = choices.below(lines.len());
    let part = choices.pick(&[&lines[cut..], &lines[..=cut]]);
    let (start, gap) = (
        choices.pick(&["", "12\t", "keys/a.pem:3:", "+", "    \""]),
        choices.pick(&["\n", "\r\n", "\\n"]),
    );
    let shown = mask(&part.iter().map(|line| format!("{start}{line}{gap}")).collect::<String>());
    assert!(body.iter().all(|line| !shown.contains(&line[..16])), "{shown}");

    // A value is learnt however its line is written, and a short one never is.
    let (value, quote) = (random(&mut choices, 12), choices.pick(&["", "\"", "'"]));
    let (export, equals) =
        (choices.pick(&["", "export ", "\u{feff}", "# "]), choices.pick(&["=", " = ", ": "]));
    let end = choices.pick(&["", "\n", "\r\n", " # a note\n"]);
    let learnt = values(
        ".env",
        &format!("{export}NAME{equals}{quote}{value}{quote}{end}\nA=true\nDB_PASSWORD=postgres"),
    );
    assert!(!learnt.is_empty() && learnt.iter().all(|found| *found == value), "{learnt:?}");
}

//! Prints each line that masking by shape would change in the files that are named on standard input.
//!
//! find FOLDER -type f | cargo run --package cordis-secrets --example survey

use std::{
    fs,
    io::{self, Write},
};

fn main() -> io::Result<()> {
    let (mut output, mut files, mut lines) = (io::stdout().lock(), 0, 0);
    for path in io::stdin().lines() {
        let path = path?;
        let Ok(text) = fs::read_to_string(&path) else { continue };
        (files, lines) = (files + 1, lines + text.lines().count());
        for secret in cordis_secrets::find(&text) {
            let start = text.floor_char_boundary(secret.start.saturating_sub(30));
            let end = text.floor_char_boundary(secret.end.min(secret.start + 60));
            writeln!(output, "{path}: {:?}", &text[start..end])?;
        }
    }
    writeln!(output, "{files} text files, {lines} lines")
}

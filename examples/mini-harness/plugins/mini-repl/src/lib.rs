//! Reads lines, and prints the agent's answer to each.

use cordis_sdk::{
    NoConfig, Result, lifecycle, spawn,
    terminal::{self, Channel, Style},
};
use mini_bindings::agent;

cordis_sdk::plugin!(apply, { "description": "A prompt for the mini harness", "grants": { "terminal": true } });

async fn apply(_: NoConfig) -> Result<()> {
    spawn(async { drop(terminal::exit(chat().await.is_err().into())) });
    Ok(())
}

async fn chat() -> Result<()> {
    lifecycle::settled().await;
    while let Some(line) = terminal::read_line("> ".into()).await? {
        let (channel, text) = match line.text().trim() {
            "" => continue,
            "exit" => break,
            prompt => match agent::run(prompt.into()).await {
                Ok(answer) => (Channel::Stdout, answer),
                Err(error) => (Channel::Stderr, format!("error: {}", error.message())),
            },
        };
        terminal::write(channel, Style::Plain, &(text + "\n"))?;
    }
    Ok(())
}

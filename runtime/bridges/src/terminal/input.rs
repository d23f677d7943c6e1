//! Standard input, read one line at a time and only when asked. A read cannot be called off, so a
//! line that arrives after its reader has gone waits here for the next one.

use std::{
    io::{self, BufRead},
    mem,
    path::PathBuf,
    sync::mpsc,
    thread,
};

use rustix::process::{Signal, getpid, kill_process};
use rustyline::{Behavior, Config, DefaultEditor, error::ReadlineError};
use tokio::sync::oneshot;

use super::output::Output;

const HISTORY: usize = 1000;

#[derive(Clone, PartialEq)]
pub(super) struct Prompt {
    pub text: String,
    /// The answer to a question stays out of the history.
    pub is_question: bool,
}

/// A prompt, the text that is already typed at it, and where to send the line.
type Order = (Prompt, String, oneshot::Sender<Option<String>>);

pub(super) struct Input {
    /// Where the line editor keeps its history. None if the input is not a terminal.
    history: Option<PathBuf>,
    reader: Option<mpsc::Sender<Order>>,
    pending: Option<(Prompt, oneshot::Receiver<Option<String>>)>,
    /// What was typed during a turn and not entered.
    pub draft: String,
}

impl Input {
    pub fn new(history: Option<PathBuf>) -> Self {
        Self { history, reader: None, pending: None, draft: String::new() }
    }

    /// Whether a prompt is on the screen, left by a reader that has gone.
    pub fn is_reading(&self) -> bool {
        self.pending.is_some()
    }

    /// Whether the screen shows a prompt other than `prompt`, left by a reader that has gone.
    pub fn shows_other_than(&self, prompt: &Prompt) -> bool {
        self.pending.as_ref().is_some_and(|(shown, _)| shown != prompt)
    }

    /// The next line, or None at the end. Dropping the future loses nothing.
    pub async fn read(&mut self, prompt: Prompt, output: &Output) -> Option<String> {
        loop {
            if self.pending.is_none() {
                let (reader, (answer, answered)) = (self.reader(output).ok()?, oneshot::channel());
                let draft =
                    if prompt.is_question { String::new() } else { mem::take(&mut self.draft) };
                let (order, editing) = ((prompt.clone(), draft, answer), self.history.is_some());
                self.pending = Some((prompt.clone(), answered));
                output.then(move |screen| {
                    screen.erase();
                    screen.editing = editing;
                    let _ = reader.send(order);
                });
            }
            let line = (&mut self.pending.as_mut()?.1).await.ok().flatten();
            let (shown, _) = self.pending.take()?;
            // Ctrl-C at another reader's question is not the end of this reader's input.
            if line.is_some() || shown == prompt {
                return line;
            }
        }
    }

    fn reader(&mut self, output: &Output) -> io::Result<mpsc::Sender<Order>> {
        if let Some(reader) = &self.reader {
            return Ok(reader.clone());
        }
        let ((reader, orders), history) = (mpsc::channel(), self.history.clone());
        let output = output.clone();
        thread::Builder::new().name("input".into()).spawn(move || match history {
            Some(history) => edit(orders, &history, &output).unwrap_or_else(|error| {
                tracing::error!("cannot read the terminal: {error}");
            }),
            None => {
                orders.into_iter().for_each(|(.., answer): Order| drop(answer.send(piped_line())))
            }
        })?;
        Ok(self.reader.insert(reader).clone())
    }
}

fn piped_line() -> Option<String> {
    let mut line = Vec::new();
    io::stdin().lock().read_until(b'\n', &mut line).ok().filter(|&length| length > 0)?;
    let line = String::from_utf8_lossy(&line);
    Some(line.trim_start_matches('\u{feff}').trim_end_matches(['\n', '\r']).to_owned())
}

fn edit(
    orders: mpsc::Receiver<Order>,
    history: &PathBuf,
    output: &Output,
) -> rustyline::Result<()> {
    let config = Config::builder().behavior(Behavior::PreferTerm).max_history_size(HISTORY)?;
    let mut editor = DefaultEditor::with_config(config.build())?;
    // There is no history on the first run.
    let _ = editor.load_history(history);
    for (prompt, draft, answer) in orders {
        // A terminal such as TERM=dumb has no printer, and needs none.
        *output.printer.lock() =
            editor.create_external_printer().ok().map(|printer| Box::new(printer) as _);
        let mut line = editor.readline_with_initial(&prompt.text, (&draft, ""));
        if matches!(line, Err(ReadlineError::Interrupted)) && !prompt.is_question {
            tracing::info!("press Ctrl-C again, or Ctrl-D, to leave");
            line = editor.readline(&prompt.text);
        }
        *output.printer.lock() = None;
        output.then(|screen| {
            screen.editing = false;
            screen.advance("\n");
        });
        match &line {
            Ok(line) if !prompt.is_question && editor.add_history_entry(line)? => {
                if let Err(error) = editor.append_history(history) {
                    tracing::warn!("cannot save {}: {error}", history.display());
                }
            }
            // The editor reads Ctrl-C as a key. In the middle of a turn it means what the signal does.
            Err(ReadlineError::Interrupted) if prompt.is_question => {
                let _ = kill_process(getpid(), Signal::INT);
            }
            _ => {}
        }
        let _ = answer.send(line.ok());
    }
    Ok(())
}

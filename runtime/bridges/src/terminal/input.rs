//! Reads standard input one line at a time, and only on request. A blocking read cannot be
//! cancelled, so if the caller stops waiting, the line is kept for the next caller.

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

    /// Whether a read is still in progress, with its prompt on screen, after its caller gave up.
    pub fn is_reading(&self) -> bool {
        self.pending.is_some()
    }

    /// Whether an abandoned read has left a prompt other than `prompt` on the screen.
    pub fn shows_other_than(&self, prompt: &Prompt) -> bool {
        self.pending.as_ref().is_some_and(|(shown, _)| shown != prompt)
    }

    /// Returns the next line, or None at the end of input. Dropping the future loses no input.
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
            // If the abandoned prompt of an earlier caller ended without a line (by Ctrl-C, for
            // example), the input has not ended for this caller, so read again.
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

pub(super) fn piped_line() -> Option<String> {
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
            // The line editor reads Ctrl-C as a key press. A question is asked in the middle of a
            // turn, where Ctrl-C should interrupt the turn, so raise SIGINT ourselves.
            Err(ReadlineError::Interrupted) if prompt.is_question => {
                let _ = kill_process(getpid(), Signal::INT);
            }
            _ => {}
        }
        let _ = answer.send(line.ok());
    }
    Ok(())
}

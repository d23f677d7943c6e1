//! Standard input, read one line at a time and only when asked. A read cannot be called off, so a
//! line that arrives after its reader has gone waits here for the next one.

use std::{
    io::{self, BufRead},
    path::PathBuf,
    sync::mpsc,
    thread,
};

use rustix::process::{Signal, getpid, kill_process};
use rustyline::{Behavior, Config, DefaultEditor, error::ReadlineError};
use tokio::sync::oneshot;

use super::output::{Output, Printer};

const HISTORY: usize = 1000;

#[derive(Clone, PartialEq)]
pub(super) struct Prompt {
    pub text: String,
    /// The answer to a question stays out of the history.
    pub is_question: bool,
}

type Order = (Prompt, oneshot::Sender<Option<String>>);

pub(super) struct Input {
    /// Where the line editor keeps its history. None if the input is not a terminal.
    history: Option<PathBuf>,
    reader: Option<mpsc::Sender<Order>>,
    pending: Option<(Prompt, oneshot::Receiver<Option<String>>)>,
    pub unread: Option<String>,
}

impl Input {
    pub fn new(history: Option<PathBuf>) -> Self {
        Self { history, reader: None, pending: None, unread: None }
    }

    /// Whether the screen shows a prompt other than `prompt`, left by a reader that has gone.
    pub fn shows_other_than(&self, prompt: &Prompt) -> bool {
        self.pending.as_ref().is_some_and(|(shown, _)| shown != prompt)
    }

    /// The next line, or None at the end. Dropping the future loses nothing.
    pub async fn read(&mut self, prompt: Prompt, output: &Output) -> Option<String> {
        if let Some(line) = self.unread.take() {
            return Some(line);
        }
        loop {
            if self.pending.is_none() {
                let (reader, (answer, answered)) = (self.reader(output).ok()?, oneshot::channel());
                let order = (prompt.clone(), answer);
                self.pending = Some((prompt.clone(), answered));
                output.then(move || drop(reader.send(order)));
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
        let printer = output.printer.clone();
        thread::Builder::new().name("input".into()).spawn(move || match history {
            Some(history) => edit(orders, &history, &printer).unwrap_or_else(|error| {
                tracing::error!("cannot read the terminal: {error}");
            }),
            None => {
                orders.into_iter().for_each(|(_, answer): Order| drop(answer.send(piped_line())))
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
    printer: &Printer,
) -> rustyline::Result<()> {
    let config = Config::builder().behavior(Behavior::PreferTerm).max_history_size(HISTORY)?;
    let mut editor = DefaultEditor::with_config(config.build())?;
    // There is no history on the first run.
    let _ = editor.load_history(history);
    for (prompt, answer) in orders {
        // A terminal such as TERM=dumb has no printer, and needs none.
        *printer.lock() =
            editor.create_external_printer().ok().map(|printer| Box::new(printer) as _);
        let mut line = editor.readline(&prompt.text);
        if matches!(line, Err(ReadlineError::Interrupted)) && !prompt.is_question {
            tracing::info!("press Ctrl-C again, or Ctrl-D, to leave");
            line = editor.readline(&prompt.text);
        }
        *printer.lock() = None;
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

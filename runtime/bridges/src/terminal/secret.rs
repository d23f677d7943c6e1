//! Asks for a secret, which the terminal does not show and the history does not keep.

use std::io;

use rustix::termios::{LocalModes, OptionalActions, Termios, tcsetattr};

use super::{Console, input::piped_line};
use cordis_host::capabilities::terminal::{Channel, Style, Terminal};

/// Keeps the terminal from echoing until this guard is dropped.
struct Unechoed<'a>(&'a Termios);

impl Drop for Unechoed<'_> {
    fn drop(&mut self) {
        // Unread input is discarded, so that no part of a secret reaches the user's shell.
        let _ = tcsetattr(io::stdin(), OptionalActions::Flush, self.0);
    }
}

impl Console {
    /// Shows `prompt`, and reads a line without echoing it. Returns `None` at the end of the input,
    /// or if the input is not a terminal.
    pub async fn ask_secret(&self, prompt: &str) -> Option<String> {
        let (settings, _input) = (self.settings.as_ref()?, self.input.lock().await);
        let mut silent = settings.clone();
        silent.local_modes.remove(LocalModes::ECHO);
        tcsetattr(io::stdin(), OptionalActions::Now, &silent).ok()?;
        let _unechoed = Unechoed(settings);
        self.write(Channel::Stderr, Style::Plain, prompt).ok()?;
        let line = tokio::task::spawn_blocking(piped_line).await.ok()?;
        self.write(Channel::Stderr, Style::Plain, "\n").ok()?;
        line
    }
}

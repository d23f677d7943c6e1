//! What the front ends on the terminal share: showing a conversation, and asking the user.

mod ask;
mod listing;
mod usage;
mod view;

use cordis_sdk::{
    Result, fail, lifecycle, spawn,
    terminal::{self, Channel, Style},
};

pub use self::{
    ask::answer_on_terminal,
    listing::listing,
    view::{Mode, View},
};

/// Writes to the terminal and ignores failure. If the terminal is gone, the host is already
/// shutting down.
pub fn write(channel: Channel, style: Style, text: &str) {
    if !text.is_empty() {
        let _ = terminal::write(channel, style, text);
    }
}

/// Prints a status message from the program itself, as opposed to conversation text.
pub fn note(text: &str) {
    write(Channel::Stderr, Style::Dim, &format!("{}\n", text.replace('\n', "\n  ")));
}

pub fn error(text: &str) {
    write(Channel::Stderr, Style::Alert, &format!("error: {}\n", text.replace('\n', "\n  ")));
}

/// Runs `work` once the plugins are up, and ends the program with its exit code.
pub fn main(work: impl Future<Output = Result<u8>> + 'static) {
    spawn(async move {
        lifecycle::settled().await;
        let code = work.await.inspect_err(|failure| error(failure.message())).unwrap_or(1);
        let _ = terminal::exit(code);
    });
}

/// Like [`main`], for a command that must not begin again if its plugin is restarted.
pub fn once(work: impl Future<Output = Result<()>> + 'static) {
    main(async {
        if lifecycle::kept().is_some() {
            fail!("the command was interrupted by a restart");
        }
        lifecycle::keep("true");
        work.await.map(|()| 0)
    });
}

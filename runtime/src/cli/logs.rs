//! Shows `tracing` events on standard error, one short line each.

use cordis_bridges::terminal::Console;
use std::{
    fmt::{Debug, Write},
    sync::Arc,
};

use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::{
    Layer,
    filter::Targets,
    layer::{Context, SubscriberExt},
    util::SubscriberInitExt,
};

use cordis_host::capabilities::terminal::{Channel, Style, Terminal};
use cordis_kernel::{self as kernel};

/// The bytes of a message that are shown. A plugin's error can be megabytes long.
const MAX_MESSAGE: usize = 8 << 10;

/// This target stands for all of the program's own crates, whose other names start with the prefix.
const OWN_TARGET: &str = "runtime";
const CRATE_PREFIX: &str = "cordis_";

/// `CORDIS_LOG` is a level for the runtime and its plugins, or a list such as `hyper=debug`.
pub(super) fn init(terminal: Arc<Console>, trace: bool) {
    let wanted = std::env::var("CORDIS_LOG").ok().filter(|wanted| !wanted.is_empty());
    let filter = wanted.and_then(|wanted| match wanted.parse::<Level>() {
        Ok(level) => Some(Targets::new().with_target(OWN_TARGET, level)),
        Err(_) => wanted.parse().ok(),
    });
    let filter = filter.unwrap_or_else(|| Targets::new().with_target(OWN_TARGET, Level::INFO));
    let own = filter.iter().find(|(target, _)| *target == OWN_TARGET).map(|(_, level)| level);
    let filter = filter.with_targets(own.map(|level| (CRATE_PREFIX, level)));
    let filter = if trace { filter.with_target(kernel::TRACE, Level::TRACE) } else { filter };
    tracing_subscriber::registry().with(filter).with(Lines(terminal)).init();
}

struct Lines(Arc<Console>);

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (mut plugin, mut message) = (String::new(), String::new());
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "plugin" => write!(plugin, "[{value:?}] "),
                "message" => write!(message, "{value:?}"),
                name => write!(message, " {name}={value:?}"),
            };
        });
        let (label, style) = match *event.metadata().level() {
            Level::ERROR => ("error: ", Style::Alert),
            Level::WARN => ("warning: ", Style::Alert),
            Level::TRACE => ("trace: ", Style::Dim),
            _ => ("", Style::Dim),
        };
        if message.len() > MAX_MESSAGE {
            message.replace_range(message.floor_char_boundary(MAX_MESSAGE).., "…");
        }
        // Indented, so that a plugin's second line cannot pass for one of ours.
        let message = message.trim_end().replace('\n', "\n  ");
        let _ = self.0.write(Channel::Stderr, style, &format!("{label}{plugin}{message}\n"));
    }
}

//! The line that explains a slow first start.

use std::sync::OnceLock;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use cordis_host::loader::Progress;

const MESSAGE: &str = "compiling plugins, which later starts take from the cache";

/// A counter on a terminal, and a single line elsewhere. Nothing shows if nothing is compiled.
#[derive(Default)]
pub(super) struct Line(OnceLock<ProgressBar>);

impl Progress for Line {
    fn started(&self) {
        let start = || {
            let style = ProgressStyle::with_template("{msg}: {pos}/{len}")
                .unwrap_or_else(|_| ProgressStyle::default_bar());
            let bar = ProgressBar::new(0)
                .with_style(style)
                .with_message(MESSAGE)
                .with_finish(ProgressFinish::AndClear);
            if bar.is_hidden() {
                tracing::info!("{MESSAGE}");
            }
            bar
        };
        self.0.get_or_init(start).inc_length(1);
    }

    fn finished(&self) {
        self.0.get().inspect(|bar| bar.inc(1));
    }
}

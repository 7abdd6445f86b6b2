//! A progress bar on standard error, where that is a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use replicheck::Progress;

/// Clears itself when dropped.
pub struct Bar(ProgressBar);

impl Bar {
    pub fn steps() -> Self {
        Self::counting("{human_pos}/{human_len} steps, {eta} left")
    }

    pub fn runs() -> Self {
        let bar = Self::counting("{pos}/{len} runs, {elapsed}: {msg}");
        bar.0.enable_steady_tick(Duration::from_secs(1));
        bar
    }

    pub fn bytes() -> Self {
        Self::counting("{bytes}/{total_bytes}, {eta} left")
    }

    fn counting(count: &str) -> Self {
        let style = ProgressStyle::with_template(&format!("{{bar:40}} {count}"));
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
        Self(ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear))
    }
}

impl Progress for Bar {
    fn expect(&self, units: u64) {
        self.0.inc_length(units);
    }

    fn describe(&self, activity: &str) {
        self.0.set_message(activity.to_owned());
    }

    fn advance(&self, units: u64) {
        self.0.inc(units);
    }
}

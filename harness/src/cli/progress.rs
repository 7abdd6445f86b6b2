//! A progress bar on standard error, where that is a terminal.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use replicheck::Progress;
use replicheck::report::printable;

/// Clears itself when dropped.
pub struct Bar(ProgressBar);

impl Bar {
    pub fn steps() -> Self {
        Self::counting("{human_pos}/{human_len} steps, {eta} left")
    }

    pub fn runs() -> Self {
        Self::ticking("{pos}/{len} runs, {elapsed}: {msg}")
    }

    pub fn stages() -> Self {
        Self::ticking("{elapsed}: {msg}")
    }

    fn ticking(count: &str) -> Self {
        let bar = Self::counting(count);
        bar.0.enable_steady_tick(Duration::from_secs(1));
        bar
    }

    pub fn bytes() -> Self {
        Self::counting("{bytes}/{total_bytes}, {eta} left")
    }

    /// It shows only the commands that are run.
    pub fn hidden() -> Self {
        Self(ProgressBar::hidden())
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

    fn announce(&self, command: &str, folder: &Path) {
        let line = printable(&format!("running in {}: {command}", folder.display()));
        let _ = self.0.suspend(|| writeln!(io::stderr(), "{line}"));
    }

    fn advance(&self, units: u64) {
        self.0.inc(units);
    }
}

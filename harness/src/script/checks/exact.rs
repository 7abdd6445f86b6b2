//! A run with digests of every element of each step, which is what a snapshot is made of.

use crate::script::Options;
use crate::script::launch::{Launcher, Plan};
use crate::script::recording::Recording;
use crate::{Progress, Result};

/// `name` is what errors call the run.
pub fn record(options: &Options, name: &str, progress: &dyn Progress) -> Result<Recording> {
    let stop_at_step = options.steps.map(u64::from);
    let plan = Plan { exact_steps: true, stop_at_step, ..Plan::default() };
    progress.expect(1);
    Ok(Launcher::new(options, progress)?.fresh(name, &plan)?.succeeded()?.recording)
}

//! Runs scenario files, side by side where they are small.

use std::num::NonZeroUsize;
use std::path::Path;

use rayon::prelude::*;

use super::RunOptions;
use super::discovery::{Discovery, ScenarioFile};
use super::prepared::Prepared;
use crate::engine::Engines;
use crate::report::{Report, ScenarioResult};
use crate::{Error, Progress, Result};

/// Runs the scenarios in some files and folders. `progress` counts training steps.
///
/// A scenario with a `[script]` runs the command that it names. [`Progress::announce`] gets it first.
///
/// All files are read and checked before any runs. One that is bad is reported beside the others'
/// results, and is an error only where there is no other.
pub fn run(
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
    options: &RunOptions,
    progress: &dyn Progress,
) -> Result<Report> {
    let Discovery { found, orphans } = Discovery::of(paths, options)?;
    run_found(&found, orphans, options, progress)
}

pub(super) fn run_found(
    found: &[ScenarioFile],
    mut notes: Vec<String>,
    options: &RunOptions,
    progress: &dyn Progress,
) -> Result<Report> {
    let options = &options.resolved()?;
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(options.threads.map_or(0, NonZeroUsize::get))
        .stack_size(16 << 20)
        .build();
    pool.map_err(|error| Error::unavailable(format!("the threads cannot be started: {error}")))?
        .install(|| {
            let prepared: Vec<Result<Prepared>> =
                found.par_iter().map(|found| Prepared::new(found, options)).collect();
            if let [Err(error)] = &prepared[..] {
                return Err(error.clone());
            }
            let plans = prepared.iter().flatten().flat_map(Prepared::plans);
            progress.expect(plans.clone().map(|plan| plan.work).sum());
            let engines = Engines::open(&options.engine, plans)?;
            let run_file = |(found, prepared): (&ScenarioFile, &Result<Prepared>)| match prepared {
                Ok(prepared) => prepared.run(&engines, progress),
                Err(error) => {
                    vec![ScenarioResult { error: Some(error.clone()), ..found.blank_result() }]
                }
            };
            let is_small = |prepared: &Result<Prepared>| {
                prepared.iter().all(|prepared| prepared.is_small(&engines))
            };
            // Small runs cannot keep the threads busy alone. Large ones can, and need the memory.
            let small: Vec<_> = found
                .par_iter()
                .zip(&prepared)
                .with_max_len(1)
                .map(|file| is_small(file.1).then(|| run_file(file)))
                .collect();
            let results = found
                .iter()
                .zip(&prepared)
                .zip(small)
                .flat_map(|(file, done)| done.unwrap_or_else(|| run_file(file)))
                .collect();
            notes.extend(engines.notes());
            Ok(Report::of_scenarios(results, notes))
        })
}

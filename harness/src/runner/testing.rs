//! Scenarios as the tests of `cargo test`.

use std::path::Path;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

use super::RunOptions;
use super::discovery::Discovery;
use super::run::run_found;
use crate::Progress;

struct ShowCommands;

impl Progress for ShowCommands {
    fn announce(&self, command: &str, folder: &Path) {
        eprintln!("running in {}: {command}", folder.display());
    }
}

/// The `main` of a test program in which each scenario file is a test, and one more fails if a
/// snapshot has no scenario. It takes `cargo test`'s arguments and prints as that does.
///
/// ```toml
/// [[test]]
/// name = "scenarios"
/// harness = false
/// ```
///
/// ```no_run
/// // tests/scenarios.rs
/// fn main() -> std::process::ExitCode {
///     replicheck::runner::test_main(["scenarios"], &Default::default())
/// }
/// ```
pub fn test_main(
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
    options: &RunOptions,
) -> ExitCode {
    let trials = match Discovery::of(paths, options) {
        Err(error) => vec![Trial::test("scenarios are found", move || Err(error.into()))],
        Ok(Discovery { found, orphans }) => {
            let trials = found.into_iter().map(|found| {
                let options = options.clone();
                Trial::test(found.name.clone(), move || {
                    match run_found(&[found], Vec::new(), &options, &ShowCommands)? {
                        report if report.passed() => Ok(()),
                        report => Err(report.into()),
                    }
                })
            });
            let no_orphans =
                move || if orphans.is_empty() { Ok(()) } else { Err(orphans.join("\n").into()) };
            trials.chain([Trial::test("no snapshot is an orphan", no_orphans)]).collect()
        }
    };
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

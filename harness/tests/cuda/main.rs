//! The CUDA device on the stand-in driver: the real host code and the shipped PTX, with no GPU.

mod counts;
mod doctor;
mod kernels;
mod nightly;
mod program;
mod scenarios;
mod stand_in;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Completion, Trial};

type Test = (&'static str, fn());

/// Lists functions under their names.
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub const TESTS: &[crate::Test] = &[$((stringify!($test), $test)),*];
    };
}
use tests;

fn main() -> ExitCode {
    if let Some(status) = stand_in::restart_on_it() {
        return status;
    }
    let trial = |&(name, test): &Test| {
        Trial::ignorable_test(name, move || {
            if !stand_in::WORKS_HERE {
                return Ok(Completion::ignored_with(
                    "the stand-in driver is loaded on Linux alone",
                ));
            }
            test();
            Ok(Completion::Completed)
        })
    };
    let trials = [kernels::TESTS, doctor::TESTS, scenarios::TESTS, nightly::TESTS, counts::TESTS]
        .into_iter()
        .flatten()
        .map(trial)
        .chain([nightly::with_pytorch()])
        .collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

//! `replicheck check` and `resume`, on training scripts of several styles and on commands that do not train.
//!
//! The scripts need `TORCH_PYTHON`. Each case starts Python three times or more, so most of them
//! use the fork server. Those that need another package than PyTorch run only with `--ignored`.

mod cases;
#[cfg(unix)]
mod checklist;
#[cfg(unix)]
mod commands;
#[cfg(unix)]
mod compare;
mod fork_server;
#[cfg(unix)]
mod machines;
mod probe;
mod scenarios;

use std::env;
use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Output};

use libtest_mimic::{Arguments, Completion, Trial};

fn main() {
    let mut trials = cases::trials();
    trials.extend(probe::trials());
    trials.extend(scenarios::trials());
    #[cfg(unix)]
    trials.extend(machines::trials());
    #[cfg(unix)]
    let trials = [
        trials,
        checklist::trials(),
        commands::trials(),
        compare::trials(),
        fork_server::tests::trials(),
    ]
    .into_iter()
    .flatten()
    .collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

/// A test that is given `TORCH_PYTHON`, and is ignored without it.
fn with_python(name: impl Into<String>, test: impl FnOnce(&OsStr) + Send + 'static) -> Trial {
    Trial::ignorable_test(name, move || {
        let Some(python) = env::var_os("TORCH_PYTHON") else {
            return Ok(Completion::ignored_with("TORCH_PYTHON is not set"));
        };
        test(&python);
        Ok(Completion::Completed)
    })
}

fn resume(folder: &Path) -> Command {
    program("resume", folder)
}

/// A command of `replicheck`, in a folder that also takes its temporary files.
fn program(subcommand: &str, folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_replicheck"));
    command.arg(subcommand).current_dir(folder).env("TMPDIR", folder);
    command
}

fn all_text(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

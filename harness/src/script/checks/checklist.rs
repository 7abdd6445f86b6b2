//! `check`: every check that applies to a command, in one report.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::findings::inconclusive;
use super::runs::{Outcome, Runs};
use super::{crash, ranks, repeat, resume, save, training};
use crate::finding::{Check, Checklist, Finding, Item};
use crate::report::{Listing, Report};
use crate::script::{Options, listings};
use crate::support::text::{did_you_mean, listed};
use crate::{Error, ErrorKind, Progress, Result};

struct Definition {
    name: &'static str,
    question: &'static str,
    run: fn(&mut Runs) -> Result<Outcome>,
}

/// Those that need only the straight run come first.
const CHECKS: [Definition; 6] = [
    Definition {
        name: "ranks",
        question: "Do the ranks train one model, on different data, and evaluate the model that is saved?",
        run: ranks::check,
    },
    Definition {
        name: "training",
        question: "Does the state change as it should, and only in training?",
        run: training::check,
    },
    Definition {
        name: "save",
        question: "Does the file hold the live state of one step?",
        run: save::check,
    },
    Definition { name: "repeat", question: "Do two fresh runs agree?", run: repeat::check },
    Definition {
        name: "resume",
        question: "Does a resumed run train, evaluate and save as the straight one does?",
        run: resume::check,
    },
    Definition {
        name: "crash",
        question: "Can it resume after a kill at any point of a save?",
        run: crash::check,
    },
];

/// A training command, and which checks to run on it.
///
/// ```no_run
/// use replicheck::check::{CheckOptions, check};
///
/// let mut options = CheckOptions::new(["python", "train.py", "--out", "{out}"]);
/// options.script.checkpoint = "{out}/last.pt".into();
/// options.script.resume_args = vec!["--resume".into(), "{checkpoint}".into()];
/// options.skip = vec!["crash".into()];
/// let report = check(&options, &())?;
/// assert!(report.passed(), "{report}");
/// # Ok::<(), replicheck::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CheckOptions {
    /// How to run the command. While its `checkpoint` is empty, no run is resumed.
    pub script: Options,
    /// If there are any, only these checks run.
    pub only: Vec<String>,
    /// These checks do not run.
    pub skip: Vec<String>,
}

impl CheckOptions {
    /// Every check that needs no checkpoint.
    pub fn new(command: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self { script: Options::new(command, ""), only: Vec::new(), skip: Vec::new() }
    }

    pub(crate) fn choosing(script: Options, only: &[String], skip: &[String]) -> Self {
        Self { script, only: only.into(), skip: skip.into() }
    }

    pub(crate) fn why_skipped(&self, name: &str) -> Option<&'static str> {
        let has = |names: &[String]| names.iter().any(|one| one == name);
        if has(&self.skip) {
            return Some("It is in --skip.");
        }
        (!self.only.is_empty() && !has(&self.only)).then_some("It is not in --only.")
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let names = CHECKS.map(|check| check.name);
        let mut given = self.only.iter().chain(&self.skip);
        if let Some(unknown) = given.find(|name| !names.contains(&name.as_str())) {
            let (all, hint) = (listed(names, names.len()), did_you_mean(unknown, names));
            return Err(Error::input(format!("there is no check `{unknown}` among {all}{hint}")));
        }
        if names.iter().all(|name| self.why_skipped(name).is_some()) {
            return Err(Error::input("--only and --skip leave no check to run"));
        }
        Ok(())
    }
}

/// Runs the command several times, and reports every fault that the runs show. `progress` counts runs.
pub fn check(options: &CheckOptions, progress: &dyn Progress) -> Result<Report> {
    let (checklist, listings) = run(options, progress)?;
    Ok(Report::of_checklist(checklist, listings))
}

pub fn run(options: &CheckOptions, progress: &dyn Progress) -> Result<(Checklist, Vec<Listing>)> {
    options.validate()?;
    let mut runs = Runs::start(&options.script, progress)?;
    // `repeat` runs last, since the runs of `resume` often answer it.
    let mut order = Vec::from_iter(CHECKS.iter().enumerate());
    order.sort_by_key(|(_, check)| check.name == "repeat");
    let mut items = BTreeMap::new();
    for (place, check) in order {
        items.insert(place, item(check, options, &mut runs)?);
    }
    let items = items.into_values().collect();
    let recording = &runs.straight.recording;
    let title = listings::title(&options.script, recording, &[]);
    let checklist = Checklist { title, items, notes: runs.notes() };
    Ok((checklist, vec![listings::watched(recording)]))
}

/// A command that fails in one check's run does not hide what the other checks find.
fn item(definition: &Definition, options: &CheckOptions, runs: &mut Runs) -> Result<Item> {
    let Definition { name, question, run } = *definition;
    let outcome = match options.why_skipped(name).map(String::from).or_else(|| runs.unusable()) {
        Some(reason) => Ok(Outcome::NotRun(reason)),
        None => run(runs),
    };
    let (finding, has_run, error) = match outcome {
        Ok(Outcome::Ran(finding)) => (finding, true, None),
        Ok(Outcome::NotRun(reason)) => (inconclusive(reason), false, None),
        Err(error) if error.kind() == ErrorKind::Input => return Err(error),
        Err(error) => (inconclusive("The command failed."), true, Some(error)),
    };
    let finding = Finding { framework: Some("PyTorch"), ..finding };
    Ok(Item {
        name,
        run: None,
        check: Check::up_to(runs.worst_passing(), question, finding),
        has_run,
        error,
    })
}

//! `compare`: one command, run once for each value of its placeholders.

use std::ffi::OsString;

use super::comparison::{Comparison, Leader};
use super::findings::inconclusive;
use super::runs::Runs;
use crate::finding::{Check, Checklist, Finding, Item};
use crate::report::{Listing, Report};
use crate::script::launch::Plan;
use crate::script::recording::{Kind, Recording};
use crate::script::{Options, Vary, listings};
use crate::{Error, ErrorKind, Progress, Result};

/// A training command, and the values to run it with.
///
/// ```no_run
/// use replicheck::{CompareOptions, Vary, compare};
///
/// let command = ["torchrun", "--nproc-per-node", "{ranks}", "train.py"];
/// let options = CompareOptions::new(command, vec![Vary::new("ranks", [1, 2, 4])]);
/// let report = compare(&options, &())?;
/// assert!(report.passed(), "{report}");
/// # Ok::<(), replicheck::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompareOptions {
    /// How to run the command, and what to `vary`. Nothing is resumed.
    pub script: Options,
}

impl CompareOptions {
    /// Compares the whole runs, with no time limit.
    pub fn new(command: impl IntoIterator<Item = impl Into<OsString>>, vary: Vec<Vary>) -> Self {
        Self { script: Options { vary, ..Options::new(command, "") } }
    }
}

/// Runs the command once for each value, and holds each run against the first, step by step. The
/// report has a check for each run after the first. `progress` counts runs.
pub fn compare(options: &CompareOptions, progress: &dyn Progress) -> Result<Report> {
    let (checklist, listings) = checklist(options, progress)?;
    Ok(Report::of_checklist(checklist, listings))
}

pub(crate) fn checklist(
    options: &CompareOptions,
    progress: &dyn Progress,
) -> Result<(Checklist, Vec<Listing>)> {
    let options = &options.script;
    if options.vary.is_empty() {
        return Err(Error::input("there is nothing to compare: add, say, --vary ranks=1,2"));
    }
    let plan = Leader::plan("first", 0, options.disk);
    let lockstep = Some(plan.clone());
    let mut runs =
        Runs::start_with(options, progress, "first", Plan { lockstep, ..Plan::default() })?;
    let leader = Leader { run: runs.straight.clone(), plan };
    let items = (1..options.settings())
        .map(|setting| item(&mut runs, &leader, setting))
        .collect::<Result<_>>()?;
    let title = format!("{}, against {}", listings::script(options), options.label(0));
    Ok((
        Checklist { title, items, notes: runs.notes() },
        vec![listings::watched(&leader.run.recording)],
    ))
}

/// A command that fails on one value does not hide what the others show.
fn item(runs: &mut Runs, leader: &Leader, setting: usize) -> Result<Item> {
    let [own, first] = [setting, 0].map(|setting| runs.options.label(setting));
    let title = format!("{own} against {first}");
    let (finding, error) = match finding(runs, leader, setting) {
        Ok(finding) => (finding, None),
        Err(error) if error.kind() == ErrorKind::Input => return Err(error),
        Err(error) => (inconclusive("The command failed."), Some(error)),
    };
    let check = Check::up_to(runs.worst_passing(), title, finding);
    Ok(Item { name: "compare", run: Some(own), check, has_run: true, error })
}

fn finding(runs: &mut Runs, leader: &Leader, setting: usize) -> Result<Finding> {
    let sides = [setting, 0].map(|setting| format!("the run with {}", runs.options.label(setting)));
    let stop = runs.options.steps.map(u64::from);
    let mut comparison = Comparison { runs, leader, setting, resume: None };
    let run = comparison.follow(&[leader], stop, Some(&format!("compared-{}", setting + 1)))?;
    for (run, side) in [(&*leader.run, &sides[1]), (&run, &sides[0])] {
        if let Some(reason) = &run.recording.incomplete {
            return Ok(inconclusive(format!("In {side}, {reason}.")));
        }
    }
    if !comparison.runs.launcher.has_own_folder()
        && continues(&leader.run.recording, &run.recording)
    {
        return Ok(inconclusive(
            "The later run seems to resume from the first one's files. Pass {out}, a new folder for \
             each run, as the script's output folder.",
        ));
    }
    let seen = comparison.see(&run)?;
    comparison.finding(&run, seen, sides)
}

/// Whether only the second run loads an optimizer's state.
fn continues(first: &Recording, second: &Recording) -> bool {
    let loads_optimizer = |run: &Recording| {
        let rank = &run.ranks[0];
        rank.loads.iter().any(|load| rank.kind(&load.object) == Some(Kind::Optimizer))
    };
    loads_optimizer(second) && !loads_optimizer(first)
}

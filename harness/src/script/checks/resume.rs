//! Does a resumed run train as the straight one does?

use super::findings::{inconclusive, with_notes};
use super::interruption::{self, Resumed};
use super::ranks;
use super::runs::{Outcome, Runs};
use crate::compare::Verdict;
use crate::finding::{Cause, Explanation, Finding};
use crate::report::Report;
use crate::script::launch::Run;
use crate::script::listings::{self, Interruption};
use crate::script::recording::saves::Save;
use crate::script::{Options, StopAfter};
use crate::support::text::{count, list};
use crate::{Error, Progress, Result};

/// Runs the command straight through, interrupted after a save, and resumed, and compares the runs.
/// `progress` counts runs.
pub fn report(options: &Options, progress: &dyn Progress) -> Result<Report> {
    if options.checkpoint.is_empty() {
        return Err(Error::input("the checkpoint is empty: write, say, '{out}/last.pt'"));
    }
    let mut runs = Runs::start(options, progress)?;
    let (Resumed { finding, failure }, interruptions) = match runs.unusable() {
        Some(reason) => (inconclusive(reason).into(), Vec::new()),
        None => interrupt_and_resume(&mut runs)?,
    };
    if let Some(failure) = failure {
        let causes = finding.causes.into_iter().map(|one| (one.cause.id(), one.evidence));
        return Err(failure.after(causes.collect()));
    }
    let finding = Finding { framework: Some("PyTorch"), ..with_notes(finding, runs.notes()) };
    let recording = &runs.straight.recording;
    let title = listings::title(options, recording, &interruptions);
    let listings = vec![listings::interruptions(&interruptions), listings::watched(recording)];
    Ok(Report::of_finding(title, finding, runs.worst_passing(), listings))
}

pub fn check(runs: &mut Runs) -> Result<Outcome> {
    if runs.options.checkpoint.is_empty() {
        return Ok(Outcome::NotRun("It needs --checkpoint.".into()));
    }
    let Resumed { mut finding, failure } = interrupt_and_resume(runs)?.0;
    if runs.has_torn_saves {
        blame_the_save(&mut finding);
    }
    // State that was not restored is often why a resumed run fails.
    let is_lost = |one: &Explanation| one.cause != Cause::NONDETERMINISTIC;
    match failure {
        Some(failure) if !finding.causes.iter().any(is_lost) => Err(failure),
        Some(failure) => {
            let mut finding = with_notes(finding, [format!("Then {failure}")]);
            // This keeps an allowed cause from hiding the failure.
            finding.add_remark(Cause::UNEXPLAINED, "The resumed run did not reach its end.");
            Ok(Outcome::Ran(finding))
        }
        None => Ok(Outcome::Ran(finding)),
    }
}

/// A file with tensors of later steps makes any state look lost, and which state depends on timing.
fn blame_the_save(finding: &mut Finding) {
    let own = [Cause::NONDETERMINISTIC, Cause::REPLICA_WEIGHTS_DIFFER, Cause::REDUCTION_ORDER];
    let effects: Vec<_> = finding.causes.extract_if(.., |one| !own.contains(&one.cause)).collect();
    if effects.is_empty() {
        return;
    }
    effects.into_iter().for_each(|one| one.add_to(&mut finding.remarks));
    finding.sources.retain(|_| !finding.causes.is_empty());
    finding.add_cause(
        Cause::SAVE_NOT_COPIED,
        "The training changes the checkpoint while it is written, and the resumed run differs.",
    );
    // This also keeps an allowed cause from hiding them.
    finding.add_remark(
        Cause::UNEXPLAINED,
        "The other remarks may be its effects, or faults of their own. Copy the state, and check again.",
    );
}

fn interrupt_and_resume(runs: &mut Runs) -> Result<(Resumed, Vec<Interruption>)> {
    let (options, straight) = (runs.options, &runs.straight.clone());
    let mut checker = Checker { options, runs, straight, interruptions: Vec::new() };
    Ok((checker.finding()?, checker.interruptions))
}

struct Checker<'a, 'b> {
    options: &'a Options,
    runs: &'a mut Runs<'b>,
    straight: &'a Run,
    interruptions: Vec<Interruption>,
}

impl<'a> Checker<'a, '_> {
    fn finding(&mut self) -> Result<Resumed> {
        let recording = &self.straight.recording;
        if let Some(finding) = ranks::in_run(recording)? {
            let note = "A checkpoint of one rank cannot resume this run, so no resume was tried.";
            return Ok(with_notes(finding, [note.into()]).into());
        }
        let saves = self.chosen_saves()?;
        if saves.is_empty() {
            return Ok(inconclusive(self.why_no_save()).into());
        }
        self.runs.progress.expect(2 * saves.len() as u64);
        let mut worst = Finding::new(Verdict::Equal);
        for save in saves {
            let Resumed { finding, failure } = interruption::after(self.runs, save)?;
            if failure.is_some() {
                return Ok(Resumed { finding, failure });
            }
            let step = recording.steps_before(save.completed_at);
            self.interruptions.push(Interruption {
                save: save.number,
                step,
                finding: finding.clone(),
            });
            if finding.verdict >= worst.verdict {
                worst = finding;
            }
            if worst.verdict > Verdict::Close {
                break;
            }
        }
        Ok(worst.into())
    }

    /// Of the saves that have training before and after them.
    fn chosen_saves(&self) -> Result<Vec<&'a Save>> {
        let Run { recording, saves, halted, .. } = self.straight;
        let end = recording.passes() - usize::from(*halted);
        let usable = saves.iter().filter(|save| (1..end).contains(&save.completed_at));
        Ok(match self.options.stop_after {
            StopAfter::Every => usable.collect(),
            StopAfter::Auto => {
                let rank = &recording.ranks[0];
                let distance = |save: &&Save| {
                    (!rank.is_inside_epoch(save.completed_at), save.completed_at.abs_diff(end / 2))
                };
                usable.min_by_key(distance).into_iter().collect()
            }
            StopAfter::Save(number) => {
                let chosen: Vec<_> =
                    usable.clone().filter(|save| save.number == number.get()).collect();
                if chosen.is_empty() && usable.clone().next().is_some() {
                    let numbers = list(usable.map(|save| save.number.to_string()), 8);
                    return Err(Error::input(format!(
                        "there is no save {number} with training before and after it: those are {numbers}"
                    )));
                }
                chosen
            }
        })
    }

    fn why_no_save(&self) -> String {
        let Run { recording, saves, halted, .. } = self.straight;
        let steps = count(
            recording.steps_before(recording.passes() - usize::from(*halted)) as usize,
            "step",
        );
        let advice = if *halted { "Raise --steps, or save" } else { "Train for longer, or save" };
        if !saves.is_empty() {
            return format!("No save came between two of the {steps}. {advice} more often.");
        }
        let pattern = &self.options.checkpoint;
        match self.runs.launcher.contents("straight") {
            names if names.is_empty() => {
                format!("In {steps}, the script wrote nothing to {{out}}. {advice} more often.")
            }
            names => format!(
                "In {steps}, nothing was saved as {pattern}. The folder holds {}.",
                list(names, 8)
            ),
        }
    }
}

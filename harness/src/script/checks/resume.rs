//! Does a resumed run train as the straight one does?

use super::findings::{inconclusive, joined, with_notes};
use super::runs::{Outcome, Runs};
use super::{ranks, repeat};
use crate::compare::Verdict;
use crate::finding::{Cause, Finding};
use crate::report::Report;
use crate::script::alignment::Alignment;
use crate::script::launch::{Plan, Run};
use crate::script::listings::{self, Interruption};
use crate::script::observe::{self, Scope};
use crate::script::recording::Recording;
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
    let (finding, interruptions) = match runs.unusable() {
        Some(reason) => (inconclusive(reason), Vec::new()),
        None => interrupt_and_resume(&mut runs)?,
    };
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
    Ok(Outcome::Ran(interrupt_and_resume(runs)?.0))
}

fn interrupt_and_resume(runs: &mut Runs) -> Result<(Finding, Vec<Interruption>)> {
    let (options, progress, straight) = (runs.options, runs.progress, &runs.straight.clone());
    let mut checker = Checker { options, progress, runs, straight, interruptions: Vec::new() };
    Ok((checker.finding()?, checker.interruptions))
}

struct Checker<'a, 'b> {
    options: &'a Options,
    progress: &'a dyn Progress,
    runs: &'a mut Runs<'b>,
    straight: &'a Run,
    interruptions: Vec<Interruption>,
}

impl<'a> Checker<'a, '_> {
    fn finding(&mut self) -> Result<Finding> {
        let recording = &self.straight.recording;
        if let Some(finding) = ranks::in_run(recording)? {
            let note = "A checkpoint of one rank cannot resume this run, so no resume was tried.";
            return Ok(with_notes(finding, [note.into()]));
        }
        let saves = self.chosen_saves()?;
        if saves.is_empty() {
            return Ok(inconclusive(self.why_no_save()));
        }
        self.progress.expect(2 * saves.len() as u64);
        let mut worst = Finding::new(Verdict::Equal);
        for save in saves {
            let finding = self.interrupt_after(save)?;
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
        Ok(worst)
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

    fn interrupt_after(&mut self, save: &Save) -> Result<Finding> {
        let straight = self.straight;
        let name = |run| format!("{run}-{}", save.number);
        // The next save would replace the checkpoint.
        let next = straight.saves.get(save.number).map_or(usize::MAX, |next| next.completed_at);
        let plan = self.plan_around(save.completed_at, next - 1);
        let mut interrupted =
            self.runs.launcher.interrupted(&name("interrupted"), &plan, save)?.succeeded()?;
        interrupted.recording.rename_like(&straight.recording);
        if let Some(reason) = &interrupted.recording.incomplete {
            return Ok(inconclusive(format!("In the interrupted run, {reason}.")));
        }
        let is_repeatable = repeat::agree(&straight.recording, &interrupted.recording);
        let Some(saved) = interrupted.saves.last() else {
            let reason = format!("The interrupted run did not make save {}.", save.number);
            let unrepeatable = repeat::difference(self.runs, &interrupted.recording)?;
            return Ok(unrepeatable.unwrap_or_else(|| inconclusive(reason)));
        };

        let stop_at_pass = if !is_repeatable {
            Some(1)
        } else {
            straight.halted.then(|| straight.recording.passes() - 1 - save.completed_at)
        };
        let plan = Plan {
            full_state_at: vec![0],
            full_state_after_load: true,
            stop_at_pass,
            final_parameters: true,
            ..Plan::default()
        };
        let mut resumed = self.runs.launcher.resumed(&name("resumed"), &plan, saved)?;
        resumed.recording.rename_like(&straight.recording);
        let saved_at = [save.completed_at, saved.completed_at];
        let unrepeatable = repeat::difference(self.runs, &interrupted.recording)?;
        let finding = match (unrepeatable, &resumed.recording.incomplete) {
            (Some(finding), Some(_)) => finding,
            (Some(finding), None) => {
                with_restored_state(finding, &interrupted.recording, &resumed.recording, saved_at)?
            }
            (None, Some(reason)) => inconclusive(format!("In the resumed run, {reason}.")),
            (None, None) => self.compare(&interrupted.recording, &resumed, saved_at)?,
        };
        self.runs.launcher.discard(&name("resumed"));
        match resumed.failure {
            Some(failure) => Err(with_evidence(failure, &finding)),
            None => Ok(finding),
        }
    }

    /// Compares a resumed run with the straight one. It makes one more fresh run if the interrupted
    /// one did not store the tensors that are needed.
    fn compare(
        &mut self,
        interrupted: &Recording,
        resumed: &Run,
        saved_at: [usize; 2],
    ) -> Result<Finding> {
        let straight = self.straight;
        let alignment = Alignment::after_resume(&straight.recording, &resumed.recording, saved_at);
        let mut extra;
        let mut full = interrupted;
        if !full.has_full_state(alignment.from) || observe::needs_gradients(alignment, full) {
            self.progress.expect(1);
            let plan = self.plan_around(alignment.from, usize::MAX);
            extra = self.runs.launcher.unnamed(&plan)?.succeeded()?.recording;
            extra.rename_like(&straight.recording);
            full = &extra;
        }
        if !full.has_full_state(alignment.from) || !alignment.actual.has_full_state(alignment.start)
        {
            return Ok(inconclusive(
                "The state entering the first resumed step could not be stored.",
            ));
        }
        let diagnose = |scope| {
            observe::of_resume(alignment, full, scope, [resumed, straight], saved_at[0])?.diagnose()
        };
        let (scope, wider) = Scope::to_explain(alignment);
        let finding = diagnose(scope)?;
        let finding = match wider {
            Some(scope) if finding.has_cause(Cause::UNEXPLAINED) => diagnose(scope)?,
            _ => finding,
        };
        Ok(Finding { charts: Some(observe::charts(alignment)), ..finding })
    }

    /// Stores the state entering a pass, and stops two steps later, or at `limit`.
    fn plan_around(&self, pass: usize, limit: usize) -> Plan {
        let recording = &self.straight.recording;
        let later =
            |&later: &usize| recording.steps_before(later) >= recording.steps_before(pass) + 2;
        let stop = (pass..recording.passes()).find(later).unwrap_or(recording.passes() - 1);
        Plan { full_state_at: vec![pass], stop_at_pass: Some(stop.min(limit)), ..Plan::default() }
    }
}

/// Where fresh runs differ, a resumed run can only be compared with the run that saved, and only in
/// the state that entered its first step.
fn with_restored_state(
    unrepeatable: Finding,
    saver: &Recording,
    resumed: &Recording,
    saved_at: [usize; 2],
) -> Result<Finding> {
    let alignment = Alignment::after_resume(saver, resumed, saved_at);
    if !saver.has_full_state(alignment.from) || !resumed.has_full_state(alignment.start) {
        return Ok(unrepeatable);
    }
    let restored = observe::of_restored_state(alignment, saver, Scope::Persistent)?.diagnose()?;
    if restored.verdict == Verdict::Equal {
        let note = "The resumed run did restore the modules, optimizers, schedulers and scalers of the run that saved.";
        return Ok(with_notes(unrepeatable, [note.into()]));
    }
    Ok(joined(unrepeatable, restored))
}

/// State that was not restored is often why a resumed run fails.
fn with_evidence(failure: Error, finding: &Finding) -> Error {
    let lines = finding.causes.iter().map(|one| format!("\n{}: {}", one.cause, one.evidence));
    match lines.collect::<String>() {
        lines if lines.is_empty() => failure,
        lines => failure.reworded(|text| {
            format!("{text}\n\nBefore that, it differed from the straight run:{lines}")
        }),
    }
}

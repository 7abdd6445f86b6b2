//! Which runs are made, and in what order.

use super::judge::{self, Timeline};
use super::listings::{self, Trial};
use super::run::{Bench, Plan, Run};
use super::saves::Save;
use super::{Options, StopAfter};
use crate::compare::Verdict;
use crate::finding::Finding;
use crate::report::Report;
use crate::support::text::{count, list};
use crate::{Error, Progress, Result};

/// Runs the command straight through, interrupted after a save, and resumed, and compares the runs.
/// `progress` counts runs.
pub fn check(options: &Options, progress: &dyn Progress) -> Result<Report> {
    let mut bench = Bench::new(options, progress)?;
    progress.expect(1);
    let stop_at_step = options.steps.map(u64::from);
    let plan = Plan { stop_at_step, is_final: true, ..Plan::default() };
    let straight = bench.fresh("straight", &plan)?.succeeded()?;
    let mut checker = Checker { options, bench, straight: &straight, trials: Vec::new() };
    let mut finding = checker.finding(progress)?;

    finding.framework = Some("PyTorch");
    let failures = straight.record.failures.iter();
    finding
        .notes
        .extend(failures.map(|text| format!("The probe could not read everything: {text}")));
    if let Some(folder) = &options.keep {
        finding.notes.push(format!("The runs' folders are in {}.", folder.display()));
    }
    let worst_passing = if options.exact { Verdict::Equal } else { Verdict::Close };
    let title = listings::title(options, &straight.record, &checker.trials);
    let listings = vec![listings::trials(&checker.trials), listings::watched(&straight.record)];
    Ok(Report::of_finding(title, finding, worst_passing, listings))
}

struct Checker<'a> {
    options: &'a Options,
    bench: Bench<'a>,
    straight: &'a Run,
    trials: Vec<Trial>,
}

impl<'a> Checker<'a> {
    fn finding(&mut self, progress: &dyn Progress) -> Result<Finding> {
        let record = &self.straight.record;
        if let Some(gap) = &record.gap {
            return Ok(judge::inconclusive(format!("In the straight run, {gap}.")));
        }
        if let Some(finding) = judge::replicas_of_ddp(record) {
            return Ok(finding);
        }
        let saves = self.chosen_saves()?;
        if saves.is_empty() {
            return Ok(judge::inconclusive(self.why_no_save()));
        }
        progress.expect(2 * saves.len() as u64);
        let mut worst = Finding::new(Verdict::Equal);
        for save in saves {
            let finding = self.at(save, progress)?;
            let step = record.steps_before(save.landed);
            self.trials.push(Trial { save: save.number, step, finding: finding.clone() });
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
        let Run { record, saves, halted, .. } = self.straight;
        let end = record.passes() - usize::from(*halted);
        let usable = saves.iter().filter(|save| (1..end).contains(&save.landed));
        Ok(match self.options.stop_after {
            StopAfter::Every => usable.collect(),
            StopAfter::Auto => {
                let rank = &record.ranks[0];
                let distance = |save: &&Save| {
                    (!rank.is_inside_epoch(save.landed), save.landed.abs_diff(end / 2))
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
        let Run { record, saves, halted, .. } = self.straight;
        let steps =
            count(record.steps_before(record.passes() - usize::from(*halted)) as usize, "step");
        let advice = if *halted { "Raise --steps, or save" } else { "Train for longer, or save" };
        if !saves.is_empty() {
            return format!("No save came between two of the {steps}. {advice} more often.");
        }
        let pattern = &self.options.checkpoint;
        match self.bench.contents("straight") {
            names if names.is_empty() => {
                format!("In {steps}, the script wrote nothing to {{out}}. {advice} more often.")
            }
            names => format!(
                "In {steps}, nothing was saved as {pattern}. The folder holds {}.",
                list(names, 8)
            ),
        }
    }

    fn at(&mut self, save: &Save, progress: &dyn Progress) -> Result<Finding> {
        let straight = self.straight;
        let name = |run| format!("{run}-{}", save.number);
        // The next save would replace the checkpoint.
        let next = straight.saves.get(save.number).map_or(usize::MAX, |next| next.landed);
        let plan = self.plan_around(save.landed, next - 1);
        let mut interrupted =
            self.bench.interrupted(&name("interrupted"), &plan, save)?.succeeded()?;
        interrupted.record.rename_like(&straight.record);
        if let Some(gap) = &interrupted.record.gap {
            return Ok(judge::inconclusive(format!("In the interrupted run, {gap}.")));
        }
        let unrepeatable = judge::between_fresh_runs(&straight.record, &interrupted.record);
        let Some(saved) = interrupted.saves.last() else {
            let unsaved = || {
                judge::inconclusive(format!(
                    "The interrupted run did not make save {}.",
                    save.number
                ))
            };
            return Ok(unrepeatable.unwrap_or_else(unsaved));
        };

        let stop_at_pass = if unrepeatable.is_some() {
            Some(1)
        } else {
            straight.halted.then(|| straight.record.passes() - 1 - save.landed)
        };
        let plan = Plan {
            whole: vec![0],
            whole_after_load: true,
            stop_at_pass,
            is_final: true,
            ..Plan::default()
        };
        let mut resumed = self.bench.resumed(&name("resumed"), &plan, saved)?;
        resumed.record.rename_like(&straight.record);
        let landed = [save.landed, saved.landed];
        let finding = match (unrepeatable, &resumed.record.gap) {
            (Some(finding), Some(_)) => finding,
            (Some(finding), None) => judge::despite(
                finding,
                Timeline::align(&interrupted.record, &resumed.record, landed),
            )?,
            (None, Some(gap)) => judge::inconclusive(format!("In the resumed run, {gap}.")),
            (None, None) => {
                let timeline = Timeline::align(&straight.record, &resumed.record, landed);
                let closer;
                let mut whole = &interrupted.record;
                if !timeline.can_be_judged_with(whole) {
                    progress.expect(1);
                    closer = self.closer_look(timeline.from)?;
                    whole = &closer.record;
                }
                judge::resumption(timeline, whole, [&resumed, straight], save)?
            }
        };
        self.bench.discard(&name("resumed"));
        match resumed.failure {
            Some(failure) => Err(with_evidence(failure, &finding)),
            None => Ok(finding),
        }
    }

    /// A further fresh run, where the interrupted one did not store what is needed.
    fn closer_look(&mut self, pass: usize) -> Result<Run> {
        let plan = self.plan_around(pass, usize::MAX);
        let mut run = self.bench.unnamed(&plan)?.succeeded()?;
        run.record.rename_like(&self.straight.record);
        Ok(run)
    }

    /// Stores the state entering a pass, and stops two steps later, or at `limit`.
    fn plan_around(&self, pass: usize, limit: usize) -> Plan {
        let record = &self.straight.record;
        let later = |&later: &usize| record.steps_before(later) >= record.steps_before(pass) + 2;
        let stop = (pass..record.passes()).find(later).unwrap_or(record.passes() - 1);
        Plan { whole: vec![pass], stop_at_pass: Some(stop.min(limit)), ..Plan::default() }
    }
}

/// State that came back wrong is often why a resumed run fails.
fn with_evidence(failure: Error, finding: &Finding) -> Error {
    let lines = finding.causes.iter().map(|one| format!("\n{}: {}", one.cause, one.evidence));
    match lines.collect::<String>() {
        lines if lines.is_empty() => failure,
        lines => failure.reworded(|text| {
            format!("{text}\n\nBefore that, it differed from the straight run:{lines}")
        }),
    }
}

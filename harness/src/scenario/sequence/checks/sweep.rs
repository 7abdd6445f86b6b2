//! A save and a resume at every step of a run, each against the run that never stopped.

use super::compare::{Meeting, Party};
use super::expectation;
use crate::Result;
use crate::compare::Verdict;
use crate::finding::{Check, CheckKind, Finding};
use crate::scenario::Step;
use crate::scenario::format::Sweep;
use crate::scenario::sequence::actions::{Deed, Source};
use crate::scenario::sequence::journal::Actor;
use crate::scenario::sequence::run::Run;
use crate::state::history::Past;

const TRAIN: Deed = Deed::Train { overflow_on: None };

pub fn sweep<'a>(
    run: &mut Run<'a>,
    step: &Step,
    sweep: &'a Sweep,
    resumed_as: usize,
) -> Result<Check> {
    let (job, start) = (&run.plan.jobs[step.job], run.journal.moments().len());
    let mut straight =
        run.journal.build(step.job, format!("{}:straight", job.name).into(), step.entry)?;
    let mut walker = straight.clone();
    run.note(&straight)?;
    for _ in 0..sweep.steps {
        run.act(&mut straight, step, TRAIN, None)?;
        run.note(&straight)?;
    }
    run.record.tabulate(&run.journal.moments()[straight.moment], &straight.replicas.state)?;

    // Each cut's history is forgotten in turn. Only the worst is made again, to be explained.
    let (mut worst, mut differing) = (None::<(usize, Finding)>, 0);
    for cut in 0..sweep.steps {
        let resumed = resume(run, step, sweep, resumed_as, walker.clone())?;
        let finding =
            Meeting::new(&run.journal, &resumed, Party::Job(&straight), &sweep.terms)?.judge()?;
        differing += usize::from(finding.verdict != Verdict::Equal);
        if worst.as_ref().is_none_or(|(_, worst)| finding.is_worse_than(worst)) {
            worst = Some((cut, finding));
        }
        run.record.fold(&run.journal.moments()[straight.moment + 1..], cut > 0);
        run.journal.truncate(straight.moment + 1);
        run.journal.stage.perform(job, &mut walker.replicas, TRAIN, Source::Nothing, None)?;
        run.progress.advance(1);
        walker.moment += 1;
    }
    let cut = worst.filter(|_| differing > 0).map_or(sweep.steps - 1, |(cut, _)| cut);
    run.progress.expect((sweep.steps - cut) as u64);
    let stopped = run.journal.recall(start + cut)?;
    let resumed = resume(run, step, sweep, resumed_as, stopped)?;
    let meeting = Meeting::new(&run.journal, &resumed, Party::Job(&straight), &sweep.terms)?;
    let mut finding = meeting.diagnose(&run.journal, &mut run.charts_left)?;
    run.journal.truncate(start);

    if differing > 0 {
        finding.notes.push(format!(
            "{differing} of the {} resumed runs differ; this is the worst, saved after step {cut}",
            sweep.steps
        ));
    }
    let title = format!("{} resumed at each of {} steps", job.name, sweep.steps);
    Ok(expectation::held(
        CheckKind::Sweep,
        title,
        finding,
        &sweep.terms,
        run.journal.stage.engine.is_exact(),
    ))
}

/// Saves the stopped job, loads that into a fresh one, and trains it to the end.
fn resume<'a>(
    run: &mut Run<'a>,
    step: &Step,
    sweep: &'a Sweep,
    job: usize,
    mut stopped: Actor,
) -> Result<Actor> {
    let cut = run.journal.moments()[stopped.moment].step as usize;
    let checkpoint = run.act(&mut stopped, step, Deed::Save(&sweep.save), None)?.checkpoint;
    let mut resumed = run.journal.build(
        job,
        format!("{}:resumed", run.plan.jobs[job].name).into(),
        step.entry,
    )?;
    let from = checkpoint.as_ref().map(|checkpoint| (Source::Saved(checkpoint), stopped.moment));
    let loaded = run.act(&mut resumed, step, Deed::Load(&sweep.load, None), from);
    loaded.map_err(|error| {
        error.reworded(|message| format!("resuming after step {cut}, {message}"))
    })?;
    for _ in cut..sweep.steps {
        run.act(&mut resumed, step, TRAIN, None)?;
    }
    Ok(resumed)
}

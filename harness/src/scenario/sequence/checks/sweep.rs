//! A save and a resume at every step of a run, each against the run that never stopped.

use super::compare::{Sides, Target};
use super::expectation;
use crate::Result;
use crate::compare::Verdict;
use crate::finding::{Check, CheckKind, Finding};
use crate::scenario::PlannedEntry;
use crate::scenario::format::Sweep;
use crate::scenario::sequence::actions::{Action, LoadSource};
use crate::scenario::sequence::journal::JobState;
use crate::scenario::sequence::recorder::Recorder;
use crate::state::history::Past;

const TRAIN: Action = Action::Train { overflow_on: None };

pub fn sweep<'a>(
    recorder: &mut Recorder<'a>,
    entry: &PlannedEntry,
    sweep: &'a Sweep,
    resumed_as: usize,
) -> Result<Check> {
    let (job, start) =
        (&recorder.journal.executor.plan.jobs[entry.job], recorder.journal.moments().len());
    let mut straight =
        recorder.journal.build(entry.job, format!("{}:straight", job.name).into(), entry.number)?;
    let mut stopped = straight.clone();
    recorder.add_to_snapshot(&straight)?;
    for _ in 0..sweep.steps {
        recorder.act(&mut straight, entry, TRAIN, None)?;
        recorder.add_to_snapshot(&straight)?;
    }
    recorder
        .record
        .add_table(&recorder.journal.moments()[straight.moment], &straight.replicas.state)?;

    // The history of each resumed run is dropped. Only the worst one is repeated, to explain it.
    let (mut worst, mut differing) = (None::<(usize, Finding)>, 0);
    for cut in 0..sweep.steps {
        let resumed = resume(recorder, entry, sweep, resumed_as, stopped.clone())?;
        let finding = Sides::new(&recorder.journal, &resumed, Target::Job(&straight), &sweep.keys)?
            .judge()?;
        differing += usize::from(finding.verdict != Verdict::Equal);
        if worst.as_ref().is_none_or(|(_, worst)| finding.is_worse_than(worst)) {
            worst = Some((cut, finding));
        }
        recorder.record.fold(&recorder.journal.moments()[straight.moment + 1..], cut > 0);
        recorder.journal.truncate(straight.moment + 1);
        recorder.journal.executor.perform(
            job,
            &mut stopped.replicas,
            TRAIN,
            LoadSource::Nothing,
            None,
        )?;
        recorder.progress.advance(1);
        stopped.moment += 1;
    }
    let cut = worst.filter(|_| differing > 0).map_or(sweep.steps - 1, |(cut, _)| cut);
    recorder.progress.expect((sweep.steps - cut) as u64);
    let stopped = recorder.journal.restore(start + cut)?;
    let resumed = resume(recorder, entry, sweep, resumed_as, stopped)?;
    let sides = Sides::new(&recorder.journal, &resumed, Target::Job(&straight), &sweep.keys)?;
    let mut finding = sides.diagnose(&recorder.journal, &mut recorder.charts_left)?;
    recorder.journal.truncate(start);

    if differing > 0 {
        finding.notes.push(format!(
            "{differing} of the {} resumed runs differ; this is the worst, saved after step {cut}",
            sweep.steps
        ));
    }
    let title = format!("{} resumed at each of {} steps", job.name, sweep.steps);
    Ok(expectation::check(
        CheckKind::Sweep,
        title,
        finding,
        &sweep.keys,
        recorder.journal.executor.engine.is_exact(),
    ))
}

/// Saves the stopped job, loads that into a fresh one, and trains it to the end.
fn resume<'a>(
    recorder: &mut Recorder<'a>,
    entry: &PlannedEntry,
    sweep: &'a Sweep,
    job: usize,
    mut stopped: JobState,
) -> Result<JobState> {
    let cut = recorder.journal.moments()[stopped.moment].step as usize;
    let checkpoint = recorder.act(&mut stopped, entry, Action::Save(&sweep.save), None)?.checkpoint;
    let mut resumed = recorder.journal.build(
        job,
        format!("{}:resumed", recorder.journal.executor.plan.jobs[job].name).into(),
        entry.number,
    )?;
    let from =
        checkpoint.as_ref().map(|checkpoint| (LoadSource::Saved(checkpoint), stopped.moment));
    let loaded = recorder.act(&mut resumed, entry, Action::Load(&sweep.load, None), from);
    loaded.map_err(|error| {
        error.reworded(|message| format!("resuming after step {cut}, {message}"))
    })?;
    for _ in cut..sweep.steps {
        recorder.act(&mut resumed, entry, TRAIN, None)?;
    }
    Ok(resumed)
}

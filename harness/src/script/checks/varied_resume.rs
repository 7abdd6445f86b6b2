//! Does a checkpoint go on under the second values of the varied placeholders, such as more ranks?
//!
//! The usual resume, with the first values, has been checked by then. So this looks only for what
//! the change adds.

use super::comparison::{Comparison, Leader, Resume};
use super::findings::joined;
use super::runs::Runs;
use crate::Result;
use crate::compare::Verdict;
use crate::diagnose::between_runs;
use crate::diagnose::observations::How;
use crate::finding::{Cause, Finding};
use crate::script::alignment::Alignment;
use crate::script::observe::varied::Seen;
use crate::script::recording::Recording;
use crate::script::recording::saves::Save;

/// A cause of the usual resume, and those that it leads to when the values change too.
const EFFECTS: [(Cause, &[Cause]); 4] = [
    (Cause::DATA_POSITION_NOT_RESTORED, &[Cause::SAMPLES_DIFFER, Cause::RNG_DIFFERS]),
    (Cause::RNG_NOT_RESTORED, &[Cause::SAMPLES_DIFFER, Cause::DATA_POSITION_NOT_RESTORED]),
    (Cause::OPTIMIZER_NOT_RESTORED, &[Cause::SCHEDULE_DIFFERS, Cause::SCHEDULER_NOT_RESTORED]),
    (Cause::SCHEDULER_NOT_RESTORED, &[Cause::SCHEDULE_DIFFERS]),
];

/// Adds to `usual`, the finding for a straight and a resumed run. The folder that the interrupted
/// run left must have been kept. `saved_at` is as for [`Alignment::after_resume`].
pub fn add_to(
    mut usual: Finding,
    runs: &mut Runs,
    save: &Save,
    [straight, resumed]: [&Recording; 2],
    saved_at: [usize; 2],
) -> Result<Finding> {
    let [saver, resumer] = [0, 1].map(|setting| runs.options.label(setting));
    if usual.verdict == Verdict::Inconclusive || usual.has_cause(Cause::NONDETERMINISTIC) {
        usual.notes.push(format!("So no run was resumed with {resumer}."));
        return Ok(Finding { is_incomplete: true, ..usual });
    }
    let alignment = Alignment::after_resume(straight, resumed, saved_at);
    let (first, stop) = (alignment.at_start().steps_done, runs.options.steps.map(u64::from));
    let leader = Leader::start(runs, Leader::plan("straight", first, runs.options.disk), stop)?;
    let resume = Some(Resume { save, warm_up: alignment.actual.steps_before(alignment.start) });
    let mut comparison = Comparison { runs, leader: &leader, setting: 1, resume };
    let run = comparison.follow(&[&leader], stop, Some(&format!("resumed-{}-varied", save.number)));
    let causes = usual.causes.iter().filter(|one| !one.cause.is_rounding());
    let run = run.map_err(|error| {
        error.after(causes.map(|one| (one.cause.id(), one.evidence.clone())).collect())
    })?;
    let mut seen = comparison.see(&run)?;
    leader.discard();
    blame_resume(comparison.runs, &mut seen)?;
    let sides =
        [format!("the run resumed with {resumer}"), format!("the straight run with {saver}")];

    // No checkpoint can keep the random numbers of another split.
    let by_design = |how: &How| matches!(how, How::Random(draw) if draw.is_by_design());
    let remarks = Vec::from_iter(seen.differences.extract_if(.., |(_, one)| by_design(&one.how)));
    let mut varied = comparison.finding(&run, seen, sides.clone())?;
    if !remarks.is_empty() {
        varied.causes.retain(|one| one.cause != Cause::ROUNDING);
        varied.remarks.extend(between_runs(&remarks, sides)?.causes);
    }
    Ok(combined(usual, varied))
}

/// Marks the differences that two fresh runs with those values do not have.
fn blame_resume(runs: &mut Runs, seen: &mut Seen) -> Result<()> {
    let may_be_setting = |how: &How| {
        matches!(how, How::Samples { .. } | How::Hyperparameters(_) | How::Steps(_) | How::Update)
            || matches!(how, How::Random(draw) if !draw.is_by_design())
    };
    let last = seen.differences.iter().rfind(|(_, one)| may_be_setting(&one.how));
    let mut fresh = Seen::default();
    if let Some((at, _)) = last {
        let stop =
            Some(at.steps_done + 2).into_iter().chain(runs.options.steps.map(u64::from)).min();
        let leader = Leader::start(runs, Leader::plan("fresh", 0, 0), stop)?;
        let run = Comparison { runs, leader: &leader, setting: 1, resume: None }.follow(
            &[&leader],
            stop,
            None,
        )?;
        leader.discard();
        if run.recording.incomplete.is_some() || leader.run.recording.incomplete.is_some() {
            return Ok(());
        }
        fresh = Seen::between([&run.recording, &leader.run.recording]);
    }
    // A larger batch from the same place in the data holds the smaller one.
    let is_nested =
        |how: &How| matches!(how, How::Samples { sizes, shared, .. } if sizes.contains(shared));
    for (_, one) in &mut seen.differences {
        let is_in_fresh = match &one.how {
            How::Start => false,
            own @ How::Samples { .. } if fresh.has(is_nested) => is_nested(own),
            How::Samples { .. } | How::Steps(_) => fresh.has(|how| {
                matches!(how, How::Samples { .. } | How::Steps(_))
                    || matches!(how, How::Random(_)) && !how.is_split_effect()
            }),
            own => fresh.has(|how| how.is_same_kind(own)),
        };
        one.is_from_resume = !is_in_fresh;
    }
    Ok(())
}

fn combined(usual: Finding, mut varied: Finding) -> Finding {
    if usual.verdict <= Verdict::Close {
        varied.verdict = varied.verdict.max(usual.verdict);
        varied.remarks.extend(usual.remarks);
        varied.notes.extend(usual.notes);
        if varied.causes.is_empty() {
            varied.causes = usual.causes;
        }
        return varied;
    }
    let is_effect = |cause: Cause| {
        let follows = |(source, effects): &(Cause, &[Cause])| {
            usual.has_cause(*source) && effects.contains(&cause)
        };
        [Cause::ROUNDING, Cause::UNEXPLAINED].contains(&cause)
            || usual.has_cause(cause)
            || EFFECTS.iter().any(follows)
    };
    varied.causes.retain(|one| !is_effect(one.cause));
    let is_named = |name: &_| varied.causes.iter().any(|one| one.tensors.contains(name));
    varied.tensors.retain(|tensor| is_named(&tensor.name));
    if varied.causes.is_empty() {
        varied.sources.clear();
    }
    let (is_incomplete, warnings) = (varied.is_incomplete, varied.warnings.clone());
    Finding { verdict: Verdict::Different, is_incomplete, warnings, ..joined(usual, varied) }
}

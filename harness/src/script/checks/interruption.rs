//! The runs around one save: interrupted after it, resumed from it, and repaired if they differ.

use super::findings::{inconclusive, joined, with_notes};
use super::repair::{Repairer, Resume};
use super::runs::Runs;
use super::{hash_seed, repeat, varied_resume};
use crate::compare::{Gap, Verdict};
use crate::finding::{Cause, Finding};
use crate::script::alignment::Alignment;
use crate::script::launch::{Plan, Run, VariablesPlan};
use crate::script::observe::{self, RankPair, Repeatable, Scope};
use crate::script::recording::Recording;
use crate::script::recording::saves::Save;
use crate::script::recording::variables::Moment;
use crate::{Error, Result};

/// What was found, and why the resumed run failed if it did.
pub struct Resumed {
    pub finding: Finding,
    pub failure: Option<Error>,
}

impl From<Finding> for Resumed {
    fn from(finding: Finding) -> Self {
        Self { finding, failure: None }
    }
}

struct Interruption<'a> {
    straight: &'a Run,
    interrupted: &'a Run,
    resumed: &'a Run,
    /// The interrupted run's save.
    save: &'a Save,
    /// The pass at which it was complete in the straight run, and in the interrupted one.
    saved_at: [usize; 2],
    /// How many passes after the first the state can be put back.
    backward: usize,
}

/// `save` is one of the straight run's.
pub fn after(runs: &mut Runs, save: &Save) -> Result<Resumed> {
    let straight = &*runs.straight.clone();
    let name = |run| format!("{run}-{}", save.number);
    let backward = straight.recording.passes_in_round(save.completed_at) - 1;
    // The next save would replace the checkpoint.
    let next = straight.saves.get(save.number).map_or(usize::MAX, |next| next.completed_at);
    let plan = plan_around(&straight.recording, save.completed_at, backward, next - 1);
    let mut interrupted =
        runs.launcher.interrupted(&name("interrupted"), &plan, save)?.succeeded()?;
    interrupted.recording.rename_like(&straight.recording);
    if let Some(reason) = &interrupted.recording.incomplete {
        return Ok(inconclusive(format!("In the interrupted run, {reason}.")).into());
    }
    let is_repeatable = repeat::agree(&straight.recording, &interrupted.recording);
    let Some(saved) = interrupted.saves.last() else {
        let reason = format!("The interrupted run did not make save {}.", save.number);
        let unrepeatable = repeat::difference(runs, &interrupted.recording)?;
        return Ok(unrepeatable.unwrap_or_else(|| inconclusive(reason)).into());
    };
    runs.launcher.keep_for_repairs()?;

    let stop_at_pass = if !is_repeatable {
        Some(backward + 1)
    } else {
        straight.halted.then(|| straight.recording.passes() - 1 - save.completed_at)
    };
    let plan = Plan {
        full_state_at: vec![0],
        full_state_after_load: true,
        hash_seed: hash_seed::for_other_order(runs, &interrupted.recording, saved)?,
        stop_at_pass,
        final_parameters: true,
        variables: Some(VariablesPlan { pass: 0, backward, saves: false }),
        ..Plan::default()
    };
    let mut resumed = runs.launcher.resumed(&name("resumed"), &plan, saved)?;
    resumed.recording.rename_like(&straight.recording);
    let interruption = Interruption {
        straight,
        interrupted: &interrupted,
        resumed: &resumed,
        save: saved,
        saved_at: [save.completed_at, saved.completed_at],
        backward,
    };
    let unrepeatable = repeat::difference(runs, &interrupted.recording)?;
    let mut finding = match (unrepeatable, &resumed.recording.incomplete) {
        (Some(finding), Some(_)) => finding,
        (Some(finding), None) => interruption.compare_with_saver(runs, finding)?,
        (None, Some(reason)) => inconclusive(format!("In the resumed run, {reason}.")),
        (None, None) => {
            let finding = interruption.compare_with_straight(runs)?;
            interruption.with_late_nondeterminism(runs, finding)?
        }
    };
    runs.was_repeated |=
        is_repeatable && finding.verdict == Verdict::Equal && resumed.failure.is_none();
    hash_seed::explain(&mut finding, &interrupted.recording, &resumed.recording);
    name_tensors(&mut finding);
    let finding = if runs.options.vary.is_empty() || resumed.failure.is_some() {
        finding
    } else {
        let both = [&straight.recording, &resumed.recording];
        varied_resume::add_to(finding, runs, saved, both, interruption.saved_at)?
    };
    runs.launcher.discard(&name("resumed"));
    runs.launcher.discard("repaired");
    Ok(Resumed { finding, failure: resumed.failure })
}

/// Where no variable or line is to blame, the first tensors that were not restored are the sources.
fn name_tensors(finding: &mut Finding) {
    if finding.sources.is_empty() && !finding.has_cause(Cause::UNEXPLAINED) {
        let measured = finding.tensors.iter().filter(|one| matches!(one.gap, Gap::Values { .. }));
        let state = measured.filter(|one| !one.component().is_result());
        finding.sources = state.take(4).map(|one| one.name.to_string()).collect();
    }
}

impl Interruption<'_> {
    fn against_straight(&self) -> Alignment<'_> {
        Alignment::after_resume(&self.straight.recording, &self.resumed.recording, self.saved_at)
    }

    /// It makes one more fresh run if the interrupted one did not store the state that is needed.
    fn compare_with_straight(&self, runs: &mut Runs) -> Result<Finding> {
        let Self { straight, resumed, saved_at, .. } = *self;
        let alignment = self.against_straight();
        let (extra, longer);
        let mut full = &self.interrupted.recording;
        if !full.has_full_state(alignment.from) || observe::needs_gradients(alignment, full) {
            extra = self.store_around(runs, alignment.from)?;
            full = &extra;
        }
        if !full.has_full_state(alignment.from) || !alignment.actual.has_full_state(alignment.start)
        {
            return Ok(inconclusive(
                "The state entering the first resumed step could not be stored.",
            ));
        }
        let repeatable = Repeatable::between(straight, self.interrupted);
        let diagnose = |scope| {
            let both = [resumed, straight];
            let mut evidence = observe::of_resume(alignment, full, scope, both, saved_at[0])?;
            repeatable.add_differences(&mut evidence, alignment, both, saved_at[0]);
            evidence.diagnose()
        };
        let (scope, wider) = Scope::to_explain(alignment);
        let finding = diagnose(scope)?;
        let finding = match wider {
            Some(scope) if finding.has_cause(Cause::UNEXPLAINED) => diagnose(scope)?,
            _ => finding,
        };
        let finding = Finding { charts: Some(observe::charts(alignment)), ..finding };

        let is_different = finding.verdict == Verdict::Different || resumed.failure.is_some();
        let ranks = RankPair::all(full, alignment.actual);
        let has_doubt = is_different || ranks.iter().any(|rank| !rank.model_suspects().is_empty());
        if !has_doubt || !observe::can_be_repaired(alignment) {
            return Ok(finding);
        }
        // The interrupted run had to stop before its next save.
        if full.ranks[0].variables_at(Moment::NextForward).is_none() {
            longer = self.store_around(runs, alignment.from)?;
            full = &longer;
        }
        let resume = self.resume(alignment, full, Some((straight, &repeatable)));
        Repairer::new(resume, runs).search(is_different)?.correct(finding)
    }

    /// Fresh runs may begin to differ only after the interrupted one has stopped.
    fn with_late_nondeterminism(&self, runs: &mut Runs, mut finding: Finding) -> Result<Finding> {
        let effects =
            [Cause::UNEXPLAINED, Cause::RNG_NOT_RESTORED, Cause::DATA_POSITION_NOT_RESTORED];
        if !effects.iter().any(|&cause| finding.has_cause(cause)) {
            return Ok(finding);
        }
        let pass = self.against_straight().divergence().map(|(pair, _)| pair.expected.index);
        let is_late = |pass: &usize| pass + 1 >= self.interrupted.recording.passes();
        let Some(pass) = pass.filter(is_late) else { return Ok(finding) };
        let Some(unrepeatable) = repeat::difference_by(runs, pass)? else { return Ok(finding) };
        finding.causes.retain(|one| !effects.contains(&one.cause));
        Ok(if finding.causes.is_empty() { unrepeatable } else { joined(unrepeatable, finding) })
    }

    /// Where fresh runs differ, the run that saved is the control. It can be compared with the
    /// resumed run in the state that enters the first step, and in that step's forward.
    fn compare_with_saver(&self, runs: &mut Runs, unrepeatable: Finding) -> Result<Finding> {
        let (saver, resumed) = (&self.interrupted.recording, &self.resumed.recording);
        let alignment = Alignment::after_resume(saver, resumed, self.saved_at);
        if !saver.has_full_state(alignment.from) || !resumed.has_full_state(alignment.start) {
            return Ok(unrepeatable);
        }
        let mut finding = observe::of_first_forward(alignment, saver)?.diagnose()?;
        if observe::can_be_repaired(alignment) {
            let is_different = finding.verdict == Verdict::Different;
            let resume = self.resume(alignment, saver, None);
            finding = Repairer::new(resume, runs).search(is_different)?.correct(finding)?;
        }
        // A forward that differs for no known reason may be the nondeterminism itself.
        finding.causes.retain(|one| one.cause != Cause::UNEXPLAINED);
        if finding.causes.is_empty() {
            let note = "The resumed run did restore the modules, optimizers, schedulers and \
                scalers of the run that saved. Later steps could not be compared.";
            return Ok(with_notes(unrepeatable, [note.into()]));
        }
        Ok(joined(unrepeatable, finding))
    }

    fn resume<'a>(
        &'a self,
        alignment: Alignment<'a>,
        saver: &'a Recording,
        straight: Option<(&'a Run, &'a Repeatable)>,
    ) -> Resume<'a> {
        Resume { alignment, saver, save: self.save, straight, backward: self.backward }
    }

    fn store_around(&self, runs: &mut Runs, pass: usize) -> Result<Recording> {
        runs.progress.expect(1);
        let plan = plan_around(&self.straight.recording, pass, self.backward, usize::MAX);
        let mut recording = runs.launcher.unnamed(&plan)?.succeeded()?.recording;
        recording.rename_like(&self.straight.recording);
        Ok(recording)
    }
}

/// Stores the state entering a pass, and stops two steps after the one at `backward`, or at `limit`.
fn plan_around(recording: &Recording, pass: usize, backward: usize, limit: usize) -> Plan {
    let backward = pass + backward;
    let later =
        |&later: &usize| recording.steps_before(later) >= recording.steps_before(backward) + 2;
    let stop = (pass..recording.passes()).find(later).unwrap_or(recording.passes() - 1);
    Plan {
        full_state_at: vec![pass],
        stop_at_pass: Some(stop.min(limit)),
        variables: Some(VariablesPlan { pass, backward, saves: true }),
        ..Plan::default()
    }
}

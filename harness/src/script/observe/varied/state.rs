//! What a step does besides its gradients: the state that it leaves, and the evaluation after it.

use super::gaps::{self, Found};
use super::step::{Joined, StepPair, totals_match};
use crate::compare::{Difference, Gap, tolerance};
use crate::diagnose::observations::{How, RunDifference};
use crate::script::recording::lockstep::{Half, Role};

/// The state that enters the first step.
pub fn start(step: &Joined) -> Option<RunDifference> {
    let roles = [Role::Trained, Role::Frozen, Role::Buffer, Role::Average];
    let mut tensors = unpaired(step);
    tensors.extend(gaps::differences(&gaps::in_state(step, &roles, tolerance::SCALAR_RTOL)));
    (!tensors.is_empty()).then(|| RunDifference::new(How::Start, tensors))
}

/// The parameters that only one run trains.
pub fn unpaired(step: &Joined) -> Vec<Difference> {
    let entry = &step.first().entry;
    let unpaired = entry.unpaired.iter().filter(|_| !entry.has_parts).map(|one| {
        let gap = if one.is_own { Gap::OnlyInSubject } else { Gap::OnlyInReference };
        Difference::new(format!("model.{}", one.name), 0..step.ranks.len(), gap)
    });
    unpaired.collect()
}

/// A difference in these tensors, if there are any.
pub fn changed(how: How, found: &Found) -> Option<RunDifference> {
    let difference = RunDifference::new(how, gaps::differences(found));
    (!found.is_empty()).then(|| difference.blaming(gaps::layers(found)))
}

/// The first evaluation that gets the same batch in both runs, and gives different outputs.
pub fn evaluation(pair: &StepPair) -> Option<RunDifference> {
    let [own, right] = pair.both(|step| &step.first().evaluations);
    // One run may evaluate another model first.
    if own.len() != right.len() {
        return None;
    }
    let (call, _) = own.iter().zip(right).find(|(own, right)| {
        let half = own.half.max(right.half).map(Half::dtype);
        own.inputs.is_some()
            && (own.inputs, own.checksum) == (right.inputs, right.checksum)
            && totals_match([own.outputs, right.outputs], half) == Some(false)
    })?;
    Some(RunDifference::new(How::Evaluation, pair.differs_in("output")).blaming([&call.site]))
}

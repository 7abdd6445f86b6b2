//! What repairs have proved about a resume, and how that corrects its first diagnosis.

use super::causes::state_not_restored::proof;
use super::observations::{At, Evidence, Fact, LostVariable, Relation};
use crate::Result;
use crate::compare::Verdict;
use crate::finding::{Cause, Explanation, Finding};
use crate::support::text::listed;

/// A variable that had to be put back.
pub struct Proof {
    pub variable: LostVariable,
    /// The run in which everything else was put back. `None` if the variable changes only what the
    /// freshly loaded model gives in evaluation mode.
    pub without_it: Option<Finding>,
}

pub struct Repairs {
    /// Where the resumed run begins.
    pub at: At,
    pub proofs: Vec<Proof>,
    /// The generators that had to be put back too, if a repair made the whole run agree.
    pub generators: Option<Vec<String>>,
    /// The run in which all that can be put back was, if it still differed.
    pub remaining: Option<Finding>,
}

impl Repairs {
    pub fn new(at: At) -> Self {
        Self { at, proofs: Vec::new(), generators: None, remaining: None }
    }

    pub(crate) fn correct(self, mut finding: Finding) -> Result<Finding> {
        self.withdraw_causes(&mut finding);
        let mut lost = Vec::new();
        for one in &self.proofs {
            let Some(own) = one.specific_cause() else {
                let in_evaluation = one.without_it.is_none();
                let symptom = one.without_it.iter().flat_map(|run| &run.causes);
                let symptom = symptom.filter(|one| one.cause == Cause::UNEXPLAINED);
                let symptom = symptom.map(|one| one.evidence.clone()).next();
                let variable = one.variable.clone();
                lost.push(self.at.observe(Fact::Lost { variable, in_evaluation, symptom }));
                continue;
            };
            own.clone().add_to(&mut finding.causes);
            for known in finding.causes.iter_mut().filter(|known| known.cause == own.cause) {
                known.evidence += &format!(" {}", proof(&[&one.variable]));
            }
        }
        if !lost.is_empty() {
            let mut evidence = Evidence::new(Relation::Resumed, 1);
            evidence.observations = lost;
            add_causes(&mut finding, evidence.diagnose()?);
        }
        finding.sources.extend(self.proofs.iter().map(|one| one.variable.name.clone()));
        self.add_generators(&mut finding);
        if let Some(remaining) = self.remaining {
            add_remaining(&mut finding, remaining);
        }
        Ok(finding)
    }

    /// Those whose evidence the lost variables account for.
    fn withdraw_causes(&self, finding: &mut Finding) {
        let is_proved = self.proofs.iter().any(|one| one.without_it.is_some());
        let generators_matter = self.generators.as_ref().map(|names| !names.is_empty());
        let is_data = |one: &Proof| {
            one.specific_cause().is_some_and(|own| own.cause == Cause::DATA_POSITION_NOT_RESTORED)
        };
        let is_withdrawn = |cause| {
            if cause == Cause::UNEXPLAINED {
                is_proved || generators_matter == Some(true)
            } else if cause == Cause::RNG_NOT_RESTORED {
                is_proved && generators_matter == Some(false)
            } else {
                cause == Cause::DATA_POSITION_NOT_RESTORED
                    && is_proved
                    && generators_matter.is_some()
                    && !self.proofs.iter().any(is_data)
            }
        };
        for one in finding.causes.extract_if(.., |one| is_withdrawn(one.cause)) {
            let is_its_own =
                |source| one.tensors.iter().any(|name| **name == format!("rng.{source}"));
            finding.sources.retain(|source| !is_its_own(source.clone()));
        }
    }

    fn add_generators(&self, finding: &mut Finding) {
        let is_named = |one: &Explanation| {
            one.cause == Cause::RNG_NOT_RESTORED
                || one.tensors.iter().any(|name| name.starts_with("rng."))
        };
        let Some(names) = self.generators.as_ref().filter(|names| !names.is_empty()) else {
            return;
        };
        if !finding.causes.iter().any(is_named) {
            let evidence = format!(
                "The state of {} differs at the resume. The resumed run matches the straight run \
                 only when that is put back.",
                listed(names, 4)
            );
            finding.add_cause(Cause::RNG_NOT_RESTORED, evidence);
            finding.remarks.retain(|one| one.cause != Cause::RNG_NOT_RESTORED);
            finding.sources.extend(names.iter().cloned());
        }
    }
}

impl Proof {
    /// A cause with evidence of its own, where the variable is a part of a hand-written schedule,
    /// optimizer, average, initialisation or sampler.
    fn specific_cause(&self) -> Option<&Explanation> {
        const CAUSES: [Cause; 4] = [
            Cause::SCHEDULER_NOT_RESTORED,
            Cause::OPTIMIZER_NOT_RESTORED,
            Cause::EMA_NOT_RESTORED,
            Cause::WEIGHTS_NOT_RESTORED,
        ];
        self.without_it.as_ref()?.causes.iter().find(|one| {
            let is_position = one.cause == Cause::DATA_POSITION_NOT_RESTORED
                && self.variable.is_integer
                && one.tensors.iter().any(|name| &**name == "data.batch");
            is_position || CAUSES.contains(&one.cause)
        })
    }
}

fn add_causes(finding: &mut Finding, other: Finding) {
    finding.verdict = finding.verdict.max(other.verdict);
    finding.first = finding.first.take().or(other.first);
    finding.sources.extend(other.sources);
    let is_new = |name: &_| finding.tensors.iter().all(|known| known.name != *name);
    let tensors: Vec<_> = other.tensors.into_iter().filter(|one| is_new(&one.name)).collect();
    finding.tensors.extend(tensors);
    other.causes.into_iter().for_each(|one| one.add_to(&mut finding.causes));
}

/// A repair may itself be incomplete, so a difference with no cause is only a remark.
fn add_remaining(finding: &mut Finding, mut remaining: Finding) {
    if remaining.verdict != Verdict::Different {
        return;
    }
    let unexplained = remaining.causes.extract_if(.., |one| one.cause == Cause::UNEXPLAINED).next();
    if let Some(one) = unexplained.filter(|_| !finding.has_cause(Cause::UNEXPLAINED)) {
        let evidence = format!(
            "There may be another fault. With all the state that can be put back, the resumed run \
             still differs. {}",
            one.evidence
        );
        finding.add_remark(Cause::UNEXPLAINED, evidence);
    }
    if !remaining.causes.is_empty() {
        add_causes(finding, remaining);
    }
}

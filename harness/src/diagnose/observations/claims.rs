//! How a rule finds the observations that it needs, and makes a claim of them.

use super::facts::{At, Fact, Observation, Stage};
use super::inputs::Inputs;
use super::varied::RunDifference;
use crate::compare::{Difference, Gap};
use crate::diagnose::case::{Case, Claim};
use crate::finding::wording;
use crate::state::{Component, Name};
use crate::support::text::{count, list, told_apart};

/// The place and a value for each of the observations whose fact fits a pattern.
macro_rules! observed {
    ($observations:expr, $pattern:pat => $value:expr) => {
        $observations.iter().filter_map(|observation| match &observation.fact {
            $pattern => Some((observation.at, $value)),
            _ => None,
        })
    };
}
pub(in crate::diagnose) use observed;

impl Claim {
    /// A claim with no tensor's values behind it. `name` is what differs, such as `data.batch`.
    pub fn observed(at: At, name: impl Into<Name>, evidence: String) -> Self {
        let gap = Gap::Described(format!("differs in step {}", at.steps_done + 1));
        Self { evidence, tensors: vec![Difference::new(name, [at.rank], gap)] }
    }

    /// A claim about tensors whose values are not known. `how` says what is wrong with each.
    pub fn of_tensors(at: At, names: &[Name], how: &str, evidence: String) -> Self {
        let difference =
            |name: &Name| Difference::new(name.clone(), [at.rank], Gap::Described(how.into()));
        Self { evidence, tensors: names.iter().map(difference).collect() }
    }

    /// Adds a sentence to the evidence, if there is one.
    pub fn and(mut self, sentence: Option<impl AsRef<str>>) -> Self {
        if let Some(sentence) = sentence {
            self.evidence += &format!(" {}", sentence.as_ref());
        }
        self
    }

    /// Several signs of one cause, as one claim.
    pub fn joined(claims: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        claims.into_iter().flatten().reduce(|mut all, next| {
            all.tensors.extend(next.tensors);
            all.and(Some(next.evidence))
        })
    }
}

impl Case<'_> {
    /// The claim of a difference between two varied runs, if `evidence` has words for it.
    pub(in crate::diagnose) fn varied(
        &self,
        evidence: impl Fn(At, &RunDifference) -> Option<String>,
    ) -> Option<Claim> {
        observed!(self.observations, Fact::Varied(found) => found).find_map(|(at, found)| {
            Some(Claim { evidence: evidence(at, found)?, tensors: found.tensors.clone() })
        })
    }
}

impl Observation {
    /// What differs, with no cause; `None` for a fact that may be harmless. A comparison fails
    /// wherever this is `Some`, since `unexplained` takes what no other rule does.
    pub(in crate::diagnose) fn difference(&self, case: &Case) -> Option<Claim> {
        let (at, [subject, reference]) = (self.at, case.labels);
        let (name, evidence) = match &self.fact {
            Fact::Diverged(stage) => {
                let (name, what) = stage.words();
                (name.into(), format!("At {at} {what}."))
            }
            Fact::Hyperparameters(found) => {
                let values = instead_of(&found.values);
                let evidence = format!("In {at}, `{}` used {values}.", found.optimizer);
                (format!("optimizer.{}", found.values[0].0), evidence)
            }
            Fact::Drift { component, object } => {
                let prefix = if component.is_model() { "model" } else { component.name() };
                let evidence =
                    format!("The training matches, but `{object}` differs at the start of {at}.");
                (format!("{prefix}.{object}"), evidence)
            }
            Fact::StepsMade([own, right]) => {
                let own = count(*own as usize, "step");
                (
                    "data.steps".into(),
                    format!("{subject} made {own}, and {reference} had {right} to go."),
                )
            }
            Fact::DifferentEvaluation { site, same_batch } => {
                let what =
                    if *same_batch { "gives different outputs" } else { "takes different inputs" };
                let evidence = format!(
                    "The training matches, but before {at} the evaluation at {site} {what}."
                );
                ("outputs".into(), evidence)
            }
            Fact::DifferentSaves(names) => {
                let [own, right] = names
                    .each_ref()
                    .map(|names| if names.is_empty() { "nothing".into() } else { list(names, 4) });
                (
                    "saves".into(),
                    format!("After the resume it saved {own}, and {reference} {right}."),
                )
            }
            Fact::FinalState { .. } => return final_state(case, |_| true),
            _ => return None,
        };
        Some(Claim::observed(at, name, evidence))
    }
}

impl Stage {
    /// The name of what differs, and a clause that says so.
    pub(in crate::diagnose) fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Parameters => {
                ("model", "the weights differ, after a change outside the optimizer's step")
            }
            Self::ManualUpdate => ("model", "the weights differ, but the gradients before matched"),
            Self::Forward => ("loss", "the weights match, but the loss differs"),
            Self::Stepping => ("optimizer", "only one of the runs stepped its optimizer"),
            Self::Gradients => ("grad", "the losses match, but the gradients differ"),
            Self::Update => {
                ("optimizer", "the gradients match, but the optimizer's update differs")
            }
        }
    }
}

/// "lr 0.1 instead of 0.2".
pub(in crate::diagnose) fn instead_of(values: &[(String, [String; 2])]) -> String {
    let clauses = values.iter().map(|(key, texts)| {
        let [own, right] = match texts.each_ref().map(|text| text.parse()) {
            [Ok(own), Ok(right)] => told_apart([own, right]),
            _ => texts.clone(),
        };
        format!("{key} {own} instead of {right}")
    });
    list(clauses, 3)
}

/// "`a`, `b`, `c` and 2 more".
pub(in crate::diagnose) fn quoted(names: &[impl std::fmt::Display]) -> String {
    list(names.iter().map(|name| format!("`{name}`")), 3)
}

/// The differences in the final state, of the components that are `wanted`.
pub(in crate::diagnose) fn final_state(
    case: &Case,
    wanted: impl Fn(Component) -> bool,
) -> Option<Claim> {
    let all = observed!(case.observations, Fact::FinalState { tensors, .. } => tensors);
    let tensors = all.flat_map(|(_, tensors)| tensors).filter(|tensor| wanted(tensor.component()));
    let tensors: Vec<_> = tensors.cloned().collect();
    let how = wording::clause(wording::worst(&tensors)?, case.labels);
    let names = wording::tensors(&tensors);
    Some(Claim {
        evidence: format!("It shows only in the final checkpoints, in {names}; {how}."),
        tensors,
    })
}

/// The inputs that differ in a step whose loss differs, rank after rank.
pub(in crate::diagnose) fn inputs_of_different_loss(
    observations: &[Observation],
) -> impl Iterator<Item = (At, &Inputs)> {
    let step = observed!(observations, Fact::Diverged(Stage::Forward) => ()).next();
    observed!(observations, Fact::Inputs(inputs) => inputs)
        .filter(move |(at, _)| step.is_some_and(|(step, ())| step.steps_done == at.steps_done))
}

/// A sentence on the counters that were reset. It is a hint, and never the evidence for a cause.
pub(in crate::diagnose) fn reset_counters(observations: &[Observation]) -> Option<String> {
    let resets = observed!(observations,
        Fact::CounterReset { name, from, to } => format!("`{name}` from {from} to {to}"));
    let clauses: Vec<_> = resets.map(|(_, clause)| clause).collect();
    (!clauses.is_empty()).then(|| format!("Counters go back at the resume: {}.", list(clauses, 4)))
}

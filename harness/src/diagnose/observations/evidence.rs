//! All that is known of two runs, and the finding that the rules make of it.

use std::collections::HashSet;

use super::claims::{observed, reset_counters};
use super::facts::{Fact, Observation};
use super::sources;
use crate::Result;
use crate::compare::{Criteria, Difference, Pairing, Verdict};
use crate::diagnose::case::{Case, Load, Occasion};
use crate::diagnose::{Label, effects, finding_of};
use crate::finding::{Cause, Finding, wording};
use crate::state::history::Event;
use crate::state::{Component, Name, State, Tensors};
use crate::support::text::told_apart;

/// How the subject should relate to the reference.
#[derive(Clone, Copy, Debug)]
pub enum Relation {
    /// It was resumed from a checkpoint of the reference.
    Resumed,
    /// It is what a save wrote of the reference.
    Saved,
    /// It is the same command, run again from the start.
    Repeated,
    /// It is this rank of a run, and the reference is rank 0.
    Rank(usize),
    /// There is no reference: one run is examined.
    Alone,
}

pub struct Evidence {
    pub relation: Relation,
    /// The subject's and the reference's tensors at the start of the comparison, if they are known.
    pub states: [State; 2],
    /// The steps done by then.
    pub steps_done: u64,
    /// Tensors that a broadcast from rank 0 replaces before any use. Only rank 0's can be wrong.
    pub overwritten: HashSet<Name>,
    /// What was seen up to the first divergence.
    pub observations: Vec<Observation>,
    /// What was seen after that, in groups, earliest first. A group gets a cause only if nothing
    /// before it can have caused it. Otherwise it is an effect.
    pub later: Vec<Vec<Observation>>,
    pub notes: Vec<String>,
}

impl Evidence {
    /// With no tensors and no observations yet.
    pub fn new(relation: Relation, ranks: usize) -> Self {
        let empty = State { replicas: vec![Tensors::new(); ranks] };
        Self {
            relation,
            states: [empty.clone(), empty],
            steps_done: 0,
            overwritten: HashSet::new(),
            observations: Vec::new(),
            later: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub(crate) fn diagnose(&self) -> Result<Finding> {
        let sides = match self.relation {
            Relation::Resumed => ["the resumed run".into(), "the straight run".into()],
            Relation::Saved => ["the checkpoint".into(), "the live state".into()],
            Relation::Repeated => ["the second run".into(), "the first run".into()],
            Relation::Alone => ["the run".into(), "a sound run".into()],
            Relation::Rank(rank) => [format!("rank {rank}"), "rank 0".into()],
        };
        let labels = sides.each_ref().map(|side| Label::Phrase(side));
        let compared = self.compare(labels)?;
        let mut seen = self.observations.clone();
        let mut finding = self.solve(compared.clone(), labels, &seen, 0)?;
        let mut effects: Vec<_> = seen.iter().filter_map(|one| effect(one, labels)).collect();
        for group in &self.later {
            let (before, new) = (finding.verdict, seen.len());
            match before {
                Verdict::Equal => seen.extend(group.iter().cloned()),
                Verdict::Close => seen.extend(group.iter().filter_map(beyond_rounding)),
                _ => {}
            }
            if seen.len() > new {
                finding = self.solve(compared.clone(), labels, &seen, new)?;
            }
            if before != Verdict::Equal && before == finding.verdict {
                effects.extend(group.iter().filter_map(|one| effect(one, labels)));
            }
        }
        let is_said = |text: &String| finding.causes.iter().any(|one| one.evidence.contains(text));
        let counters = reset_counters(&seen).filter(|text| !is_said(text));
        let notes = self.notes.iter().cloned().chain(counters).collect();
        Ok(Finding { effects: [finding.effects, effects].concat(), notes, ..finding })
    }

    /// The tensors that differ, with no causes yet.
    fn compare(&self, labels: [Label; 2]) -> Result<Finding> {
        let mut states = self.states.clone();
        for tensors in states.iter_mut().flat_map(|state| &mut state.replicas[1..]) {
            tensors.retain(|name, _| !self.overwritten.contains(name));
        }
        let pairing = Pairing::between(&states[0], &states[1]);
        let comparison = pairing.compare_names(|_| true, &Criteria::default(), &())?;
        let effects =
            effects::normalized_shift(&pairing, &comparison.differences)?.into_iter().collect();
        Ok(Finding { effects, ..finding_of(&pairing, labels, comparison) })
    }

    /// Puts the differences and `seen` before the rules. Those from `new` on were just added.
    fn solve(
        &self,
        mut finding: Finding,
        labels: [Label; 2],
        seen: &[Observation],
        new: usize,
    ) -> Result<Finding> {
        let not_loaded = observed!(seen, Fact::RanksNotLoaded(ranks) => ranks).next();
        let passed_over = not_loaded.map(|(_, ranks)| ranks.clone()).unwrap_or_default();
        let load = Load { passed_over, ..Load::default() };
        let occasion = match self.relation {
            Relation::Resumed => Occasion::Load(&load),
            Relation::Saved => Occasion::Save,
            Relation::Repeated => Occasion::Repeat,
            Relation::Rank(_) | Relation::Alone => Occasion::Replicas,
        };
        // The rules see the overwritten tensors too: only all ranks' can show that one is their mean.
        let pairing = Pairing::between(&self.states[0], &self.states[1]);
        let (criteria, differences) = (Criteria::default(), finding.tensors.clone());
        let mut case = Case::new(&pairing, labels, &criteria, occasion, &differences);
        case.observations = seen;
        let mut claims = case.solve()?;
        let first_seen = seen[new..].iter().filter(|one| one.difference(&case).is_some());
        let first_seen = first_seen.min_by_key(|one| one.at.steps_done).or(seen.first());

        let mut listed: HashSet<_> = differences.iter().map(|tensor| tensor.name.clone()).collect();
        for (_, claim) in &mut claims {
            claim.evidence = as_sentences(&claim.evidence, labels);
            let unlisted = claim.tensors.iter().filter(|tensor| listed.insert(tensor.name.clone()));
            finding.tensors.extend(unlisted.cloned());
        }
        finding.add_claims(&claims, case.remarks);
        finding.sources.extend(finding.causes.iter().flat_map(|one| sources::of(one, seen)));
        finding.compared += observed!(seen, Fact::FinalState { compared, .. } => compared)
            .map(|(_, compared)| compared)
            .sum::<usize>();
        // A load copies bits and a run repeats them, so no other difference is too small to count.
        finding.verdict = match claims.as_slice() {
            [] => Verdict::Equal,
            [(cause, _)] if *cause == Cause::REDUCTION_ORDER => Verdict::Close,
            _ => Verdict::Different,
        };
        if let Some(first) = &mut finding.first {
            (first.step, first.event) = match first_seen.filter(|_| differences.is_empty()) {
                one if matches!(self.relation, Relation::Saved) => (
                    Some(one.map_or(self.steps_done, |one| one.at.steps_done + 1)),
                    Some(Event::Save),
                ),
                None => (Some(self.steps_done), Some(Event::Load { skipped: Vec::new() })),
                Some(one) if finding.verdict == Verdict::Close => {
                    (Some(one.at.steps_done + 1), Some(Event::Train))
                }
                Some(Observation { at, fact: Fact::FinalState { .. } }) => {
                    (Some(at.steps_done), Some(Event::Save))
                }
                Some(one) => (Some(one.at.steps_done), None),
            };
        }
        Ok(finding)
    }
}

/// The part of an observation that rounding in the weights cannot cause. Rounding changes no count.
fn beyond_rounding(observation: &Observation) -> Option<Observation> {
    let Fact::FinalState { compared, tensors } = &observation.fact else {
        // A save's name may hold a loss.
        return (!matches!(observation.fact, Fact::DifferentSaves(_))).then(|| observation.clone());
    };
    let counts = tensors.iter().filter(|tensor| tensor.component() == Component::Data);
    let fact = Fact::FinalState { compared: *compared, tensors: counts.clone().cloned().collect() };
    (counts.count() > 0).then(|| observation.at.observe(fact))
}

/// An observation as the effect of an earlier difference.
fn effect(Observation { at, fact }: &Observation, labels: [Label; 2]) -> Option<String> {
    Some(match fact {
        Fact::Losses(losses) => {
            let [own, right] = told_apart(*losses);
            format!("The loss first differs in {at}: {own} instead of {right}.")
        }
        Fact::StepsMade([own, right]) => {
            format!("The number of steps made from there is {own} instead of {right}.")
        }
        Fact::FinalState { tensors, .. } => {
            let is_weight = |tensor: &&Difference| tensor.component() == Component::Parameters;
            match wording::worst(tensors.iter().filter(is_weight)).or(wording::worst(tensors)) {
                Some(worst) => format!(
                    "The final checkpoints differ in {}; {}.",
                    wording::tensors(tensors),
                    wording::clause(worst, labels)
                ),
                None => "The final checkpoints do not show it.".into(),
            }
        }
        _ => return None,
    })
}

/// A rule may begin with a label, which has no capital letter.
fn as_sentences(evidence: &str, labels: [Label; 2]) -> String {
    if labels.iter().any(|label| evidence.starts_with(label.text())) {
        evidence[..1].to_uppercase() + &evidence[1..]
    } else {
        evidence.to_owned()
    }
}

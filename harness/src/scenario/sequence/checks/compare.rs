//! A job against another, a checkpoint, or its own replica 0.

use indexmap::IndexSet;

use super::outputs::JobOutputs;
use super::{expectation, warnings};
use crate::compare::Criteria;
use crate::diagnose::{self, Label, LabeledState};
use crate::finding::{Check, CheckKind, Finding};
use crate::scenario::format::CompareKeys;
use crate::scenario::sequence::journal::{JobState, Journal};
use crate::state::history::{MomentId, Past};
use crate::state::{Name, State, names};
use crate::support::pattern::Pattern;
use crate::{Error, Result};

/// What a job is compared with.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    Replicas,
    Job(&'a JobState),
    Saved(&'a str, &'a State, MomentId),
    File(&'a str, &'a State),
}

pub fn compare(
    journal: &Journal,
    current: &JobState,
    other: Target,
    keys: &CompareKeys,
    charts_left: &mut usize,
) -> Result<Check> {
    let sides = Sides::new(journal, current, other, keys)?;
    let title = match &sides.reference {
        Some(reference) => format!("{} with {}", sides.subject.label, reference.label),
        None => format!("the replicas of {}", sides.subject.label),
    };
    let warnings = sides.warnings(journal, current, other);
    let finding = Finding { warnings, ..sides.diagnose(journal, charts_left)? };
    Ok(expectation::check(
        CheckKind::Compare,
        title,
        finding,
        keys,
        journal.executor.engine.is_exact(),
    ))
}

/// The two sides of a comparison, made comparable.
pub struct Sides {
    subject: OwnedSide,
    /// None where the subject's replicas are compared with each other.
    reference: Option<OwnedSide>,
    criteria: Criteria,
    notes: Vec<String>,
}

struct OwnedSide {
    label: String,
    state: State,
    moment: Option<MomentId>,
}

impl OwnedSide {
    fn side(&self) -> LabeledState<'_> {
        LabeledState { label: Label::Name(&self.label), state: &self.state, moment: self.moment }
    }
}

impl Sides {
    pub fn new(
        journal: &Journal,
        current: &JobState,
        other: Target,
        keys: &CompareKeys,
    ) -> Result<Self> {
        let criteria = expectation::criteria(
            keys,
            &journal.executor.plan.jobs[current.job],
            journal.executor.engine.is_exact(),
        );
        let side_of = |current: &JobState, state| OwnedSide {
            label: journal.moments()[current.moment].job.to_string(),
            state,
            moment: Some(current.moment),
        };
        let stored = |label: &str, state: &State, moment| {
            Some(OwnedSide { label: label.into(), state: state.clone(), moment })
        };
        let own = outputs_of(journal, current);
        let (state, reference) = match other {
            Target::Replicas => (own.all.clone(), None),
            Target::Saved(name, state, moment) => (own.saved, stored(name, state, Some(moment))),
            Target::File(name, state) => (own.saved, stored(name, state, None)),
            Target::Job(other) => {
                let theirs = outputs_of(journal, other);
                let as_they_are = own.has_same_split(&theirs)
                    || !criteria.selects(&names::OUTPUT.into())
                        && !criteria.selects(&names::LOSS.into());
                let (own, theirs) = if as_they_are {
                    (own.saved, theirs.saved)
                } else {
                    (own.joined()?, theirs.joined()?)
                };
                (own, Some(side_of(other, theirs)))
            }
        };
        let mut sides =
            Self { subject: side_of(current, state), reference, criteria, notes: Vec::new() };
        match other {
            Target::Saved(name, state, _) => sides.skip_missing_components(name, state, |part| {
                Name::from(part).component().is_result()
            }),
            Target::File(name, state) => sides.skip_missing_components(name, state, |_| true),
            Target::Replicas | Target::Job(_) => {}
        }
        sides.require_a_tensor()?;
        Ok(sides)
    }

    /// A checkpoint holds no results, and a user's file may hold no more than a model.
    fn skip_missing_components(
        &mut self,
        label: &str,
        stored: &State,
        may_be_missing: impl Fn(&str) -> bool,
    ) {
        fn part(name: &str) -> &str {
            if name.ends_with(".num_batches_tracked") {
                "*.num_batches_tracked"
            } else {
                name.split('.').next().unwrap_or(name)
            }
        }
        let held: IndexSet<&str> = stored.replicas[0].keys().map(|name| part(name)).collect();
        let compared =
            self.subject.state.replicas[0].keys().filter(|name| self.criteria.selects(name));
        let missing: IndexSet<&str> = compared
            .map(|name| part(name))
            .filter(|part| !held.contains(part) && may_be_missing(part))
            .collect();
        if !missing.is_empty() {
            self.criteria.except.extend(
                missing
                    .iter()
                    .flat_map(|part| [Pattern(part.to_string()), Pattern(format!("{part}.*"))]),
            );
            self.notes.push(format!(
                "not compared, because `{label}` does not have them: {}",
                Vec::from_iter(missing).join(", ")
            ));
        }
    }

    fn require_a_tensor(&self) -> Result<()> {
        let replicas =
            || [&self.subject].into_iter().chain(&self.reference).map(|side| &side.state.replicas);
        if let Some(replica) = self
            .criteria
            .replica
            .filter(|&replica| replicas().all(|replicas| replica >= replicas.len()))
        {
            return Err(Error::input(format!(
                "neither side has a replica {replica}: under `data_parallel`, replica 0 alone is compared with others"
            )));
        }
        match replicas()
            .flatten()
            .flat_map(|tensors| tensors.keys())
            .any(|name| self.criteria.selects(name))
        {
            true => Ok(()),
            false => Err(Error::input(
                "this compares no tensor: the two sides do not hold, at this point, any that `only` and `except` leave",
            )),
        }
    }

    fn warnings(&self, journal: &Journal, current: &JobState, other: Target) -> Vec<String> {
        let sides = [&self.subject].into_iter().chain(&self.reference);
        let states = Vec::from_iter(sides.map(|side| &side.state));
        let mut found = warnings::of_patterns(&self.criteria, &states);
        let label = &self.subject.label;
        found.extend(warnings::of_job(&journal.moments()[current.moment]));
        match other {
            Target::Replicas if self.subject.state.replicas.len() == 1 => {
                found.push(format!("`{label}` has one replica, so no replicas can differ."));
            }
            Target::Job(other) if other.job == current.job => {
                found.push(format!("`{label}` is compared with itself, so nothing can differ."));
            }
            Target::Job(other) => found.extend(warnings::of_job(&journal.moments()[other.moment])),
            _ => {}
        }
        found
    }

    /// The verdict alone, which costs no replay.
    pub fn judge(&self) -> Result<Finding> {
        let reference = self.reference.as_ref().unwrap_or(&self.subject);
        diagnose::verdict_only(self.subject.side(), reference.side(), &self.criteria)
    }

    pub fn diagnose(self, past: &dyn Past, charts_left: &mut usize) -> Result<Finding> {
        let (subject, reference) =
            (self.subject.side(), self.reference.as_ref().map(OwnedSide::side));
        let mut finding = match reference {
            Some(reference) => {
                diagnose::between(subject, reference, &self.criteria, Some(past), &())?
            }
            None => diagnose::among_replicas(subject, &self.criteria, Some(past), &())?,
        };
        if *charts_left > 0 {
            *charts_left -= 1;
            finding.charts = Some(diagnose::charts(subject, reference, &self.criteria, past)?);
        }
        finding.notes.extend(self.notes);
        Ok(finding)
    }
}

fn outputs_of<'a>(journal: &Journal, current: &'a JobState) -> JobOutputs<'a> {
    let all = &current.replicas.state;
    JobOutputs {
        saved: journal.executor.plan.jobs[current.job].without_copies(all),
        all,
        spread: current.replicas.spread,
    }
}

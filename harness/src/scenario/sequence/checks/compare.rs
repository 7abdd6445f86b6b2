//! A job against another, a checkpoint, or its own replica 0.

use indexmap::IndexSet;

use super::expectation;
use super::outputs::Sharers;
use crate::compare::Criteria;
use crate::diagnose::{self, Side};
use crate::finding::{Check, CheckKind, Finding};
use crate::scenario::format::Terms;
use crate::scenario::sequence::journal::{Actor, Journal};
use crate::state::history::{MomentId, Past};
use crate::state::{Name, State, names};
use crate::support::pattern::Pattern;
use crate::{Error, Result};

/// What a job is compared with.
#[derive(Clone, Copy)]
pub enum Party<'a> {
    Replicas,
    Job(&'a Actor),
    Saved(&'a str, &'a State, MomentId),
    File(&'a str, &'a State),
}

pub fn compare(
    journal: &Journal,
    actor: &Actor,
    other: Party,
    terms: &Terms,
    charts_left: &mut usize,
) -> Result<Check> {
    let meeting = Meeting::new(journal, actor, other, terms)?;
    let title = match &meeting.reference {
        Some(reference) => format!("{} with {}", meeting.subject.label, reference.label),
        None => format!("the replicas of {}", meeting.subject.label),
    };
    Ok(expectation::held(
        CheckKind::Compare,
        title,
        meeting.diagnose(journal, charts_left)?,
        terms,
        journal.stage.engine.is_exact(),
    ))
}

/// The two sides of a comparison, made comparable.
pub struct Meeting {
    subject: Standing,
    /// None where the subject's replicas meet each other.
    reference: Option<Standing>,
    criteria: Criteria,
    notes: Vec<String>,
}

struct Standing {
    label: String,
    state: State,
    moment: Option<MomentId>,
}

impl Standing {
    fn side(&self) -> Side<'_> {
        Side { label: &self.label, state: &self.state, moment: self.moment }
    }
}

impl Meeting {
    pub fn new(journal: &Journal, actor: &Actor, other: Party, terms: &Terms) -> Result<Self> {
        let criteria = expectation::criteria(
            terms,
            &journal.stage.plan.jobs[actor.job],
            journal.stage.engine.is_exact(),
        );
        let standing = |actor: &Actor, state| Standing {
            label: journal.moments()[actor.moment].job.to_string(),
            state,
            moment: Some(actor.moment),
        };
        let stored = |label: &str, state: &State, moment| {
            Some(Standing { label: label.into(), state: state.clone(), moment })
        };
        let own = sharers(journal, actor);
        let (state, reference) = match other {
            Party::Replicas => (own.all.clone(), None),
            Party::Saved(name, state, moment) => (own.lasting, stored(name, state, Some(moment))),
            Party::File(name, state) => (own.lasting, stored(name, state, None)),
            Party::Job(other) => {
                let theirs = sharers(journal, other);
                let as_they_are = own.is_cut_as(&theirs)
                    || !criteria.selects(&names::OUTPUT.into())
                        && !criteria.selects(&names::LOSS.into());
                let (own, theirs) = if as_they_are {
                    (own.lasting, theirs.lasting)
                } else {
                    (own.joined()?, theirs.joined()?)
                };
                (own, Some(standing(other, theirs)))
            }
        };
        let mut meeting =
            Self { subject: standing(actor, state), reference, criteria, notes: Vec::new() };
        match other {
            Party::Saved(name, state, _) => {
                meeting.leave_out_what_is_lacking(name, state, |part| {
                    Name::from(part).component().is_result()
                })
            }
            Party::File(name, state) => meeting.leave_out_what_is_lacking(name, state, |_| true),
            Party::Replicas if meeting.subject.state.replicas.len() == 1 => {
                meeting.notes.push("the job has one replica, so none can differ".into())
            }
            Party::Replicas | Party::Job(_) => {}
        }
        meeting.require_a_tensor()?;
        Ok(meeting)
    }

    /// A checkpoint holds no results, and a user's file may hold no more than a model.
    fn leave_out_what_is_lacking(
        &mut self,
        label: &str,
        stored: &State,
        excused: impl Fn(&str) -> bool,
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
        let lacking: IndexSet<&str> = compared
            .map(|name| part(name))
            .filter(|part| !held.contains(part) && excused(part))
            .collect();
        if !lacking.is_empty() {
            self.criteria.except.extend(
                lacking
                    .iter()
                    .flat_map(|part| [Pattern(part.to_string()), Pattern(format!("{part}.*"))]),
            );
            self.notes.push(format!(
                "not compared, since {label} holds none: {}",
                Vec::from_iter(lacking).join(", ")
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

    /// The verdict alone, which costs no replay.
    pub fn judge(&self) -> Result<Finding> {
        let reference = self.reference.as_ref().unwrap_or(&self.subject);
        diagnose::judge(self.subject.side(), reference.side(), &self.criteria)
    }

    pub fn diagnose(self, past: &dyn Past, charts_left: &mut usize) -> Result<Finding> {
        let (subject, reference) =
            (self.subject.side(), self.reference.as_ref().map(Standing::side));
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

fn sharers<'a>(journal: &Journal, actor: &'a Actor) -> Sharers<'a> {
    let all = &actor.replicas.state;
    Sharers {
        lasting: journal.stage.plan.jobs[actor.job].lasting(all),
        all,
        spread: actor.replicas.spread,
    }
}

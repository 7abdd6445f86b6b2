//! The native engine, with a framework that does each call again from the same state.
//!
//! The framework's optimizer is given the native gradient, once its own has been noted. Adam makes
//! a full step of a gradient that is nothing but rounding, such as a bias's before BatchNorm.

use std::cell::RefCell;

use super::{Remote, kink, rounding, ruler};
use crate::Result;
use crate::compare::{Difference, Verdict};
use crate::engine::native::Native;
use crate::engine::{Call, Engine, Replicas, Trace};
use crate::finding::{Check, CheckKind, Finding, First};
use crate::report::FrameworkRun;
use crate::scenario::Job;
use crate::state::Component;
use crate::state::history::{Event, Moment};
use crate::support::text::count;

pub struct Paired<'a> {
    native: Native<'a>,
    other: Remote<'a>,
    /// Where the next call belongs. A replay has no place, and is not compared again.
    place: RefCell<Option<First>>,
    tally: RefCell<Tally>,
}

#[derive(Default)]
struct Tally {
    calls: usize,
    /// Steps whose gradients agreed only once the weights were nudged.
    kinks: usize,
    /// The largest error so far, and its tensor.
    widest: Option<(f64, Difference)>,
    /// The first call beyond its tolerance. None is compared after it.
    parting: Option<Finding>,
}

impl<'a> Paired<'a> {
    pub fn new(native: Native<'a>, other: Remote<'a>) -> Self {
        Self { native, other, place: RefCell::default(), tally: RefCell::default() }
    }
}

impl Engine for Paired<'_> {
    fn name(&self) -> String {
        self.native.name()
    }

    fn device(&self) -> String {
        self.native.device()
    }

    fn against(&self) -> Option<FrameworkRun> {
        Some(self.other.run.clone())
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn announce(&self, before: &Moment, entry: usize) {
        let job = Some(before.job.to_string());
        let place = First { job, entry: Some(entry), step: Some(before.step), ..First::default() };
        self.place.replace(Some(place));
    }

    fn run(&self, job: &Job, replicas: &mut Replicas, call: &Call, trace: Trace) -> Result<()> {
        let mut tally = self.tally.borrow_mut();
        let Some(place) = self.place.take().filter(|_| tally.parting.is_none()) else {
            return self.native.run(job, replicas, call, trace);
        };
        let (before, mut theirs) = (replicas.clone(), replicas.clone());
        self.native.run(job, replicas, call, trace)?;
        self.other.carry_out(job, &mut theirs, call, Some(&replicas.state))?;
        let (mut beyond, within): (Vec<_>, Vec<_>) = ruler::errors(job, [replicas, &theirs])?
            .into_iter()
            .partition(|(error, _)| *error > rounding(job));
        let in_gradient =
            |(_, tensor): &(f64, Difference)| tensor.component() == Component::Gradients;
        if !beyond.is_empty()
            && beyond.iter().all(in_gradient)
            && kink::explains(&self.native, job, &before, call, &theirs)?
        {
            beyond.clear();
            tally.kinks += 1;
        }
        tally.calls += 1;
        tally.widest =
            tally.widest.take().into_iter().chain(within).max_by(|a, b| a.0.total_cmp(&b.0));
        tally.parting = (!beyond.is_empty()).then(|| parting(job, call, place, beyond));
        Ok(())
    }

    fn checks(&self) -> Vec<Check> {
        let Tally { calls, kinks, widest, parting } = self.tally.take();
        let (calls, passed) = (count(calls, "call"), parting.is_none());
        let mut finding = parting.unwrap_or_else(|| match widest {
            None => Finding {
                notes: vec![format!("in {calls}, every bit agrees")],
                ..Finding::new(Verdict::Equal)
            },
            Some((error, tensor)) => Finding {
                notes: vec![format!(
                    "in {calls}, the largest error is {error:.1e}, in {}",
                    tensor.name
                )],
                ..Finding::new(Verdict::Close)
            },
        });
        finding.notes.extend((kinks > 0).then(|| {
            format!(
                "in {}, a ReLU or a maximum went the other way: the gradients agree once the weights \
                 move by a few ULP",
                count(kinks, "step")
            )
        }));
        finding.sides = [self.name(), self.other.name()];
        let (name, version) = (self.other.name(), &self.other.host.version);
        let title = format!("every step with {name} {version} on {}", self.other.device());
        let entry = finding.first.as_ref().and_then(|first| first.entry);
        vec![Check { entry, ..Check::new(CheckKind::Against, title, finding, passed) }]
    }
}

/// The finding of a call that left some tensors `beyond` the tolerance.
fn parting(job: &Job, call: &Call, place: First, beyond: Vec<(f64, Difference)>) -> Finding {
    let note = format!(
        "both began this from one state; the first tensor's error is {:.1e}, and rounding is allowed {:.0e}",
        beyond[0].0,
        rounding(job)
    );
    let mut tensors: Vec<Difference> = Vec::new();
    for (_, tensor) in beyond {
        match tensors.iter_mut().find(|known| known.name == tensor.name) {
            Some(known) => known.pairs.extend(tensor.pairs),
            None => tensors.push(tensor),
        }
    }
    let (event, steps) = match call {
        Call::Train { .. } => (Event::Train, 1),
        Call::Forward(_) => (Event::Forward, 0),
        Call::Eval(_) => (Event::Eval, 0),
    };
    let (First { replica, tensor, .. }, step) =
        (First::at(&tensors[0]), place.step.map(|step| step + steps));
    let first = Some(First { replica, tensor, event: Some(event), step, ..place });
    Finding { first, replicas: job.settings.gpus, notes: vec![note], ..Finding::of(tensors) }
}

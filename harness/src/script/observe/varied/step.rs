//! One step of two runs, with the ranks and the accumulated passes of each joined.

use crate::compare::{Difference, Gap, tolerance};
use crate::diagnose::observations::At;
use crate::script::recording::lockstep::{BatchPart, Call, Half, Measures, Step, Totals};
use crate::script::recording::{Pass, Rank, Recording, Update};
use crate::state::DType;

/// One step of one run.
pub struct Joined<'a> {
    pub ranks: Vec<(&'a Rank, &'a Step)>,
    /// Those with a batch of their own. Tensor parallelism gives one batch to several ranks.
    pub shares: Vec<(&'a Rank, &'a Step)>,
}

impl<'a> Joined<'a> {
    pub fn of(recording: &'a Recording, number: u64) -> Option<Self> {
        let ranks = recording.ranks.iter().map(|rank| Some((rank, rank.steps.get(&number)?)));
        let ranks: Vec<_> = ranks.collect::<Option<_>>()?;
        let mut seen = std::collections::HashSet::new();
        let is_new = |(_, step): &(_, &'a Step)| {
            let calls = step.parts.iter().flat_map(|part| &part.calls);
            let rows = Vec::from_iter(calls.flat_map(|call| &call.rows));
            rows.is_empty() || seen.insert(rows)
        };
        let shares = ranks.iter().copied().filter(is_new).collect();
        (!ranks.is_empty()).then_some(Self { ranks, shares })
    }

    /// Rank 0's.
    pub fn first(&self) -> &'a Step {
        self.ranks[0].1
    }

    pub fn parts(&self) -> impl Iterator<Item = &'a BatchPart> + Clone {
        self.shares.iter().flat_map(|(_, step)| &step.parts)
    }

    pub fn passes(&self) -> impl Iterator<Item = &'a Pass> {
        self.shares.iter().flat_map(|&(rank, step)| passes(rank, step))
    }

    pub fn calls(&self) -> impl Iterator<Item = &'a Call> + Clone {
        self.parts().flat_map(|part| &part.calls)
    }

    pub fn updates(&self) -> impl Iterator<Item = &'a Update> {
        updates(self.ranks[0].0, self.first())
    }

    /// The numbers of ranks and of accumulated passes.
    pub fn split(&self) -> [usize; 2] {
        [self.shares.len(), self.first().parts.len()]
    }

    /// The state that entered it on each rank, if the leading run stored that.
    pub fn state(&self) -> Option<Vec<(usize, &'a Measures)>> {
        let own =
            |&(rank, step): &(&Rank, &'a Step)| Some((rank.number, step.entry.measures.as_ref()?));
        self.ranks.iter().map(own).collect()
    }

    pub fn gradients(&self) -> Vec<(usize, &'a Measures)> {
        let own = |&(rank, step): &(&'a Rank, &'a Step)| {
            step.gradients.iter().map(|one| (rank.number, one))
        };
        self.ranks.iter().flat_map(own).collect()
    }

    /// Over the accumulated passes it is a sum, and over the ranks a mean.
    pub fn loss(&self) -> Option<f64> {
        Some(self.passes().map(|pass| pass.loss).sum::<Option<f64>>()? / self.shares.len() as f64)
    }
}

fn passes<'a>(rank: &'a Rank, step: &'a Step) -> impl Iterator<Item = &'a Pass> {
    step.parts.iter().filter_map(|part| rank.passes.get(part.pass_index))
}

pub fn updates<'a>(rank: &'a Rank, step: &'a Step) -> impl Iterator<Item = &'a Update> {
    passes(rank, step).flat_map(|pass| &pass.updates)
}

pub struct StepPair<'a> {
    pub number: u64,
    pub actual: Joined<'a>,
    pub expected: Joined<'a>,
}

impl<'a> StepPair<'a> {
    /// `None` unless both runs made a pass in it.
    pub fn of([actual, expected]: [&'a Recording; 2], number: u64) -> Option<Self> {
        let joined = |run| Joined::of(run, number).filter(|step| !step.first().parts.is_empty());
        Some(Self { number, actual: joined(actual)?, expected: joined(expected)? })
    }

    pub fn both<T>(&self, read: impl Fn(&Joined<'a>) -> T) -> [T; 2] {
        [read(&self.actual), read(&self.expected)]
    }

    pub fn at(&self) -> At {
        At { steps_done: self.number, rank: 0, has_ranks: false }
    }

    pub fn is_split_differently(&self) -> bool {
        self.actual.split() != self.expected.split()
    }

    /// The coarsest 16-bit type that either run computes in.
    pub fn half(&self) -> Option<DType> {
        let calls = self.actual.calls().chain(self.expected.calls()).map(|call| call.half);
        let gradients = self.actual.gradients().into_iter().flat_map(|(_, one)| &one.different);
        calls.chain(gradients.map(|one| one.half)).max().flatten().map(Half::dtype)
    }

    /// Whether the models' outputs match. `None` if their totals cannot tell.
    pub fn outputs_match(&self) -> Option<bool> {
        totals_match(self.both(|step| step.calls().map(|call| call.outputs).sum()), self.half())
    }

    /// A difference in something that is no tensor, such as `data.batch`.
    pub fn differs_in(&self, name: impl Into<String>) -> Vec<Difference> {
        let gap = Gap::Described(format!("differs in step {}", self.number + 1));
        vec![Difference::new(name.into(), 0..self.actual.ranks.len(), gap)]
    }
}

/// `None` if the shapes differ, or if the rounding of a 16-bit type may be all that does.
pub fn totals_match([own, right]: [Totals; 2], half: Option<DType>) -> Option<bool> {
    if own.elements != right.elements || own.elements == 0 {
        return None;
    }
    let gap = (own.sum - right.sum).abs().max((own.size - right.size).abs());
    // Errors of single elements mostly cancel in a sum, and one that they share does not.
    let is_within =
        |each: f64, shared: f64| gap <= right.size * (each / (own.elements as f64).sqrt() + shared);
    if is_within(tolerance::RTOL, tolerance::SCALAR_RTOL) {
        return Some(true);
    }
    let is_rounded = |dtype| is_within(tolerance::one_call(half), tolerance::ulp(dtype).0);
    (!half.is_some_and(is_rounded)).then_some(false)
}

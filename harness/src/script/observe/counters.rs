//! The script's own integers that count up, and that a resume sets back.

use indexmap::IndexSet;

use crate::diagnose::observations::{Fact, Observation};
use crate::script::alignment::Alignment;

pub fn resets(alignment: Alignment) -> Vec<Observation> {
    let (expected, actual) = (&alignment.expected.ranks[0], &alignment.actual.ranks[0]);
    let changing: IndexSet<_> =
        expected.passes.iter().skip(1).flat_map(|pass| pass.counters.keys()).collect();
    let reset = |name: &String| {
        let counts_up =
            expected.passes.iter().filter_map(|pass| pass.counters.get(name)).is_sorted();
        let from = expected.counter(name, alignment.from)?;
        let to = actual.counter(name, alignment.start)?;
        (counts_up && to < from).then(|| Fact::CounterReset { name: name.clone(), from, to })
    };
    changing.into_iter().filter_map(reset).map(|fact| alignment.at_start().observe(fact)).collect()
}

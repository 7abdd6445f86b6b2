//! The script's own integers that count up, and that a resume sets back.

use indexmap::IndexSet;

use super::timeline::Timeline;
use crate::support::text::list;

/// A sentence to append to others, or nothing.
pub fn evidence(timeline: Timeline) -> String {
    restarted(timeline).map(|sentence| format!(" {sentence}")).unwrap_or_default()
}

/// A sentence on them, if there are any.
pub fn restarted(timeline: Timeline) -> Option<String> {
    let (expected, actual) = (&timeline.expected.ranks[0], &timeline.actual.ranks[0]);
    let changed = expected.passes.iter().skip(1).flat_map(|pass| pass.counters.keys());
    let clause = |name: &String| {
        let values: Vec<i64> =
            expected.passes.iter().filter_map(|pass| pass.counters.get(name).copied()).collect();
        let (own, right) =
            (actual.counter(name, timeline.start)?, expected.counter(name, timeline.from)?);
        (values.is_sorted() && own < right).then(|| format!("`{name}` from {right} to {own}"))
    };
    let clauses: Vec<_> = changed.collect::<IndexSet<_>>().into_iter().filter_map(clause).collect();
    (!clauses.is_empty()).then(|| format!("Counters go back at the resume: {}.", list(clauses, 4)))
}

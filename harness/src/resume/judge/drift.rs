//! State that comes back right and parts later, while the training itself stays the same.

use std::collections::HashSet;

use super::timeline::{Moment, Timeline};
use super::{convict, counters, states};
use crate::finding::{Cause, Finding};
use crate::resume::record::{Kind, Part, Trait};

pub fn explain(finding: &mut Finding, timeline: Timeline) {
    let mut objects = timeline.expected.ranks[0].objects.values();
    let is_broadcast = objects.any(|object| object.traits.contains(&Trait::Broadcast));
    let mut seen = HashSet::new();
    for at in timeline.moments().filter(|at| at.place == 0 || !is_broadcast) {
        for part in [Part::Parameters, Part::Buffers] {
            for object in at.expected.differing(at.actual, part) {
                let kind = at.rank.kind(object).unwrap_or(Kind::Model);
                // A dictionary at rest may be one that was loaded, or that has been replaced.
                let has_moved = |before: Moment| {
                    let sides = [(before.actual, at.actual), (before.expected, at.expected)];
                    sides
                        .iter()
                        .all(|(before, now)| before.mark(part, object) != now.mark(part, object))
                };
                let before = || timeline.across_ranks(at.offset.checked_sub(1)?).nth(at.place);
                let is_live = kind != Kind::Shadow || before().is_some_and(has_moved);
                let is_new =
                    is_live && seen.insert((object, at.expected.mark(Part::Parameters, object)));
                if !is_new || at.rank.is_plain_copy(object, at.expected) {
                    continue;
                }
                let cause = match (kind, part) {
                    (Kind::Average | Kind::Shadow, _) => Cause::EMA_NOT_RESTORED,
                    (_, Part::Buffers) => Cause::STATISTICS_NOT_RESTORED,
                    _ => Cause::WEIGHTS_NOT_RESTORED,
                };
                let evidence = format!(
                    "The training agrees, and `{object}` differs on entering {}.{}",
                    at.when(),
                    counters::evidence(timeline)
                );
                let name = format!("{}.{object}", states::family(kind));
                return convict(finding, cause, at, &name, evidence);
            }
        }
    }
}

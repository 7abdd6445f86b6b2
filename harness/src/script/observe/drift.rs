//! State that is restored and diverges later, while the training itself stays the same.

use std::collections::HashSet;

use crate::diagnose::observations::{Fact, Observation};
use crate::script::alignment::{Alignment, PassPair};
use crate::script::recording::{Kind, Part, Trait};

pub fn first(alignment: Alignment) -> Option<Observation> {
    let is_broadcast = alignment.expected.ranks[0].any_has(Trait::Broadcast);
    let mut seen = HashSet::new();
    for pair in alignment.pairs().filter(|pair| pair.replica == 0 || !is_broadcast) {
        for part in [Part::Parameters, Part::Buffers] {
            for object in pair.expected.differing(pair.actual, part) {
                // A dictionary that does not change may be one that was loaded, or was replaced.
                let is_live = pair.rank.kind(object) != Some(Kind::Shadow)
                    || has_changed(alignment, pair, part, object);
                let is_new = is_live
                    && seen.insert((object, pair.expected.digest(Part::Parameters, object)));
                if is_new && !pair.rank.is_plain_copy(object, pair.expected) {
                    let component = pair.rank.component(object, part);
                    return Some(pair.observe(Fact::Drift { component, object: object.into() }));
                }
            }
        }
    }
    None
}

/// In both runs, since the pass before.
fn has_changed(alignment: Alignment, now: PassPair, part: Part, object: &str) -> bool {
    let before = now.offset.checked_sub(1);
    before.and_then(|offset| alignment.across_ranks(offset).nth(now.replica)).is_some_and(
        |before| {
            before.actual.digest(part, object) != now.actual.digest(part, object)
                && before.expected.digest(part, object) != now.expected.digest(part, object)
        },
    )
}

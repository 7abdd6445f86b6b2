//! The losses of two runs, for the plots of the HTML report.

use crate::finding::{Charts, Mark};
use crate::script::alignment::Alignment;
use crate::script::recording::Pass;
use crate::state::history::Event;

/// The first rank's losses. The actual run's steps are counted as the expected run counts them.
pub fn charts(alignment: Alignment) -> Charts {
    let point = |expected: &Pass, pass: &Pass| Some((expected.steps + 1, pass.loss?));
    let pairs = alignment.pairs().filter(|pair| pair.replica == 0);
    let actual = pairs.filter_map(|pair| point(pair.expected, pair.actual));
    let expected = alignment.expected.ranks[0].passes.iter().filter_map(|pass| point(pass, pass));
    let mut losses: Vec<Vec<_>> = vec![actual.collect(), expected.collect()];
    // A step may accumulate several passes.
    losses.iter_mut().for_each(|points| points.dedup_by_key(|(step, _)| *step));
    let step = alignment.expected.steps_before(alignment.from);
    let load =
        (alignment.from > 0).then(|| Mark { step, event: Event::Load { skipped: Vec::new() } });
    Charts { losses, marks: Vec::from_iter(load), ..Charts::default() }
}

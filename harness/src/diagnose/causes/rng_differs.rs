//! Two runs draw different random numbers.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::observations::claims::quoted;
use crate::diagnose::observations::{Draw, How};
use crate::finding::{Cause, Description, Fix};

impl Cause {
    pub(crate) const RNG_DIFFERS: Self = Self::new(&Description {
        id: "rng-differs",
        title: "the runs draw different random numbers",
        signature: "A step of two runs draws from a generator, and gets different dropout masks, \
            noise or samples: the generator's state differs, or it is used in another way.",
        meaning: "Each rank and each accumulated pass draws for its own part of the batch, so \
            another split gives other numbers by design. So does `torch.compile`. The training is \
            as good, but it is another run. With the same split, something else has drawn from the \
            generator or seeded it, such as an evaluation or a preview.",
        fix: Fix::Anywhere(
            "If it is by design, pass `--allow rng-differs`. Otherwise put the code that only one \
                run has inside `torch.random.fork_rng()`, or give it its own generator.",
        ),
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    Ok(case.varied(|at, found| {
        let How::Random(draw) = found.how else { return None };
        let names = quoted(&found.sources);
        Some(match draw {
            Draw::Split => format!(
                "In {at}, the forward pass draws from {names}. The runs split the batch \
                 differently, so each sample gets other numbers by design."
            ),
            Draw::Compiled => format!(
                "In {at}, the forward pass draws from {names}. Only one run is compiled, and \
                 compiled code draws other numbers by design."
            ),
            Draw::State => {
                format!("In {at}, the forward pass draws from {names}, whose state differs.")
            }
            Draw::Backward => format!(
                "In {at}, only one run draws from {names} in the backward pass. A recomputed \
                 forward needs the first one's numbers: leave `preserve_rng_state` on."
            ),
            Draw::Batch { is_split_differently: false } => {
                format!("In {at}, the state of {names} differs, and so does the batch.")
            }
            Draw::Batch { is_split_differently: true } => format!(
                "In {at}, the values in the batch differ, and the script draws from {names}. The \
                 runs split the batch differently, so each sample gets other numbers by design."
            ),
        })
    }))
}

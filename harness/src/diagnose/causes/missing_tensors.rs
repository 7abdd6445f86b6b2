//! One side has tensors that the other lacks.

use crate::Result;
use crate::compare::{Difference, Gap, Side};
use crate::diagnose::case::{Case, Claim, Occasion};
use crate::finding::{Cause, Description, Fix, wording};
use crate::support::text::count;

impl Cause {
    pub(crate) const MISSING_TENSORS: Self = Self::new(&Description {
        id: "missing-tensors",
        title: "one side has tensors that the other lacks",
        signature: "A name is on one side only.",
        meaning: "The two were built differently: a head was replaced, a parameter frozen, a \
            layer renamed, or a part of the state left out. A frozen parameter has no optimizer \
            state, and Gluon's BatchNorm has no `num_batches_tracked`.",
        fix: Fix::ByFramework {
            torch: "Build the model and optimizer as the run that saved did, or map the names \
                before `load_state_dict`. With `strict=False`, check the keys that it returns.",
            mxnet: "Build the same block as the run that saved. Use `allow_missing` and \
                `ignore_extra` only for names that you have checked.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    // The first step creates the optimizer state, so its absence later in a history is an effect.
    let late = matches!(case.occasion, Occasion::Downstream);
    let counts = |tensor: &Difference| !late || tensor.component().is_result();
    let (mut sentences, mut tensors) = (Vec::new(), Vec::new());
    for (side, gap) in
        [(Side::Subject, Gap::OnlyInReference), (Side::Reference, Gap::OnlyInSubject)]
    {
        let lacking = case.take(|tensor| tensor.gap == gap && counts(tensor));
        if !lacking.is_empty() {
            sentences.push(format!(
                "{} lacks {} of {}: {}.",
                case.labels[side],
                count(lacking.len(), "tensor"),
                case.labels[side.other()],
                wording::names(&lacking, 3)
            ));
        }
        tensors.extend(lacking);
    }
    Ok((!tensors.is_empty()).then(|| Claim { evidence: sentences.join(" "), tensors }))
}

//! A tensor has a different shape.

use crate::Result;
use crate::compare::Gap;
use crate::diagnose::case::{Case, Claim, Occasion};
use crate::finding::{Cause, Description, Fix};
use crate::support::text::count;

impl Cause {
    pub(crate) const SHAPE_MISMATCH: Self = Self::new(&Description {
        id: "shape-mismatch",
        title: "a tensor has a different shape",
        signature: "A tensor has a different shape on each side, and is not just transposed.",
        meaning: "The models differ in a width, a number of classes or a vocabulary, or one side \
            is a shard of the other. An optimizer's `load_state_dict` accepts a wrong shape and \
            fails only at the next step.",
        fix: Fix::Anywhere(
            "Build the model with the same sizes as the run that saved it. If a layer is meant to \
            change, remove its tensors and its optimizer state from the checkpoint before \
            loading.",
        ),
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let applies = !matches!(case.occasion, Occasion::Downstream);
    let tensors = case.take(|tensor| applies && matches!(tensor.gap, Gap::Shapes(_)));
    let evidence = match tensors.len() {
        0 => return Ok(None),
        1 => format!("{}.", case.describe_worst(&tensors)),
        all => {
            format!("{}. {} differ in shape.", case.describe_worst(&tensors), count(all, "tensor"))
        }
    };
    Ok(Some(Claim { evidence, tensors }))
}

//! The values differ only in their last digits.

use crate::Result;
use crate::compare::Verdict;
use crate::diagnose::case::{Case, Claim, Occasion};
use crate::finding::{Cause, Description, Fix};
use crate::support::text::count;

impl Cause {
    pub(crate) const ROUNDING: Self = Self::new(&Description {
        id: "rounding",
        title: "the values differ only in their last digits",
        signature: "Every difference is within the tolerance, and no closer signature holds.",
        meaning: "Another device, library version or order of summation gives results a few ULP \
            apart. It says nothing against either side, though further training will amplify it.",
        fix: Fix::Anywhere(
            "Nothing needs fixing unless you need the same bits. Then keep the \
                hardware, the library versions and the number of GPUs, and choose deterministic \
                algorithms.",
        ),
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    // A real change to one step can be small. It is rounding there only if the gradient says so,
    // or if the two stay close to the end.
    let in_step = matches!(case.occasion, Occasion::Pass(_)) && !case.criteria.unordered_sums;
    let close = case.open.iter().all(|tensor| tensor.verdict == Verdict::Close);
    let tensors = case.take(|_| close && !in_step);
    let evidence = match tensors.len() {
        0 => return Ok(None),
        1 => format!("{}, which is within the tolerance.", case.describe_worst(&tensors)),
        all => format!(
            "{} differ, all within the tolerance. At worst, {}.",
            count(all, "tensor"),
            case.describe_worst(&tensors)
        ),
    };
    Ok(Some(Claim { evidence, tensors }))
}

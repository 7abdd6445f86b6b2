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
        signature: "Every difference is within the tolerance, and no more specific rule matches.",
        meaning: "A different device, library version or order of summation changes results by a \
            few ULP. Neither side is wrong, but further training will make the difference grow.",
        fix: Fix::Anywhere(
            "Nothing needs fixing unless you need the same bits. Then use the same hardware, \
            library versions and number of GPUs, and choose deterministic algorithms.",
        ),
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    // A real change can be small in one step. There it counts as rounding only if the gradient shows
    // that, or if the two sides stay close until the end.
    let in_step = matches!(case.occasion, Occasion::Pass(_)) && !case.criteria.unordered_sums;
    let close = case.open.iter().all(|tensor| tensor.verdict == Verdict::Close);
    let tensors = case.take(|_| close && !in_step);
    let evidence = match tensors.len() {
        0 => return Ok(None),
        1 => format!("{}, which is within the tolerance.", case.describe_worst(&tensors)),
        all => format!(
            "{} differ, all within the tolerance. In the worst case, {}.",
            count(all, "tensor"),
            case.describe_worst(&tensors)
        ),
    };
    Ok(Some(Claim { evidence, tensors }))
}

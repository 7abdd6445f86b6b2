//! Two runs begin with different weights.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::observations::How;
use crate::finding::{Cause, Description, Fix, wording};

impl Cause {
    pub(crate) const START_DIFFERS: Self = Self::new(&Description {
        id: "start-differs",
        title: "the runs begin with different weights",
        signature: "Two runs enter their first step with different parameters or buffers, or only \
            one of them has a trained parameter.",
        meaning: "Layers take their first values from a generator, in the order in which they are \
            built. Another seed, another order, or anything that draws before them gives another \
            model. So does initialising each shard by itself. The later steps are still compared, \
            from the first run's weights.",
        fix: Fix::Anywhere(
            "Set one seed on all ranks just before the model is built, and shard it after that. \
                Or load the same weights in both runs.",
        ),
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    Ok(case.varied(|at, found| {
        matches!(found.how, How::Start).then(|| {
            let (all, worst) =
                (wording::tensors(&found.tensors), case.describe_worst(&found.tensors));
            format!("The state that enters {at} differs in {all}; {worst}.")
        })
    }))
}

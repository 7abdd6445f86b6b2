//! Two fresh runs of the command differ.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::finding::{Cause, Description, Fix};

impl Cause {
    pub(crate) const NONDETERMINISTIC: Self = Self::new(&Description {
        id: "nondeterministic",
        title: "two fresh runs of the command differ",
        signature: "Two fresh runs of one command differ. Only `resume`, which makes both, can see \
            it.",
        meaning: "Until a run repeats itself, a resumed run cannot be held against it. A \
            difference from the start is a missing seed. One that arises in a step comes from an \
            unseeded generator in the data, the order of a `set` or a folder listing, or a GPU \
            kernel that adds with atomics.",
        fix: Fix::ByFramework {
            torch: "Seed `random`, NumPy and torch before building the model. On GPUs, call \
                `torch.use_deterministic_algorithms(True)` and turn `cudnn.benchmark` off.",
            mxnet: "Seed `random`, NumPy and `mx.random` before `initialize`. On GPUs, set \
                `MXNET_ENFORCE_DETERMINISM=1` and `MXNET_CUDNN_AUTOTUNE_DEFAULT=0`.",
        },
    });
}

pub fn rule(_: &mut Case) -> Result<Option<Claim>> {
    Ok(None)
}

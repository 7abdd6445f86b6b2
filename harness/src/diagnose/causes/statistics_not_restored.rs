//! The BatchNorm statistics, or other buffers, did not come back from the checkpoint.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::observations::Fact;
use crate::diagnose::observations::claims::observed;
use crate::diagnose::restoration::not_restored;
use crate::finding::{Cause, Description, Fix};
use crate::state::Component;
use crate::support::text::list;

impl Cause {
    pub(crate) const STATISTICS_NOT_RESTORED: Self = Self::new(&Description {
        id: "statistics-not-restored",
        title: "the BatchNorm statistics, or other buffers, did not come back from the checkpoint",
        signature: "Running statistics are absent, as in a fresh start, or otherwise not what was \
            saved.",
        meaning: "They are buffers, not parameters, so code that saves or copies `parameters()` \
            leaves them out. Training does not read them and looks fine. Evaluation normalises by \
            mean 0 and variance 1 until some tens of steps have rebuilt them, and for good where \
            the layers are frozen.",
        fix: Fix::ByFramework {
            torch: "Save `model.state_dict()`, which holds the buffers, and not \
                `named_parameters()`. Load it with `strict=True`.",
            mxnet: "Use `save_parameters`, and do not filter on `grad_req`. With the Module \
                API, pass `aux_params` as well as `arg_params`.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let unsaved = observed!(case.observations, Fact::UnsavedBuffers { modules } => modules).next();
    let unsaved = unsaved.map(|(at, modules)| {
        let evidence = format!(
            "At the start of {at}, buffers of {} that are registered with `persistent=False` differ, and so does the loss.",
            list(modules, 3)
        );
        Claim::observed(at, format!("statistics.{}", modules[0]), evidence)
    });
    Ok(Claim::joined([not_restored(case, Component::Statistics)?, unsaved]))
}

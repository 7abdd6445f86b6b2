//! The weights did not come back from the checkpoint.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::observations::Fact;
use crate::diagnose::observations::claims::observed;
use crate::diagnose::restoration::not_restored;
use crate::finding::{Cause, Description, Fix};
use crate::state::Component;
use crate::support::text::list;

impl Cause {
    pub(crate) const WEIGHTS_NOT_RESTORED: Self = Self::new(&Description {
        id: "weights-not-restored",
        title: "the weights did not come back from the checkpoint",
        signature: "Parameters are absent, as in a fresh start, or otherwise not what was saved. \
            It covers the same model's statistics, and all the state of a replica that the load \
            passed over.",
        meaning: "A lenient load skipped them, only some ranks loaded, or something wrote over \
            them afterwards, such as an initialisation that ran again. The optimizer and the step \
            count carry on as if nothing had happened, so the loss jumps and the run starts over \
            with a late learning rate.",
        fix: Fix::ByFramework {
            torch: "Call `model.load_state_dict(state, strict=True)` on every rank, after any \
                initialisation. With `strict=False`, check the missing and unexpected keys that it \
                returns.",
            mxnet: "Call `load_parameters(file, ctx=contexts)` with `allow_missing=False`, and \
                no `initialize(force_reinit=True)` after it.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    if let Some((at, model)) =
        observed!(case.observations, Fact::NothingLoaded { model } => model).next()
    {
        let evidence = "The resumed run started from the beginning: it loaded nothing, and has the \
            state of step 0. Check --resume-args, and where the script looks for its checkpoint.";
        return Ok(Some(Claim::observed(at, format!("model.{model}"), evidence.into())));
    }
    let changed =
        observed!(case.observations, Fact::ChangedAfterLoad(names) => list(names, 3)).next();
    let changed = changed.map(|(_, names)| {
        format!("After the load and before any step, the script changed {names}, as a repeated initialisation would.")
    });
    Ok(not_restored(case, Component::Parameters)?.map(|claim| claim.and(changed)))
}

//! The averaged copy's BatchNorm statistics never moved.
//!
//! In a script, it is a fault only if the copy is evaluated or saved. `update_bn` before the
//! evaluation passes.

use crate::Result;
use crate::compare::Side;
use crate::diagnose::case::{Case, Claim, Occasion, constant, is_fresh, owner};
use crate::diagnose::clue::Clue;
use crate::diagnose::observations::claims::observed;
use crate::diagnose::observations::{Fact, StaleUse, TrainingFact};
use crate::finding::{Cause, Description, Explanation, Fix};
use crate::state::{Component, Name, Role, Tensors};
use crate::support::text::count;

impl Cause {
    pub(crate) const EMA_STATISTICS_STALE: Self = Self::new(&Description {
        id: "ema-statistics-stale",
        title: "the averaged copy's BatchNorm statistics never moved",
        signature: "The model has trained, and the running statistics of its averaged copy are \
            still mean 0 and variance 1, or in a script, as they were at the start. In `inspect` \
            it is a remark, since they may be recomputed later.",
        meaning: "The average covers the parameters and not the buffers. The copy then evaluates \
            trained weights with untrained statistics, and scores far below the model, while the \
            training itself is normal.",
        fix: Fix::ByFramework {
            torch: "Average or copy the buffers too, as `AveragedModel(use_buffers=True)` does, \
                or call `torch.optim.swa_utils.update_bn` before you evaluate the copy.",
            mxnet: "Update the copy from all of `collect_params()`, including the parameters \
                with `grad_req='null'`.",
        },
    });
}

/// Two checkpoints whose averaged copies differ only in statistics, which one side never updated.
pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    if let Some(claim) = in_script(case) {
        return Ok(Some(claim));
    }
    let mut of_ema = case.open.iter().filter(|tensor| tensor.component() == Component::Ema);
    let only_statistics = of_ema.clone().all(|tensor| tensor.name.role().is_statistic());
    if !matches!(case.occasion, Occasion::Unknown) || !only_statistics || of_ema.next().is_none() {
        return Ok(None);
    }
    for side in Side::BOTH {
        if let Some(clue) = clue(&case.pairing.states[side].replicas[0])? {
            let evidence = format!("{}: {}", case.labels[side], clue.evidence);
            let tensors = case.take(|tensor| tensor.component() == Component::Ema);
            return Ok(Some(Claim { evidence, tensors }));
        }
    }
    Ok(None)
}

pub fn clue(tensors: &Tensors) -> Result<Option<Clue>> {
    let [averaged, own] = [Component::Ema, Component::Statistics].map(|part| {
        let is_moment =
            |name: &Name| matches!(name.role(), Role::RunningMean | Role::RunningVariance);
        Vec::from_iter(tensors.keys().filter(|name| name.component() == part && is_moment(name)))
    });
    let are_fresh = |names: &[&Name]| -> Result<bool> {
        names.iter().try_fold(true, |all, &name| Ok(all && is_fresh(name, &tensors[name])?))
    };
    if averaged.is_empty() || !are_fresh(&averaged)? {
        return Ok(None);
    }
    // If the model's own statistics are fresh too, its layers are frozen or it has not trained.
    let mut has_trained = !are_fresh(&own)?;
    for name in averaged.iter().filter(|_| own.is_empty()) {
        if let Some(weight) = tensors.get(format!("{}.weight", owner(name)).as_str()) {
            has_trained |= constant(weight)?.is_none();
        }
    }
    let evidence = format!(
        "The model has trained, but its averaged copy still has mean 0 and variance 1 in all {}, \
         such as `{}`. It will evaluate wrongly unless they are recomputed.",
        count(averaged.len(), "running statistic"),
        averaged[0]
    );
    Ok(has_trained.then(|| Clue::remark(evidence, averaged.into_iter().cloned())))
}

fn in_script(case: &mut Case) -> Option<Claim> {
    let (at, (average, used)) = observed!(case.observations,
        Fact::Training(TrainingFact::StaleStatistics { average, used }) => (average, used))
    .next()?;
    let evidence = format!(
        "The parameters of `{average}` follow the model, but its running statistics never change."
    );
    let claim =
        Claim::of_tensors(at, &[average.as_str().into()], "keeps its first statistics", evidence);
    match used {
        StaleUse::Evaluated(site) => {
            Some(claim.and(Some(format!("{}, {site} evaluates it with them.", at.after()))))
        }
        StaleUse::Saved => Some(claim.and(Some("Nothing recomputes them before the run ends."))),
        StaleUse::Unknown => {
            let claim = claim.and(Some("They must be recomputed before it is used."));
            case.remarks.push(Explanation::new(Cause::EMA_STATISTICS_STALE, claim.evidence));
            None
        }
    }
}

//! The replicas are no longer one model.
//!
//! In a script, it is a fault if parameters differ under DDP, or although the ranks share their
//! gradients, or in a module that was left outside the DDP wrapper. Tensor and pipeline
//! parallelism, sharding and local SGD pass.

use crate::Result;
use crate::diagnose::case::{Case, Claim, Occasion};
use crate::diagnose::copies::Copies;
use crate::diagnose::observations::claims::observed;
use crate::diagnose::observations::{Fact, How, Link, RankDifference, RankFact};
use crate::diagnose::replicas::disagreement;
use crate::finding::{Cause, Description, Explanation, Fix};
use crate::state::Component;
use crate::support::text::runs;

impl Cause {
    pub(crate) const REPLICA_WEIGHTS_DIFFER: Self = Self::new(&Description {
        id: "replica-weights-differ",
        title: "the replicas are no longer one model",
        signature: "Replicas are compared with each other, and differ in parameters. It covers all \
            their other differences.",
        meaning: "Data parallelism keeps replicas equal only by giving them the same start and \
            the same averaged gradient; parameters are never sent again. Replicas that start \
            differently, load differently or skip the averaging train separate models, each on a share of the \
            data, and a checkpoint keeps one of them. SyncBatchNorm can hide it, since the \
            statistics still agree.",
        fix: Fix::ByFramework {
            torch: "Call the DDP wrapper in training, never `.module`. Load the checkpoint on \
                every rank, or before wrapping, and leave `init_sync` on.",
            mxnet: "Give one `Trainer` the parameters of all contexts, with a `kvstore` other \
                than `None`, and load with `load_parameters(file, ctx=contexts)`.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    if let Some(claim) = outside_ddp(case).or_else(|| after_resume(case)).or_else(|| varied(case)) {
        return Ok(Some(claim));
    }
    if let Some(claim) = diverged_ranks(case) {
        // Outside DDP, ranks may differ by design. That is the fault only if a checkpoint merged them.
        let is_merged = Copies::held(case)?.is_some() || Copies::averaged(case)?.is_some();
        if is_merged || matches!(case.occasion, Occasion::Replicas) {
            return Ok(Some(claim));
        }
        case.remarks.push(Explanation::new(Cause::REPLICA_WEIGHTS_DIFFER, claim.evidence));
    }
    if !matches!(case.occasion, Occasion::Replicas) {
        return Ok(partial_load(case));
    }
    let evidence = disagreement(case, case.all, Component::Parameters);
    Ok(evidence.map(|evidence| {
        case.open.clear();
        Claim { evidence, tensors: case.all.to_vec() }
    }))
}

fn diverged_ranks(case: &Case) -> Option<Claim> {
    let (at, (model, by)) =
        observed!(case.observations, Fact::RanksDiverged { model, by } => (model, by)).next()?;
    let evidence = format!(
        "With no interruption, `{model}` enters {at} with different parameters than on rank 0."
    );
    Some(Claim::observed(at, format!("model.{model}"), evidence).and(reason(*by)))
}

fn reason(by: RankDifference) -> Option<&'static str> {
    match by {
        RankDifference::Start => Some("The ranks started with different ones."),
        RankDifference::Stepping => Some("Only one of the two had stepped its optimizer."),
        RankDifference::Gradients => Some("The gradients before that were not averaged."),
        RankDifference::Hyperparameters => {
            Some("The two had stepped with different hyperparameters.")
        }
        RankDifference::Unknown => None,
    }
}

fn outside_ddp(case: &mut Case) -> Option<Claim> {
    let (at, (model, link)) = observed!(case.observations,
        Fact::Ranks(RankFact::OwnParameters { model, link }) => (model, link))
    .next()?;
    let evidence = format!("`{model}` enters {at} with different parameters than on rank 0.");
    let claim = Claim::observed(at, format!("model.{model}"), evidence);
    match *link {
        Link::SameGradients(by) => {
            Some(claim.and(Some("The ranks do share their gradients.")).and(reason(by)))
        }
        Link::BesideDdp => Some(
            claim.and(Some("It is outside the DDP wrapper, and nothing averages its gradients.")),
        ),
        Link::SameStart => {
            let claim = claim.and(Some("Nothing was seen to average the gradients. That is right only for independent runs."));
            case.remarks.push(Explanation::new(Cause::REPLICA_WEIGHTS_DIFFER, claim.evidence));
            None
        }
    }
}

fn after_resume(case: &Case) -> Option<Claim> {
    let (at, model) =
        observed!(case.observations, Fact::Ranks(RankFact::DivergedAfterResume { model }) => model)
            .next()?;
    let evidence = format!(
        "In the resumed run, `{model}` enters {at} with different parameters than on rank 0. The \
         straight run averages the gradients, and the resumed run does not: a hook or a wrapper is \
         not part of what is loaded."
    );
    Some(Claim::observed(at, format!("model.{model}"), evidence))
}

fn varied(case: &Case) -> Option<Claim> {
    case.varied(|at, found| {
        matches!(found.how, How::RankGradients).then(|| {
            format!(
                "In {at}, the ranks of {} step with different gradients: nothing averaged them.",
                case.labels[0]
            )
        })
    })
}

/// The tensors stay open: they were also not restored.
fn partial_load(case: &Case) -> Option<Claim> {
    let (_, ranks) = observed!(case.observations, Fact::RanksNotLoaded(ranks) => ranks).next()?;
    let evidence = format!(
        "The checkpoint was not loaded on rank{} {}, and no broadcast followed.",
        if ranks.len() > 1 { "s" } else { "" },
        runs(ranks, 4)
    );
    let weights = case.open.iter().filter(|tensor| tensor.component() == Component::Parameters);
    Some(Claim { evidence, tensors: weights.cloned().collect() })
}

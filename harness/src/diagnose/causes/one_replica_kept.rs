//! Only one replica's state was kept.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::copies::Copies;
use crate::diagnose::observations::Generator;
use crate::diagnose::observations::claims::inputs_of_different_loss;
use crate::diagnose::restoration::after_load;
use crate::finding::{Cause, Description, Fix, wording};

impl Cause {
    pub(crate) const ONE_REPLICA_KEPT: Self = Self::new(&Description {
        id: "one-replica-kept",
        title: "only one replica's state was kept",
        signature: "One side's replicas differ, and the other side holds a copy of one of them \
            everywhere.",
        meaning: "Rank 0 writes the checkpoint and every rank reads it. That is right for weights, \
            which are the same on all ranks. But it loses each rank's own state: plain \
            BatchNorm's running statistics, and per-rank random streams. The other replicas then \
            evaluate differently, or draw different dropout masks. DDP's buffer broadcast and a \
            Gluon Trainer's first step do the same to a running job.",
        fix: Fix::ByFramework {
            torch: "Save each rank's buffers and RNG state (`all_gather_object`, or a file per \
                rank), and load them on the same rank. With `SyncBatchNorm` there is only one set \
                of statistics.",
            mxnet: "`set_data` and a new Trainer's first step give all contexts one copy. Use \
                `gluon.contrib.nn.SyncBatchNorm`, or restore each `data(ctx)` once the Trainer is \
                initialised.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    Ok(Claim::joined([in_tensors(case)?, in_generators(case)]))
}

fn in_generators(case: &Case) -> Option<Claim> {
    inputs_of_different_loss(after_load(case)).find_map(|(at, inputs)| {
        let generators = inputs.relevant_generators();
        let name = format!("rng.{}", generators.first()?.name);
        let evidence = format!(
            "At the start of {at}, the state of {} is rank 0's. In {}, each rank has its own.",
            Generator::names(generators.iter().copied()),
            case.labels[1]
        );
        generators
            .iter()
            .all(|one| one.is_as_on_rank_0)
            .then(|| Claim::observed(at, name, evidence))
    })
}

fn in_tensors(case: &mut Case) -> Result<Option<Claim>> {
    let Some(copies) = Copies::held(case)? else { return Ok(None) };
    let Some(kept) = copies.common_replica() else { return Ok(None) };
    let evidence = format!(
        "{} the values of replica {kept} of {} in {}, bit for bit. {}",
        copies.holder(case),
        case.labels[copies.side.other()],
        wording::tensors(&copies.differences()),
        copies.spread(case),
    );
    Ok(Some(copies.claim(case, evidence)))
}

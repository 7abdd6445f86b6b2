//! The evaluation counted some samples twice.
//!
//! In a script, a sum passes if it counts the right number of samples, or if the repeats do not
//! enter it. If the ranks add up no count, one short run changes the outputs for the repeated
//! samples, to see whether the figures change. If the script gathers its results, it is a remark.

use crate::Result;
use crate::compare::Side;
use crate::diagnose::case::{Case, Claim, Occasion};
use crate::diagnose::observations::claims::observed;
use crate::diagnose::observations::{Fact, RankFact, RepeatedSamples};
use crate::finding::{Cause, Description, Explanation, Fix};
use crate::state::Component;
use crate::support::text::{count, grouped, list};

impl Cause {
    pub(crate) const PADDED_EVALUATION: Self = Self::new(&Description {
        id: "padded-evaluation",
        title: "the evaluation counted some samples twice",
        signature: "The same data was evaluated, and one side counted some of its samples twice. In \
            a script, the ranks' shares of an evaluation overlap, and they add up their figures.",
        meaning: "A distributed sampler repeats the first few samples so that every replica gets \
            the same number. That is harmless in training. In an evaluation the repeated samples \
            count twice, so the loss and accuracy depend on the number of GPUs.",
        fix: Fix::ByFramework {
            torch: "Shard with `Subset(data, range(rank, len(data), world_size))` and \
                all-reduce sums and counts, or drop the repeats by index after gathering.",
            mxnet: "Use `last_batch=\"keep\"` and `even_split=False`. With a `DataIter`, leave \
                out the last `batch.pad` rows.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    if let Some(claim) = in_script(case) {
        return Ok(Some(claim));
    }
    let Occasion::Pass(passes) = case.occasion else { return Ok(None) };
    let mut samples = Side::BOTH.map(|side| passes.samples(side));
    let counted = samples.each_ref().map(Vec::len);
    for samples in &mut samples {
        samples.sort_unstable();
        samples.dedup();
    }
    if !passes.evaluation || counted[0] == counted[1] || samples[0] != samples[1] {
        return Ok(None);
    }
    let (side, size) = (Side::with_larger(counted), samples[0].len());
    let tensors = case.take_all(&[Component::Outputs]);
    let evidence = format!(
        "{} evaluated {}, but the data has {}: {} were repeated to fill {} evenly. {} evaluated {}.",
        case.labels[side],
        count(counted[side], "sample"),
        grouped(size),
        grouped(counted[side] - size),
        count(passes.parts(side).len(), "replica"),
        case.labels[side.other()],
        grouped(counted[side.other()]),
    );
    Ok(Some(Claim { evidence, tensors }))
}

fn in_script(case: &mut Case) -> Option<Claim> {
    let (at, RepeatedSamples { ranks, distinct, repeated, site, are_summed }) =
        observed!(case.observations, Fact::Ranks(RankFact::RepeatedSamples(found)) => found)
            .next()?;
    let evidence = format!(
        "At {site}, {ranks} ranks evaluate {} where the data has {}. To make their shares equal, \
         the sampler repeats index {}.",
        count(distinct + repeated.len(), "sample"),
        grouped(*distinct),
        list(repeated.iter().map(u64::to_string), 4)
    );
    if !are_summed {
        let evidence = format!("{evidence} That is harmless only if the script drops the repeats.");
        case.remarks.push(Explanation::new(Cause::PADDED_EVALUATION, evidence));
        return None;
    }
    let claim = Claim::of_tensors(at, &["data.evaluation".into()], "has samples twice", evidence);
    Some(claim.and(Some("The ranks then add up their figures.")))
}

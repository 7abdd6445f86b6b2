//! The random generators lost their place.

use super::reduction_order;
use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::observations::claims::{inputs_of_different_loss, observed};
use crate::diagnose::observations::{At, Fact, Generator, Inputs};
use crate::diagnose::restoration::{after_load, not_restored};
use crate::finding::{Cause, Description, Explanation, Fix};
use crate::state::Component;
use crate::support::text::listed;

impl Cause {
    pub(crate) const RNG_NOT_RESTORED: Self = Self::new(&Description {
        id: "rng-not-restored",
        title: "the random generators lost their place",
        signature: "A generator's state is absent, as in a fresh start, or otherwise not what was \
            saved.",
        meaning: "Seeding again replays the first steps' dropout masks and augmentations; not \
            seeding gives new ones. The run is usually as good, but it is another run, and that \
            hides any real fault from a comparison. Each rank, and each of Python, NumPy, torch \
            and CUDA, has its own generator.",
        fix: Fix::ByFramework {
            torch: "On each rank, save `torch.get_rng_state()`, `torch.cuda.get_rng_state()`, \
                `np.random.get_state()` and `random.getstate()`. Set them last of all when you \
                resume.",
            mxnet: "MXNet's generator cannot be saved. Call `mx.random.seed` with a seed made \
                from the epoch, at every epoch of every run, and save NumPy's and Python's states.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let state = not_restored(case, Component::Rng)?;
    let observations = after_load(case);
    let in_forward = inputs_of_different_loss(observations)
        .find_map(|(at, inputs)| in_forward(case, at, inputs));
    if let Some(claim) = Claim::joined([state, in_forward]) {
        return Ok(Some(claim.and(misplaced_evaluation(case))));
    }
    let is_rounding = reduction_order::observed_rounding(case).is_some();
    let has_diverged =
        observed!(observations, Fact::Diverged(_) => ()).next().is_some() && !is_rounding;
    let mut inputs = observed!(observations, Fact::Inputs(inputs) => inputs);
    if has_diverged {
        let only_generators =
            case.all.is_empty() && inputs.clone().all(|(_, inputs)| inputs.batch.is_none());
        return Ok(inputs.filter(|_| only_generators && case.named.is_empty()).find_map(
            |(at, inputs)| {
                let used: Vec<_> =
                    inputs.generators.iter().filter(|one| one.used_in_step).collect();
                lost(at, inputs, &used)
            },
        ));
    }
    // Each iterator of a DataLoader draws a seed from its own generator or torch's, needed or not.
    let is_in_use = |one: &Generator| one.used_by_forward || !(one.name == "torch" || one.shuffles);
    if let Some((_, inputs)) = inputs.find(|(_, inputs)| inputs.generators.iter().any(is_in_use)) {
        let evidence = format!(
            "The state of {} differs after the resume, with no effect on this run's training.",
            Generator::names(&inputs.generators)
        );
        case.remarks.push(Explanation::new(Cause::RNG_NOT_RESTORED, evidence));
    }
    Ok(None)
}

fn in_forward(case: &Case, at: At, inputs: &Inputs) -> Option<Claim> {
    let generators = inputs.relevant_generators();
    if !generators.is_empty() {
        // `one-replica-kept` has taken those that are all rank 0's.
        let is_rank_0s = generators.iter().all(|one| one.is_as_on_rank_0);
        return lost(at, inputs, &generators).filter(|_| !is_rank_0s);
    }
    let same_samples = inputs.batch.as_ref()?.same_samples == Some(true);
    if !same_samples || !inputs.persistent_workers || !case.all.is_empty() {
        return None;
    }
    let evidence = format!(
        "In {at}, the same samples have different contents, but the generators that were watched match."
    );
    Some(Claim::observed(at, "data.batch", evidence).and(about_workers(inputs)))
}

fn lost(at: At, inputs: &Inputs, generators: &[&Generator]) -> Option<Claim> {
    let name = format!("rng.{}", generators.first()?.name);
    let names = Generator::names(generators.iter().copied());
    let batch = if inputs.batch.is_some() { ", and so does the batch" } else { "" };
    let evidence = format!("At the start of {at}, the state of {names} differs{batch}.");
    let origin = match generators.iter().find_map(|one| Some((&one.name, one.set_at.as_ref()?))) {
        Some((name, site)) => Some(format!(
            "{site} did set `{name}`: to a different state, or before something else drew from it. \
             Building a model does, and so does each new iterator of a DataLoader."
        )),
        None if generators.iter().all(|one| one.is_as_at_start) => {
            Some("It is as in a fresh start.".into())
        }
        None => None,
    };
    Some(Claim::observed(at, name, evidence).and(origin).and(about_workers(inputs)))
}

/// It is a fault of its own: the generators would still differ once they are restored.
fn misplaced_evaluation(case: &Case) -> Option<String> {
    let (_, (site, generators, is_extra)) = observed!(case.observations,
        Fact::MisplacedEvaluation { site, generators, is_extra } => (site, generators, *is_extra))
    .next()?;
    let names = listed(generators, 4);
    Some(if is_extra {
        format!(
            "The resumed run also evaluates after the load, at {site}, and that draws from {names}. \
             The straight run does not evaluate between its save and that step: skip this \
             evaluation, or set the generators after it."
        )
    } else {
        format!(
            "The straight run also evaluates after its save, at {site}, and that draws from \
             {names}. The resumed run does not: save after the evaluation."
        )
    })
}

fn about_workers(inputs: &Inputs) -> Option<&'static str> {
    inputs.persistent_workers.then_some(
        "The loader's persistent workers are seeded once, when it starts, and no checkpoint holds \
         their generators. Turn `persistent_workers` off, or seed each sample from its index and epoch.",
    )
}

//! The training draws the same random numbers again.
//!
//! A generator goes back, a shuffled epoch repeats its order, or two of a loader's workers begin
//! with the same numbers, in one epoch or in two. A fixed seed for validation that is undone
//! passes. So do a seed for each sample, and a batch that is replayed on purpose.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::observations::claims::observed;
use crate::diagnose::observations::{Fact, TrainingFact};
use crate::finding::{Cause, Description, Fix};
use crate::support::text::count;

impl Cause {
    pub(crate) const RANDOMNESS_REPEATS: Self = Self::new(&Description {
        id: "randomness-repeats",
        title: "the training draws the same random numbers again",
        signature: "A generator that the training draws from returns to an earlier state while \
            the weights go on, or a shuffled epoch has the order of the one before.",
        meaning: "The model then sees the same batches, noise or dropout masks again and again, \
            and overfits to them. The usual reason is a fixed seed for validation that is never \
            undone, or a sampler that is not told the epoch.",
        fix: Fix::Anywhere(
            "Seed once, at the start. Where other code needs a fixed seed, give it its own \
                `torch.Generator`, or run it inside `torch.random.fork_rng()`.",
        ),
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    Ok(Claim::joined([generator(case), in_workers(case), order(case)]))
}

fn generator(case: &Case) -> Option<Claim> {
    let (at, (generator, earlier, &times, site)) = observed!(case.observations,
        Fact::Training(TrainingFact::GeneratorReturns { generator, earlier, times, site })
            => (generator, earlier, times, site))
    .next()?;
    let evidence = format!(
        "The generator `{generator}` enters {at} in the state that it had in step {}.",
        earlier + 1
    );
    let name = format!("rng.{generator}").into();
    let claim = Claim::of_tensors(at, &[name], "returns to an earlier state", evidence);
    let times = (times > 1).then(|| format!("It goes back {times} times in all."));
    Some(claim.and(times).and(site.as_ref().map(|site| format!("It is set at {site}."))))
}

fn in_workers(case: &Case) -> Option<Claim> {
    let (at, (generator, [own, other], earlier)) = observed!(case.observations,
        Fact::Training(TrainingFact::WorkerRepeats { generator, workers, earlier })
            => (generator, workers, earlier))
    .next()?;
    let evidence = format!(
        "For the batch of {at}, worker {own} of the loader drew the numbers from `{generator}` that \
         worker {other} drew for step {}. Workers start anew in each epoch, with a copy of the data \
         set. In `worker_init_fn`, seed it from `torch.initial_seed()`, which is new each time.",
        earlier + 1
    );
    Some(Claim::of_tensors(
        at,
        &[format!("rng.{generator}").into()],
        "repeats in the workers",
        evidence,
    ))
}

fn order(case: &Case) -> Option<Claim> {
    let (at, (class, &samples, has_set_epoch)) = observed!(case.observations,
        Fact::Training(TrainingFact::OrderRepeats { class, samples, has_set_epoch, .. })
            => (class, samples, has_set_epoch))
    .next()?;
    let evidence = format!(
        "From {at}, a {class} that should shuffle gives its {} in the order of the epoch before.",
        count(samples, "sample")
    );
    let claim = Claim::of_tensors(at, &["data.order".into()], "repeats", evidence);
    Some(claim.and(has_set_epoch.then_some("Call its `set_epoch(epoch)` before each epoch.")))
}

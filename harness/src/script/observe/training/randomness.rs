//! Random numbers and orders that the training has had before.

use std::collections::HashMap;

use crate::diagnose::observations::TrainingFact;
use crate::script::recording::{Kind, Part, Pass, Rank, Sign, Trait, signs};

/// With fewer samples, two shuffles may agree by chance.
const MIN_SAMPLES: usize = 12;

/// A batch may be fetched so many passes before it is used.
const MAX_AHEAD: usize = 64;

pub fn generator(rank: &Rank) -> Option<(usize, TrainingFact)> {
    let generators = rank.objects.values().filter(|one| one.kind == Kind::Generator);
    generators.map(|one| &one.name).find_map(|generator| {
        let returns = returns(rank, generator);
        let &(pass, earlier) = returns.first()?;
        // A script may begin a second phase with the seed of the first.
        if returns.len() == 1 && earlier == 0 {
            return None;
        }
        let mut site = signs!(rank, Sign::Seeded { before, generator: name, site }
            if *before == pass && name == generator => site.clone());
        let fact = TrainingFact::GeneratorReturns {
            generator: generator.clone(),
            earlier: rank.passes[earlier].steps,
            times: returns.len(),
            site: site.next(),
        };
        Some((pass, fact))
    })
}

/// Each pass at which a generator that is in use goes back, and the pass whose state it has then.
fn returns(rank: &Rank, generator: &str) -> Vec<(usize, usize)> {
    let passes = &rank.passes;
    let state = |pass: usize| passes.get(pass)?.digest(Part::Generator, generator);
    // One change alone may come from an evaluation, or from a loader's new iterator.
    let changes = |pass: usize| state(pass + 1).is_some_and(|next| Some(next) != state(pass));
    let is_drawn =
        |pass: usize| passes[pass].has_used(generator) || changes(pass) && changes(pass + 1);
    let (mut first_seen, mut found, mut before) = (HashMap::new(), Vec::new(), None);
    for pass in 0..passes.len() {
        let Some(now) = state(pass) else { continue };
        let earlier = *first_seen.entry(now).or_insert(pass);
        let goes_on = before.replace(earlier).is_some_and(|before| before + 1 == earlier);
        if earlier < pass
            && !goes_on
            && is_drawn(earlier)
            && !is_replay(rank, &passes[pass], &passes[earlier])
        {
            found.push((pass, earlier));
        }
    }
    found
}

/// The script goes back on purpose: with its weights, as after a warm-up or for another fold, or to
/// take one batch through the model twice, as sharpness-aware training does.
fn is_replay(rank: &Rank, pass: &Pass, earlier: &Pass) -> bool {
    let mut differing = pass.differing(earlier, Part::Parameters);
    !differing.any(|model| rank.has(model, Trait::Trained))
        || (pass.index == earlier.index + 1 && pass.batch == earlier.batch)
}

/// The first worker that draws for its training batch what another worker drew, in any epoch.
pub fn in_workers(rank: &Rank) -> Option<(usize, TrainingFact)> {
    let mut seen = HashMap::new();
    signs!(rank, Sign::WorkerDraws(one) => one).find_map(|own| {
        let has_batch = |pass: &&Pass| {
            pass.fetch.as_ref().is_some_and(|fetch| fetch.indices.as_ref() == Some(&own.indices))
        };
        let pass = rank.passes.iter().skip(own.before).take(MAX_AHEAD).find(has_batch)?;
        own.draws.iter().find_map(|draws| {
            let (earlier, other) = *seen.entry(draws).or_insert((pass, own));
            // A data set may seed a generator for each sample, and then ends as its last sample does.
            let is_repeat = other.last_index != own.last_index && !is_replay(rank, pass, earlier);
            is_repeat.then(|| {
                let (generator, workers) = (draws.0.clone(), [own.worker, other.worker]);
                (
                    pass.index,
                    TrainingFact::WorkerRepeats { generator, workers, earlier: earlier.steps },
                )
            })
        })
    })
}

/// The first shuffled epoch of the training that has the order of the one before.
pub fn order(rank: &Rank) -> Option<(usize, TrainingFact)> {
    let mut latest = HashMap::new();
    let mut epochs =
        rank.epochs.iter().filter(|one| one.start < one.before && one.samples >= MIN_SAMPLES);
    epochs.find_map(|epoch| {
        let class = epoch.shuffled_by.clone()?;
        let earlier = latest.insert((&epoch.shuffled_by, epoch.samples), epoch)?;
        let [pass, other] = [epoch, earlier].map(|one| rank.passes.get(one.start));
        // Two loaders that are read side by side may be shuffled alike on purpose.
        if earlier.order != epoch.order
            || earlier.before > epoch.start
            || is_replay(rank, pass?, other?)
        {
            return None;
        }
        let sampler = rank.objects.values().find(|one| one.class == class);
        let fact = TrainingFact::OrderRepeats {
            sampler: sampler.map_or(class.clone(), |one| one.name.clone()),
            class,
            samples: epoch.samples,
            has_set_epoch: pass?.fetch.as_ref().is_some_and(|fetch| fetch.epoch.is_some()),
        };
        Some((epoch.start, fact))
    })
}

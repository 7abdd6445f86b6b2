//! The state that enters the first resumed step, where a lost part is still easy to see.

use std::collections::HashSet;

use super::loads;
use crate::Result;
use crate::compare::{Criteria, Pairing};
use crate::diagnose::observations::{Evidence, Fact, Observation, Relation, Stage};
use crate::script::alignment::{Alignment, PassPair};
use crate::script::recording::states::Store;
use crate::script::recording::{Kind, Part, Pass, Rank, Recording, Trait, Value};
use crate::state::{Array, Component, Name, State};

/// How much of the state is compared. A wider scope includes what is usually harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// What is a fault wherever it differs.
    Persistent,
    /// Also the gradients that earlier passes have left. A GAN's are stale, and cleared before use.
    Accumulated,
    /// Instead, what matters only if a forward pass differs: modes, and copies that it calls.
    ReadByForward,
    /// Also what DDP should overwrite, and buffers that are never saved.
    All,
}

impl Scope {
    /// The scope that fits how the training diverges, and a wider one for when that explains nothing.
    pub fn to_explain(alignment: Alignment) -> (Self, Option<Self>) {
        match alignment.divergence() {
            Some((_, Stage::Forward)) => (Self::ReadByForward, Some(Self::All)),
            Some((_, Stage::Stepping | Stage::Gradients)) => {
                (Self::Persistent, Some(Self::Accumulated))
            }
            _ => (Self::Persistent, None),
        }
    }
}

/// Both runs' states at the start of the alignment. `full` is a fresh run that stored its own.
pub fn evidence(alignment: Alignment, full: &Recording, scope: Scope) -> Result<Evidence> {
    let mut evidence = Evidence::new(Relation::Resumed, full.ranks.len());
    evidence.steps_done = alignment.at_start().steps_done;
    let mut store = Store::new(&full.store);
    // The state of such an optimizer has no parameters' names to be compared under.
    let is_unattached = loads::is_optimizer_unattached(alignment);
    for mut pair in alignment.across_ranks(0) {
        pair.expected = &full.ranks[pair.replica].passes[alignment.from];
        let (rank, passes) = (pair.rank, [pair.actual, pair.expected]);
        // An object that one run lacks is a leftover, such as the dictionary that was loaded.
        let is_shared = |object: &str| passes.iter().all(|pass| pass.knows(object));
        let objects = rank.objects.keys().map(String::as_str).filter(|object| is_shared(object));
        let compared: HashSet<_> =
            objects.filter(|object| is_in_scope(alignment, pair, object, scope)).collect();
        let is_compared = |value: &&Value| {
            let part_is_compared = match value.part {
                Part::PendingGradients => scope == Scope::Accumulated,
                Part::OptimizerState => !is_unattached,
                Part::Devices => false,
                _ => true,
            };
            part_is_compared && compared.contains(&*value.object)
        };
        for (state, pass) in evidence.states.iter_mut().zip(passes) {
            let values = || pass.values.iter().flatten().filter(is_compared);
            let tensors = &mut state.replicas[pair.replica];
            *tensors = rank.tensors(values(), &mut store);
            if scope >= Scope::ReadByForward {
                tensors.extend(modes(rank, pass, is_shared));
            }
            let is_broadcast = |value: &&Value| {
                value.part == Part::Buffers && rank.has(&value.object, Trait::Broadcast)
            };
            evidence
                .overwritten
                .extend(values().filter(is_broadcast).map(|value| rank.name(value)));
        }
        evidence.observations.extend(observations(pair, scope));
    }
    if !evidence.overwritten.is_empty() {
        evidence.overwritten.extend(averages_of_own_buffers(&evidence.states[1])?);
        // A BatchNorm layer in training does not read its statistics; other layers may read theirs.
        evidence.overwritten.retain(|name| scope < Scope::All || name.role().is_statistic());
    }
    Ok(evidence)
}

/// What the states cannot show.
fn observations(pair: PassPair, scope: Scope) -> Vec<Observation> {
    let mut facts = Vec::new();
    let is_expected = |own: &&Value| {
        values(pair.expected, Part::Devices)
            .any(|one| (&one.key, &one.bytes) == (&own.key, &own.bytes))
    };
    if let Some(value) = values(pair.actual, Part::Devices).find(|own| !is_expected(own)) {
        let device = String::from_utf8_lossy(&value.bytes).into_owned();
        facts.push(Fact::WrongDevice { tensor: pair.rank.name(value), device });
    }
    if scope == Scope::Accumulated && values(pair.expected, Part::PendingGradients).next().is_some()
    {
        facts.push(Fact::InsideAccumulation);
    }
    let modules: Vec<_> =
        pair.expected.differing(pair.actual, Part::UnsavedBuffers).map(String::from).collect();
    if scope == Scope::All && !modules.is_empty() {
        facts.push(Fact::UnsavedBuffers { modules });
    }
    facts.into_iter().map(|fact| pair.observe(fact)).collect()
}

fn values(pass: &Pass, part: Part) -> impl Iterator<Item = &Value> {
    pass.values.iter().flatten().filter(move |value| value.part == part)
}

fn is_in_scope(alignment: Alignment, pair: PassPair, object: &str, scope: Scope) -> bool {
    if pair.rank.is_plain_copy(object, pair.expected) {
        scope >= Scope::ReadByForward && pair.actual.copies_called.iter().any(|name| name == object)
    } else if pair.rank.objects[object].class == "LambdaLR" {
        // Its function may be built to begin at the resumed step, so only its results count.
        let mut updates = alignment.pairs().flat_map(PassPair::updates);
        updates
            .any(|[actual, expected]| actual.different_hyperparameters(expected).next().is_some())
    } else {
        true
    }
}

fn modes(rank: &Rank, pass: &Pass, is_shared: impl Fn(&str) -> bool) -> Vec<(Name, Array)> {
    let modes = pass.digests.get(&Part::Mode).into_iter().flatten().filter(|(object, _)| {
        is_shared(object)
            && (rank.kind(object) == Some(Kind::Model) || pass.copies_called.contains(object))
    });
    modes.map(|(object, mode)| (format!("mode.{object}").into(), Array::text(mode))).collect()
}

/// An averaged copy takes its buffers from its own rank's model, and only rank 0's is ever saved.
fn averages_of_own_buffers(state: &State) -> Result<Vec<Name>> {
    let is_average = |name: &Name| name.component() == Component::Ema;
    let among_ranks =
        Pairing::within(state).compare_names(is_average, &Criteria::default(), &())?;
    Ok(among_ranks.differences.into_iter().map(|tensor| tensor.name).collect())
}

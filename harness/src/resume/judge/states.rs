//! What two runs stored whole, as states under the names that the rules know.

use std::collections::HashSet;

use super::timeline::{Moment, Timeline};
use crate::Result;
use crate::compare::{Criteria, Pairing};
use crate::resume::record::{Kind, Part, Pass, Rank, Record, Store, Trait, Value};
use crate::state::{Array, Component, Name, Placement, Role, State, Tensors};

/// How much of the state is compared. A wider scope takes in what is usually harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// What is a fault wherever it differs.
    Lasting,
    /// Also the gradients that earlier passes have left. A GAN's are stale, and cleared before use.
    Accumulated,
    /// Instead, what matters only if a forward pass shows it.
    Felt,
    /// Also what DDP should overwrite, and buffers that are never saved.
    All,
}

/// The actual and the expected state entering a timeline's first pass.
pub struct Entering {
    pub states: [State; 2],
    /// The tensors that DDP replaces with rank 0's, and those that follow them.
    overwritten: HashSet<Name>,
}

impl Entering {
    /// Without what is overwritten before it is used.
    pub fn in_effect(&self) -> [State; 2] {
        let mut states = self.states.clone();
        for tensors in states.iter_mut().flat_map(|state| &mut state.replicas[1..]) {
            tensors.retain(|name, _| !self.overwritten.contains(name));
        }
        states
    }
}

pub fn entering(timeline: Timeline, whole: &Record, scope: Scope) -> Result<Entering> {
    let mut store = Store::new(&whole.store);
    let mut states = [State::default(), State::default()];
    let mut overwritten = HashSet::new();
    for at in timeline.across_ranks(0) {
        let passes = [at.actual, &whole.ranks[at.place].passes[timeline.from]];
        // An object that one run lacks is a leftover, such as the dictionary that was loaded.
        let is_shared = |object: &str| passes.iter().all(|pass| pass.knows(object));
        let objects = at.rank.objects.keys().map(String::as_str).filter(|object| is_shared(object));
        let compared: HashSet<_> = objects
            .filter(|object| {
                scope_of(timeline, Moment { expected: passes[1], ..at }, object)
                    .is_some_and(|least| scope >= least)
            })
            .collect();
        let is_compared = |value: &&Value| {
            compared.contains(&*value.object)
                && (value.part != Part::Pending || scope == Scope::Accumulated)
        };
        for (state, pass) in states.iter_mut().zip(passes) {
            let mut tensors = Tensors::new();
            for value in pass.values.iter().flatten().filter(is_compared) {
                let name = name(at.rank, value);
                if value.part == Part::Buffers && at.rank.has(&value.object, Trait::Broadcast) {
                    overwritten.insert(name.clone());
                }
                tensors.insert(name, store.array(value));
            }
            if scope >= Scope::Felt {
                tensors.extend(
                    modes(at.rank, pass)
                        .filter(|(object, ..)| is_shared(object))
                        .map(|(_, name, mode)| (name, mode)),
                );
            }
            state.replicas.push(tensors);
        }
    }
    if !overwritten.is_empty() {
        overwritten.extend(averages_of_own_buffers(&states[1])?);
        // A BatchNorm layer in training does not read its statistics; other layers may read theirs.
        overwritten.retain(|name| scope < Scope::All || name.role().is_statistic());
    }
    Ok(Entering { states, overwritten })
}

/// Each side's values, as one replica.
pub fn of_values(record: &Record, rank: &Rank, sides: [&[Value]; 2]) -> [State; 2] {
    let mut store = Store::new(&record.store);
    sides.map(|values| {
        State::single(values.iter().map(|value| (name(rank, value), store.array(value))).collect())
    })
}

/// The narrowest scope that takes an object in.
fn scope_of(timeline: Timeline, at: Moment, object: &str) -> Option<Scope> {
    match at.rank.objects.get(object) {
        Some(_) if at.rank.is_plain_copy(object, at.expected) => {
            at.actual.consulted.iter().any(|name| name == object).then_some(Scope::Felt)
        }
        // Its function may be built to begin at the resumed step.
        Some(scheduler)
            if scheduler.class == "LambdaLR" && !timeline.moments().any(has_other_settings) =>
        {
            None
        }
        _ => Some(Scope::Lasting),
    }
}

fn has_other_settings(at: Moment) -> bool {
    at.updates().any(|[actual, expected]| actual.other_settings(expected).next().is_some())
}

fn modes<'a>(rank: &'a Rank, pass: &'a Pass) -> impl Iterator<Item = (&'a str, Name, Array)> {
    let modes = pass.marks.get(&Part::Mode).into_iter().flatten();
    let modes = modes.filter(move |(object, _)| {
        rank.kind(object) == Some(Kind::Model) || pass.consulted.contains(object)
    });
    modes
        .map(|(object, mode)| (object.as_str(), format!("mode.{object}").into(), Array::text(mode)))
}

/// An averaged copy takes its buffers from its own rank's model, and only rank 0's is ever saved.
fn averages_of_own_buffers(state: &State) -> Result<Vec<Name>> {
    let is_average = |name: &Name| name.component() == Component::Ema;
    let among_ranks =
        Pairing::within(state).compare_names(is_average, &Criteria::default(), &())?;
    Ok(among_ranks.differences.into_iter().map(|tensor| tensor.name).collect())
}

/// The script's name for the object comes in where there are several of its kind.
fn name(rank: &Rank, value: &Value) -> Name {
    let kind = rank.kind(&value.object).unwrap_or(Kind::Model);
    let is_alone =
        rank.objects.values().filter(|one| family(one.kind) == family(kind)).count() == 1;
    let object = if is_alone && kind != Kind::Parameter { "" } else { &value.object };
    let words = match value.part {
        Part::Gradients if kind == Kind::Optimizer => ["grad", "", &value.key, ""],
        Part::Gradients => ["grad", object, &value.key, ""],
        Part::Pending => ["optimizer", object, &value.key, "grad"],
        Part::Buffers if kind == Kind::Model && !Role::of(&value.key).is_statistic() => {
            ["statistics", object, &value.key, ""]
        }
        _ => [family(kind), object, &value.key, ""],
    };
    let mut name =
        Name::from(words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join("."));
    if rank.has(&value.object, Trait::Sharded) {
        name.info.placement = Placement::Sharded;
    }
    name
}

/// The first word of the names of an object's tensors.
pub fn family(kind: Kind) -> &'static str {
    match kind {
        Kind::Model | Kind::Parameter => "model",
        Kind::Average | Kind::Shadow => "ema",
        Kind::Optimizer => "optimizer",
        Kind::Scheduler => "scheduler",
        Kind::Scaler => "scaler",
        Kind::Sampler => "data",
        Kind::Generator => "rng",
    }
}

//! The right values are under the wrong names.

use crate::Result;
use crate::compare::{Difference, Values};
use crate::diagnose::case::{Case, Claim, constant, owner};
use crate::finding::{Cause, Description, Fix};
use crate::state::{Array, Component};
use crate::support::text::count;
use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

impl Cause {
    pub(crate) const PERMUTED: Self = Self::new(&Description {
        id: "permuted",
        title: "the right values are under the wrong names",
        signature: "Tensors hold, bit for bit, what the other side holds under different names. \
            Constant tensors do not count as evidence.",
        meaning: "Something matched tensors by position and not by name. An optimizer's \
            `load_state_dict` does this: if two parameters of the same shape swap places, each \
            silently gets the other's state. So does code that sorts per-layer files as text, \
            where `10` comes before `2`.",
        fix: Fix::ByFramework {
            torch: "Give the optimizer its parameters in the same order as the run that saved it, \
                never from a `set`. Match layers by `state_dict()` name, and sort numbered names \
                as numbers.",
            mxnet: "Load by name with `load_parameters`. Build the `Trainer` from the same \
                `collect_params()` as the run that saved, since `load_states` goes by index.",
        },
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    if !case.may_be_converted() || case.open.is_empty() || case.all.len() < 2 {
        return Ok(None);
    }
    let moves = moves(case)?;
    if moves.is_empty() {
        return Ok(None);
    }
    let [subject, reference] = case.labels;
    let example = format!("its `{}` is the other's `{}`", moves[0].0.name, moves[0].1.name);
    let evidence = format!(
        "{subject} has {} of {reference} under different names, bit for bit. For example, {example}.",
        count(moves.len(), "tensor"),
    );
    let mut names: Vec<_> =
        moves.iter().map(|(to, from)| [to.name.clone(), from.name.clone()]).collect();
    // Counters and other constants that moved with their layer are no evidence, but have this cause.
    let layers: HashMap<_, _> =
        moves.iter().map(|(to, from)| (owner(&to.name), owner(&from.name))).collect();
    for difference in &case.open {
        let layer = owner(&difference.name);
        let Some(from) = layers.get(layer) else { continue };
        let from = format!("{from}{}", &difference.name[layer.len()..]);
        if let [Some(array), _] = case.arrays(difference)
            && let [_, Some(source)] = case.pairing.arrays(&from, difference.pairs[0])
            && constant(array)?.is_some()
            && case.same_values(array, source)?
        {
            names.push([difference.name.clone(), from.into()]);
        }
    }
    // A name whose tensor moved is explained only if no other tensor took its place.
    let vacant = |name: &str| !case.pairing.states[0].replicas[0].contains_key(name);
    let moved: HashSet<_> = names
        .into_iter()
        .flat_map(|[to, from]| [Some(to), vacant(&from).then_some(from)])
        .flatten()
        .collect();
    Ok(Some(Claim { evidence, tensors: case.take(|tensor| moved.contains(&tensor.name)) }))
}

/// Pairs each open tensor of the subject with a differently named, equal tensor of the reference.
fn moves<'a>(case: &'a Case) -> Result<Vec<(&'a Difference, &'a Difference)>> {
    let mut sources: HashMap<u64, Vec<(&Difference, &Array)>> = HashMap::new();
    for difference in case.all {
        if let [_, Some(array)] = case.arrays(difference) {
            let key = fingerprint(case, difference.component(), array)?;
            sources.entry(key).or_default().push((difference, array));
        }
    }
    let mut moves = Vec::new();
    for difference in &case.open {
        let [Some(array), _] = case.arrays(difference) else { continue };
        let Some(sources) = sources.get(&fingerprint(case, difference.component(), array)?) else {
            continue;
        };
        let mut others = sources.iter().filter(|(from, _)| from.name != difference.name).peekable();
        if others.peek().is_none() || constant(array)?.is_some() {
            continue;
        }
        for (from, source) in others {
            if case.same_values(array, source)? {
                moves.push((difference, *from));
                break;
            }
        }
    }
    Ok(moves)
}

/// A hash of an array's shape and first values, so that few pairs are read in full. It includes the
/// component, since an EMA that equals the model is a different fault.
fn fingerprint(case: &Case, component: Component, array: &Array) -> Result<u64> {
    let mut hasher = DefaultHasher::new();
    (component.is_model() || component == Component::Other, array.shape()).hash(&mut hasher);
    (component == Component::Ema).hash(&mut hasher);
    for &value in Values::of(array)?.next_block()? {
        let value = case.narrow(value);
        if !value.is_nan() {
            value.to_bits().hash(&mut hasher);
        }
    }
    Ok(hasher.finish())
}

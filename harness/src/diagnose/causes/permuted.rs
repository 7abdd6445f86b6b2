//! The right values are under the wrong names.

use std::collections::{HashMap, HashSet};

use crate::Result;
use crate::diagnose::case::{Case, Claim, Occasion, constant, owner};
use crate::diagnose::counters::different_steps;
use crate::diagnose::moves::moves;
use crate::finding::{Cause, Description, Fix};
use crate::support::text::count;

impl Cause {
    pub(crate) const PERMUTED: Self = Self::new(&Description {
        id: "permuted",
        title: "the right values are under the wrong names",
        signature: "Tensors hold, bit for bit, what the other side holds under different names. \
            Constant tensors, texts and Python's numbers do not count as evidence.",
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
    let moves = moves(case, &case.open, case.all)?;
    let mut moves: Vec<_> = moves.into_iter().map(|one| (one.to, one.from)).collect();
    // A later checkpoint may keep earlier weights, such as the best ones. Only an exchange counts.
    if matches!(case.occasion, Occasion::Unknown) && different_steps(case)?.is_some() {
        let filled: HashSet<_> = moves.iter().map(|(to, _)| &to.name).collect();
        moves.retain(|(_, from)| filled.contains(&from.name));
    }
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

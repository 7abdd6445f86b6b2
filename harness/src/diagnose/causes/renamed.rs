//! The same tensors have different names.

use std::collections::{HashMap, HashSet};

use crate::Result;
use crate::checkpoint::{Rename, propose};
use crate::compare::{Difference, Gap, identical};
use crate::diagnose::case::{Case, Claim, Occasion};
use crate::diagnose::moves::moves;
use crate::finding::{Cause, Description, Fix};
use crate::state::{Array, DType};
use crate::support::text::{count, grouped, listed};

impl Cause {
    pub(crate) const RENAMED: Self = Self::new(&Description {
        id: "renamed",
        title: "the same tensors have different names",
        signature: "Tensors whose names are on one side only hold the values of tensors whose \
            names are on the other side only. Constant tensors do not count as evidence.",
        meaning: "The model was converted to another library's names, or its code was \
            reorganized. Equal values do not prove that each tensor went to the right layer: only \
            a comparison by name shows that.",
        fix: Fix::Anywhere(
            "Check that the proposed rules are what the conversion should do, and run `diff` \
            again with them. A swapped or rounded layer then shows by its name.",
        ),
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let [ours, theirs] = [Gap::OnlyInSubject, Gap::OnlyInReference]
        .map(|gap| Vec::from_iter(case.open.iter().filter(|tensor| tensor.gap == gap).cloned()));
    if !matches!(case.occasion, Occasion::Unknown) || ours.is_empty() || theirs.is_empty() {
        return Ok(None);
    }
    let known = case.rounded_to;
    case.rounded_to = known.or(cast(case, [&ours, &theirs]));
    let moves = moves(case, &ours, &theirs);
    case.rounded_to = known;
    let moves = moves?;
    let Some(first) = moves.first() else { return Ok(None) };

    let by_name: HashMap<&str, _> = theirs.iter().map(|tensor| (&*tensor.name, tensor)).collect();
    let examples = moves.iter().filter(|one| one.is_unique);
    let examples: Vec<_> = examples.map(|one| [&*one.to.name, &*one.from.name]).collect();
    let rules = propose(&examples, &by_name.keys().copied().collect());
    let by_value: HashMap<_, _> = moves.iter().map(|one| (&one.to.name, one.from)).collect();
    let (mut equal, mut unequal, mut taken) = (Vec::new(), Vec::new(), HashSet::new());
    for tensor in &ours {
        let name = Rename::apply_all(&rules, &tensor.name, |name| by_name.contains_key(name));
        let partner = name.map(|name| by_name[name.as_str()]);
        let partner = partner.or_else(|| by_value.get(&tensor.name).copied());
        let Some(partner) = partner.filter(|partner| taken.insert(&partner.name)) else { continue };
        let ([Some(a), _], [_, Some(b)]) = (case.arrays(tensor), case.arrays(partner)) else {
            continue;
        };
        let list = if identical(a, b)? { &mut equal } else { &mut unequal };
        list.push([tensor.clone(), partner.clone()]);
    }

    let [subject, reference] = case.labels;
    let mut evidence = format!(
        "{subject} has {} of {reference} under different names. For example, its `{}` is the other's `{}`.",
        count(moves.len(), "tensor"),
        first.to.name,
        first.from.name
    );
    if !unequal.is_empty() {
        evidence += &format!(
            " With the proposed rules, {} of {} pairs still differ: {}.",
            grouped(unequal.len()),
            grouped(equal.len() + unequal.len()),
            listed(unequal.iter().map(|[tensor, _]| &tensor.name), 3)
        );
    }
    case.renames = rules;
    // What still differs is not missing. Nor is it claimed, so allowing this cause does not pass it.
    case.close(&unequal.concat());
    case.close(&equal.concat());
    let tensors = if equal.is_empty() { vec![first.to.clone()] } else { equal.concat() };
    Ok(Some(Claim { evidence, tensors }))
}

/// The narrowest floating-point type, if only one side has it: a conversion may cast too.
fn cast(case: &Case, sides: [&[Difference]; 2]) -> Option<DType> {
    let [ours, theirs] = sides.map(|tensors| {
        let arrays = tensors.iter().flat_map(|tensor| case.arrays(tensor)).flatten();
        let weights = arrays.filter(|array| array.may_be_weight());
        weights.map(Array::dtype).min_by_key(|dtype| dtype.size())
    });
    let [ours, theirs] = [ours?, theirs?];
    (ours.size() != theirs.size()).then(|| if ours.size() < theirs.size() { ours } else { theirs })
}

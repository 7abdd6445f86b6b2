//! Which parameter each numbered entry of an optimizer's state belongs to.

use std::collections::HashMap;

use super::parts::{Parts, below};
use crate::checkpoint::contents::{Contents, join};
use crate::state::{Array, Component, DType, Literal};

/// Past this many parameters times groups, nothing is inferred.
const MAX_WORK: usize = 1 << 24;
const MAX_OPTIMIZERS: usize = 16;

/// A parameter's name below the model, and its shape.
type Parameter<'a> = (&'a str, &'a [usize]);

/// The names of the parameters that optimizers know by number.
#[derive(Default)]
pub struct Slots {
    /// For each optimizer, the path of its `state` and the names by number.
    tables: Vec<(String, HashMap<String, String>)>,
    /// Whether a name was inferred from order and shapes, and not read from the file's `param_names`.
    pub is_inferred: bool,
}

impl Slots {
    pub const INFERRED: &str = "Optimizer slots are shown under their parameters' names, which were inferred from order and shapes.";

    pub fn of(contents: &Contents, parts: &Parts) -> Self {
        let mut slots = Self::default();
        let parameters = parameters(contents, parts);
        for optimizer in parts.optimizers.iter().take(MAX_OPTIMIZERS) {
            let path = |group, key| join(optimizer, &format!("param_groups.{group}.{key}"));
            let groups: Vec<_> =
                (0..).map_while(|group| numbers(contents, &path(group, "params"))).collect();
            let mut names = HashMap::new();
            for (group, numbers) in groups.iter().enumerate() {
                let path = path(group, "param_names");
                let stated = items(contents, &path).map_while(Literal::of);
                names.extend(
                    numbers
                        .iter()
                        .cloned()
                        .zip(stated.map(|name| String::from_utf8_lossy(name).into())),
                );
            }
            let state = join(optimizer, "state");
            let shapes = shapes(contents, &state);
            if names.is_empty() && !shapes.is_empty() && groups.len() * parameters.len() <= MAX_WORK
            {
                names = infer(&groups, &shapes, &parameters).unwrap_or_default();
                slots.is_inferred |= !names.is_empty();
            }
            slots.tables.push((state, names));
        }
        slots
    }

    /// `optimizer.state.fc.weight.exp_avg` for `optimizer.state.3.exp_avg`, where that is known.
    pub fn label(&self, name: &str) -> Option<String> {
        self.tables.iter().find_map(|(state, names)| {
            let (number, slot) = below(name, state)?.split_once('.')?;
            Some(format!("{state}.{}.{slot}", names.get(number)?))
        })
    }
}

/// What may be the model's parameters, in its order; nothing if the file has lost that order.
fn parameters<'a>(contents: &'a Contents, parts: &Parts) -> Vec<Parameter<'a>> {
    if contents.is_from_safetensors {
        return Vec::new();
    }
    let tensors = contents.leaves.iter().filter(|(name, array)| {
        array.is_tensor() && array.dtype().is_float() && name.component() == Component::Parameters
    });
    tensors.filter_map(|(name, array)| Some((below(name, &parts.model)?, array.shape()))).collect()
}

/// The leaves `path.0`, `path.1` and so on.
fn items<'a>(contents: &'a Contents, path: &str) -> impl Iterator<Item = &'a Array> {
    (0..).map_while(move |index| contents.leaves.get(format!("{path}.{index}").as_str()))
}

/// A list of integers, which is one leaf if it is long or empty.
fn numbers(contents: &Contents, path: &str) -> Option<Vec<String>> {
    let leaves: Vec<_> =
        contents.leaves.get(path).into_iter().chain(items(contents, path)).collect();
    let integers = leaves
        .iter()
        .filter(|leaf| leaf.dtype() == DType::I64)
        .filter_map(|leaf| Literal::of(leaf));
    let numbers = integers
        .flat_map(|bytes| bytes.as_chunks().0)
        .map(|&bytes| i64::from_le_bytes(bytes).to_string());
    (!leaves.is_empty()).then(|| numbers.collect())
}

/// The shape of each number's parameter, as its slots show it.
fn shapes<'a>(contents: &'a Contents, state: &str) -> HashMap<&'a str, &'a [usize]> {
    let tensors =
        contents.leaves.iter().filter(|(_, array)| array.is_tensor() && !array.shape().is_empty());
    tensors
        .filter_map(|(name, array)| Some((below(name, state)?.split_once('.')?.0, array.shape())))
        .collect()
}

/// A group lists some of the model's parameters in the model's order. An entry is named if the
/// earliest and the latest way to fit the group's shapes agree on it. None if a group does not fit.
fn infer(
    groups: &[Vec<String>],
    shapes: &HashMap<&str, &[usize]>,
    parameters: &[Parameter],
) -> Option<HashMap<String, String>> {
    let mut owners: Vec<Option<(usize, &String)>> = vec![None; parameters.len()];
    // What one group takes narrows the choice of the others, the earlier ones too.
    for (group, numbers) in groups.iter().enumerate().cycle().take(2 * groups.len()) {
        let fits = |number: &String, at: usize| {
            owners[at].is_none_or(|(owner, _)| owner == group)
                && shapes.get(number.as_str()).is_none_or(|&shape| shape == parameters[at].1)
        };
        let (mut forward, mut backward) = (0..parameters.len(), 0..parameters.len());
        let earliest = numbers.iter().map(|number| forward.find(|&at| fits(number, at)));
        let earliest: Vec<_> = earliest.collect::<Option<_>>()?;
        let latest = numbers.iter().rev().map(|number| backward.rfind(|&at| fits(number, at)));
        let latest: Vec<_> = latest.collect::<Option<_>>()?;
        for ((number, &at), &last) in numbers.iter().zip(&earliest).zip(latest.iter().rev()) {
            if at == last {
                owners[at] = Some((group, number));
            }
        }
    }
    let named = owners.into_iter().zip(parameters);
    Some(
        named.filter_map(|(owner, (name, _))| Some((owner?.1.clone(), name.to_string()))).collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODEL: [Parameter; 5] = [
        ("a.weight", &[4, 4]),
        ("a.bias", &[4]),
        ("b.weight", &[4, 4]),
        ("b.bias", &[4]),
        ("c.weight", &[2, 4]),
    ];

    /// The names inferred for groups of these shapes, in order.
    fn inferred(groups: &[&[&[usize]]]) -> Option<Vec<String>> {
        let all: Vec<String> =
            (0..groups.concat().len()).map(|number| number.to_string()).collect();
        let shapes = all.iter().map(String::as_str).zip(groups.concat()).collect();
        let mut numbers = all.iter().cloned();
        let groups: Vec<Vec<_>> =
            groups.iter().map(|group| numbers.by_ref().take(group.len()).collect()).collect();
        let mut names = infer(&groups, &shapes, &MODEL)?;
        Some(all.iter().map(|number| names.remove(number).unwrap_or("?".into())).collect())
    }

    #[test]
    fn only_what_order_and_shapes_settle_is_named() {
        let decayed_and_not = inferred(&[&[&[4, 4], &[4, 4], &[2, 4]], &[&[4], &[4]]]);
        assert_eq!(
            decayed_and_not.unwrap(),
            ["a.weight", "b.weight", "c.weight", "a.bias", "b.bias"]
        );
        let one_layer_frozen = inferred(&[&[&[4, 4], &[4], &[2, 4]]]);
        assert_eq!(one_layer_frozen.unwrap(), ["?", "?", "c.weight"]);
        assert_eq!(inferred(&[&[&[2, 4], &[4]]]), None);
    }
}

//! Finds tensors that the other side holds under a different name.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::case::{Case, constant};
use crate::Result;
use crate::compare::{Difference, Values};
use crate::state::{Array, Component, DType};

/// A tensor of the subject, and the reference's tensor with the same values.
pub(super) struct Move<'a> {
    pub to: &'a Difference,
    pub from: &'a Difference,
    /// No other tensor of the reference begins with these values.
    pub is_unique: bool,
}

/// Looks for each of the subject's `wanted` among the reference's `candidates`. Constants, texts
/// and Python's numbers are left out, since they match by chance.
pub(super) fn moves<'a>(
    case: &Case,
    wanted: &'a [Difference],
    candidates: &'a [Difference],
) -> Result<Vec<Move<'a>>> {
    let tensor = |difference: &Difference, side: usize| {
        case.arrays(difference)[side]
            .filter(|array| array.is_tensor() && array.dtype() != DType::Text)
    };
    let mut sources: HashMap<u64, Vec<(&Difference, &Array)>> = HashMap::new();
    for difference in candidates {
        if let Some(array) = tensor(difference, 1) {
            let key = fingerprint(case, difference.component(), array)?;
            sources.entry(key).or_default().push((difference, array));
        }
    }
    let mut moves = Vec::new();
    for to in wanted {
        let Some(array) = tensor(to, 0) else { continue };
        let Some(sources) = sources.get(&fingerprint(case, to.component(), array)?) else {
            continue;
        };
        let mut others = sources.iter().filter(|(from, _)| from.name != to.name).peekable();
        if others.peek().is_none() || constant(array)?.is_some() {
            continue;
        }
        for (from, source) in others {
            if case.same_values(array, source)? {
                moves.push(Move { to, from, is_unique: sources.len() == 1 });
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

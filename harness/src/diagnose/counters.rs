//! What the counters of two checkpoints say about how far each run has come.

use super::case::Case;
use crate::Result;
use crate::checkpoint::roles::Count;
use crate::compare::{Difference, Gap, Side};
use crate::state::{Array, DType, Name, Tensors};

/// A counter, and its value on each side.
pub(super) struct Counter<'a> {
    pub name: &'a Name,
    pub count: Count,
    pub values: [f64; 2],
}

/// The value of a leaf that is one number.
pub(super) fn number(array: &Array) -> Result<Option<f64>> {
    let is_number = array.elements() == 1 && array.dtype() != DType::Text;
    Ok(if is_number { array.values()?.pop() } else { None })
}

/// The counters of one kind, with their values.
pub(super) fn counters(tensors: &Tensors, count: Count) -> Result<Vec<(&Name, f64)>> {
    let mut found = Vec::new();
    for (name, array) in tensors.iter().filter(|(name, _)| Count::of(name) == Some(count)) {
        found.extend(number(array)?.map(|value| (name, value)));
    }
    Ok(found)
}

/// The most reliable counter that both sides have, if it shows that they are at different steps.
pub(super) fn different_steps<'a>(case: &Case<'a>) -> Result<Option<Counter<'a>>> {
    let [ours, theirs] = case.pairing.states.map(|state| &state.replicas[0]);
    for count in Count::ALL {
        let mut shared = Vec::new();
        for (name, value) in counters(ours, count)? {
            let other = theirs.get(name).map(number).transpose()?.flatten();
            shared.extend(other.map(|other| Counter { name, count, values: [value, other] }));
        }
        // A conversion often leaves BatchNorm's count at 0.
        shared.retain(|counter| count != Count::Batches || !counter.values.contains(&0.0));
        if !shared.is_empty() {
            // A layer that is frozen or rarely used lags, so the one that is furthest counts.
            let max = |side: usize| shared.iter().map(|one| one.values[side]).fold(0.0, f64::max);
            let values = [max(0), max(1)];
            let later = usize::from(values[1] > values[0]);
            let furthest = shared.into_iter().find(|one| one.values[later] == values[later]);
            return Ok(furthest.filter(|_| values[0] != values[1]));
        }
    }
    Ok(None)
}

/// The side on which a counter is exactly twice the other side's. 2 against 1 is no evidence.
pub(super) fn doubled_side(difference: &Difference) -> Option<Side> {
    let Gap::Values { distance, .. } = &difference.gap else { return None };
    let is_counter = difference.name.role().is_counter() || Count::of(&difference.name).is_some();
    let (_, values) = distance.first.filter(|_| is_counter && distance.elements == 1)?;
    Side::find(|side| values[side.other()] > 1.0 && values[side] == 2.0 * values[side.other()])
}

/// A sentence on the first of `differences` that is such a counter. It is a hint, and not a cause.
pub(super) fn doubled_hint(case: &Case, differences: &[Difference]) -> Option<String> {
    let (tensor, side) = differences.iter().find_map(|one| Some((one, doubled_side(one)?)))?;
    Some(format!(
        "`{}` in {} is exactly twice that in {}: look for a call that runs twice for each step, \
         or once for each rank or accumulated batch.",
        tensor.name,
        case.labels[side],
        case.labels[side.other()]
    ))
}

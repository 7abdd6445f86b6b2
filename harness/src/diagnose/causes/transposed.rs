//! A tensor's axes are in a different order.

use crate::Result;
use crate::compare::{Gap, Values, same};
use crate::diagnose::case::{Case, Claim, constant};
use crate::finding::{Cause, Description, Fix};
use crate::state::Array;
use crate::support::text::count;
use replicheck_kernels::digest;

impl Cause {
    pub(crate) const TRANSPOSED: Self = Self::new(&Description {
        id: "transposed",
        title: "a tensor's axes are in a different order",
        signature: "A tensor holds the other side's values, with its axes in a different order.",
        meaning: "Frameworks use different layouts: a linear layer's weight is `[out, in]` in \
            PyTorch and MXNet, and `[in, out]` in TensorFlow, Flax and GPT-2's `Conv1D`. A square \
            weight that is copied without conversion has the right shape, and loads without an \
            error.",
        fix: Fix::ByFramework {
            torch: "Convert the weights to `[out, in, ...]` when you import them: \
                `weight.t().contiguous()`, or `permute` for a convolution.",
            mxnet: "Convert the weights to `[out, in, ...]` when you import them: \
                `nd.transpose(weight, axes)`.",
        },
    });
}

/// With more axes there are too many orders to try, and no common layout has more.
const MAX_AXES: usize = 5;

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let mut found = Vec::new();
    for difference in case.open.iter().filter(|_| case.may_be_converted()) {
        let few = matches!(&difference.gap, Gap::Values { distance, .. } if distance.differing < 2);
        if let (false, [Some(a), Some(b)]) = (few, case.arrays(difference)) {
            found.extend(order_of_axes(case, a, b)?.map(|order| (difference.clone(), order)));
        }
    }
    let Some((first, order)) = found.first() else { return Ok(None) };
    let [subject, reference] = case.labels;
    let how = match order.len() {
        2 => "transposed".into(),
        _ => format!("with its axes in the order {order:?}"),
    };
    let mut evidence =
        format!("`{}` in {subject} equals the one in {reference} {how}, bit for bit.", first.name);
    if found.len() > 1 {
        evidence += &format!(" In total, {} are transposed.", count(found.len(), "tensor"));
    }
    let tensors: Vec<_> = found.into_iter().map(|(difference, _)| difference).collect();
    case.close(&tensors);
    Ok(Some(Claim { evidence, tensors }))
}

/// The order of `b`'s axes that turns it into `a`, if there is one.
fn order_of_axes(case: &Case, a: &Array, b: &Array) -> Result<Option<Vec<usize>>> {
    let axes = a.shape().len();
    if !(2..=MAX_AXES).contains(&axes) || b.shape().len() != axes {
        return Ok(None);
    }
    let mut orders = vec![Vec::new()];
    for &size in a.shape() {
        let longer = |order: &Vec<usize>| {
            let free = (0..axes).filter(|axis| b.shape()[*axis] == size && !order.contains(axis));
            free.map(|axis| [order.as_slice(), &[axis]].concat()).collect::<Vec<_>>()
        };
        orders = orders.iter().flat_map(longer).collect();
    }
    orders.retain(|order| !order.is_sorted());
    // The first element stays where it is under every order, and rules out most pairs at once.
    let first = |array| Ok::<_, crate::Error>(Values::of(array)?.next_block()?.first().copied());
    if orders.is_empty()
        || !first(a)?.zip(first(b)?).is_some_and(|(a, b)| same(case.narrow(a), case.narrow(b)))
        || constant(a)?.is_some()
        || positional_hash(case, a, &vec![0; axes])? != positional_hash(case, b, &vec![0; axes])?
    {
        return Ok(None);
    }
    let stride = |axis: usize| b.shape()[axis + 1..].iter().product::<usize>();
    let wanted = positional_hash(case, b, &(0..axes).map(stride).collect::<Vec<_>>())?;
    for order in orders {
        if positional_hash(case, a, &order.iter().map(|&axis| stride(axis)).collect::<Vec<_>>())?
            == wanted
        {
            return Ok(Some(order));
        }
    }
    Ok(None)
}

/// A hash of the values and the positions that `strides` give them. The terms are added, so an array
/// of any size is checked in one pass, without a copy.
fn positional_hash(case: &Case, array: &Array, strides: &[usize]) -> Result<u64> {
    let (mut values, shape) = (Values::of(array)?, array.shape());
    let (mut index, mut place, mut sum) = (vec![0; shape.len()], 0, 0_u64);
    while let block @ [_, ..] = values.next_block()? {
        for value in block.iter().map(|&value| case.narrow(value)) {
            let bits = if value.is_nan() { u64::MAX } else { value.to_bits() };
            sum = sum.wrapping_add(digest::term(place as u64, bits));
            for axis in (0..shape.len()).rev() {
                index[axis] += 1;
                place += strides[axis];
                if index[axis] < shape[axis] {
                    break;
                }
                place -= strides[axis] * shape[axis];
                index[axis] = 0;
            }
        }
    }
    Ok(sum)
}

//! Which elements of a tensor a rank gets when PyTorch splits it over a mesh.

use std::ops::Range;

use super::Region;

/// A region with more ranges on one axis is not worked out.
const MAX_RANGES: usize = 1 << 10;

/// One axis of a mesh splits `axis` into `count` parts, and the rank has part `index`.
#[derive(Clone, Copy)]
pub struct Split {
    pub axis: usize,
    pub count: usize,
    pub index: usize,
    /// The axis is first cut into so many sections, and the rank has its part of each.
    pub stride: usize,
}

/// The region of a tensor that `splits`, in the mesh's order, leave to a rank.
pub fn region_of(shape: &[usize], splits: &[Split]) -> Option<Region> {
    let mut region: Region =
        shape.iter().map(|&length| std::iter::once(0..length).collect()).collect();
    for Split { axis, count, index, stride } in in_applied_order(splits) {
        let ranges = region.get_mut(axis).filter(|_| (1..=MAX_RANGES).contains(&stride))?;
        let all = 0..ranges.iter().map(Range::len).sum();
        let own =
            (0..stride).map(|section| chunk(chunk(all.clone(), stride, section), count, index));
        *ranges = own.flat_map(|own| select(ranges, own)).collect();
        if ranges.len() > MAX_RANGES {
            return None;
        }
    }
    Some(region)
}

/// FSDP splits what tensor parallelism has split already, but comes first in the mesh. It says so
/// with a stride equal to the number of parts that were there.
fn in_applied_order(splits: &[Split]) -> Vec<Split> {
    let mut order: Vec<Split> = Vec::new();
    for &split in splits.iter().rev() {
        let parts_before = |end: usize| {
            let earlier = order[..end].iter().filter(|other| other.axis == split.axis);
            earlier.fold(1_usize, |parts, other| parts.saturating_mul(other.count))
        };
        match (0..=order.len()).find(|&end| parts_before(end) == split.stride) {
            Some(end) => order.insert(end, Split { stride: 1, ..split }),
            None => order.insert(0, split),
        }
    }
    order
}

/// As `torch.chunk`: all parts have one length, until too little is left.
fn chunk(all: Range<usize>, count: usize, index: usize) -> Range<usize> {
    let length = all.len().div_ceil(count);
    let edge = |index: usize| all.start + length.saturating_mul(index).min(all.len());
    edge(index)..edge(index + 1)
}

/// The indices of `ranges` whose numbers, counted through all of them, are `wanted`.
fn select(ranges: &[Range<usize>], wanted: Range<usize>) -> Vec<Range<usize>> {
    let mut before = 0;
    let parts = ranges.iter().map(|range| {
        let edge = |at: usize| range.start + at.saturating_sub(before).min(range.len());
        let part = edge(wanted.start)..edge(wanted.end);
        before += range.len();
        part
    });
    parts.filter(|part| !part.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fsdp_splits_the_uneven_parts_that_tensor_parallelism_left() {
        let indices = |data, tensor| {
            let outer = Split { axis: 0, count: 4, index: data, stride: 2 };
            let inner = Split { axis: 0, count: 2, index: tensor, stride: 1 };
            region_of(&[9], &[outer, inner]).unwrap().concat().into_iter().flatten().collect()
        };
        let found: [[Vec<usize>; 4]; 2] = [0, 1].map(|tp| [0, 1, 2, 3].map(|dp| indices(dp, tp)));
        assert_eq!(found[0], [vec![0, 1], vec![2, 3], vec![4], vec![]]);
        assert_eq!(found[1], [[5], [6], [7], [8]]);
    }
}

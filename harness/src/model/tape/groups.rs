//! Values that several samples have in common.

use std::collections::HashMap;

use replicheck_kernels::collective::{Batch, apply};
use replicheck_kernels::{Kernel, Tensor};

use crate::Result;
use crate::model::graph::Kind;
use crate::model::operation::Gradient;
use crate::model::pass::{Held, Pass};
use crate::model::tensor::Slot;

/// A copy of a shared value for each sample, and the sum that gives its gradient.
pub fn spread(pass: &Pass, x: &Batch) -> Result<(Batch, Gradient)> {
    let width = x.width();
    let copies = pass.shards.iter().zip(x.pieces()).map(|(shard, piece)| {
        apply(Kernel::Gather { rows: vec![0; shard.samples.len()], table_rows: 1, width }, &[piece])
    });
    let gradient = Gradient::by_range(move |dy, samples| dy.channel_sums(samples, width, None));
    Ok((Batch::new(width, copies.collect::<replicheck_kernels::Result<_>>()?), gradient))
}

/// Gives each sample the sum over its group. The backward is the same operation.
pub fn batch_sum(pass: &Pass, x: &Batch) -> Result<Batch> {
    let (groups, width) = (pass.groups(pass.layout.sum_group, 0..pass.held.len()), x.width());
    let sums = groups.iter().map(|group| x.channel_sums(group.samples.clone(), width, None));
    let sums = sums.collect::<replicheck_kernels::Result<Vec<Tensor>>>()?;
    let group_of = |sample: usize| groups.partition_point(|group| group.samples.end <= sample);
    pass.scatter(width, |device, samples| {
        let (first, last) = (group_of(samples.start), group_of(samples.end - 1));
        let rows = samples.map(|sample| (group_of(sample) - first) as u32).collect();
        let table = device.concat(&sums[first..=last])?;
        apply(Kernel::Gather { rows, table_rows: last + 1 - first, width }, &[&table])
    })
}

/// Gives a buffer its new value. A replica with no samples gets that of its group, if the group has any.
pub fn update(pass: &mut Pass, slot: Slot, value: &Batch, kind: Kind) {
    let size = if kind == Kind::Shared { pass.held.len() } else { pass.layout.sum_group };
    for group in pass.groups(size, 0..pass.held.len()) {
        // Neighbours in one shard share a tensor.
        let mut rows = HashMap::new();
        for replica in group.replicas {
            let sample = pass.run(replica..replica + 1).samples.start.min(group.samples.end - 1);
            let shard = pass.shards.partition_point(|shard| shard.samples.end <= sample);
            let row = rows.entry(shard).or_insert_with(|| {
                let row = group.samples.start.saturating_sub(pass.shards[shard].samples.start);
                value.pieces()[shard].slice(row * value.width()..(row + 1) * value.width())
            });
            pass.held[replica][slot] = Held::Floats(row.clone());
        }
    }
}

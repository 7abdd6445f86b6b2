//! BatchNorm with batch statistics.
//!
//! A shard made of whole groups runs as one kernel. A group that several shards share runs in
//! stages, with sums crossing between them. The bits are the same.

use std::ops::Range;

use replicheck_kernels::collective::{Batch, add, apply};
use replicheck_kernels::order::Leaves;
use replicheck_kernels::{self as kernels, Groups, Kernel, Map, Tensor};

use super::common::{Backward, BatchNorm, Used};
use super::running::Measured;
use crate::Result;
use crate::model::pass::{Pass, Run};
use crate::state::history::BatchStatistics;

/// How a shard lies among the groups.
enum Place {
    Whole(Vec<Run>),
    /// Within a group that other shards share; `first` where the group begins in this one.
    Within {
        group: Run,
        first: bool,
    },
}

fn place(pass: &Pass, shard: usize) -> Place {
    let Run { replicas, samples } = &pass.shards[shard];
    let groups = pass.groups(pass.layout.statistics_group, replicas.clone());
    match &groups[..] {
        [group] if group.samples != *samples => {
            Place::Within { group: group.clone(), first: group.samples.start == samples.start }
        }
        _ => Place::Whole(groups),
    }
}

fn shapes(layer: BatchNorm, groups: &[Run]) -> Groups {
    Groups {
        samples: groups.iter().map(|group| group.samples.len()).collect(),
        channels: layer.channels,
        size: layer.size,
    }
}

pub fn forward(layer: BatchNorm, pass: &mut Pass, x: Batch) -> Result<(Batch, Backward)> {
    let (mut used, mut measured) = (Vec::<Used>::new(), Vec::new());
    let mut record = |group: Run, mean: Tensor, variance: Tensor| {
        measured.push(Measured { count: group.samples.len() * layer.size, group, mean, variance });
    };
    let y = x.transform(|shard, piece, _| {
        let [gamma, beta] = layer.affine(pass, shard, piece)?;
        let (mean, inverse_std) = match place(pass, shard) {
            Place::Whole(groups) => {
                let kernel = Kernel::BatchNorm {
                    groups: shapes(layer, &groups),
                    eps: layer.eps,
                    relu: layer.relu,
                };
                let [y, mean, variance, inverse_std] =
                    piece.device().run(kernel, &[piece, &gamma, &beta])?;
                for (index, group) in groups.into_iter().enumerate() {
                    let row = index * layer.channels..(index + 1) * layer.channels;
                    record(group, mean.slice(row.clone()), variance.slice(row));
                }
                used.push(Used { mean, inverse_std, gamma, beta });
                return Ok(y);
            }
            Place::Within { group, first: true } => {
                let [mean, variance, inverse_std] =
                    shared_statistics(layer, &x, group.samples.clone())?;
                record(group, mean.clone(), variance);
                (mean, inverse_std)
            }
            Place::Within { .. } => {
                (used[shard - 1].mean.clone(), used[shard - 1].inverse_std.clone())
            }
        };
        used.push(Used { mean, inverse_std, gamma, beta });
        layer.normalize(piece, &used[shard])
    })?;
    if pass.is_traced() {
        pass.traced_statistics = measured.iter().map(traced).collect::<Result<_>>()?;
    }
    let move_statistics = move |pass: &mut Pass, in_backward: bool| match layer.running {
        Some(running) if pass.mode.statistics_move_in_backward == in_backward => {
            running.update(pass, &measured)
        }
        _ => Ok(()),
    };
    move_statistics(pass, false)?;
    Ok((
        y,
        Box::new(move |pass, dy| {
            move_statistics(pass, true)
                .and_then(|()| backward(layer, pass, &dy, &x, &used).map(Some))
        }),
    ))
}

fn traced(measured: &Measured) -> Result<BatchStatistics> {
    let Measured { group, mean, variance, .. } = measured;
    Ok(BatchStatistics {
        samples: group.samples.len(),
        mean: mean.download()?,
        variance: variance.download()?,
    })
}

fn shared_statistics(
    layer: BatchNorm,
    x: &Batch,
    samples: Range<usize>,
) -> kernels::Result<[Tensor; 3]> {
    let BatchNorm { channels, size, eps, .. } = layer;
    let subtree = |samples: Range<usize>| {
        apply(Kernel::Moments(layer.planes(samples.len())), &[&x.rows(samples)?])
    };
    let join = |left, right| apply(Kernel::JoinMoments { channels }, &[&left, &right]);
    let moments = x.reduce(samples.clone(), Leaves::in_lanes(size), &subtree, &join)?;
    moments
        .device()
        .run(Kernel::Statistics { channels, count: samples.len() * size, eps }, &[&moments])
}

fn backward(
    layer: BatchNorm,
    pass: &mut Pass,
    dy: &Batch,
    x: &Batch,
    used: &[Used],
) -> Result<Batch> {
    if layer.differs_within_a_group(pass) {
        layer.gradients_by_sample(pass, dy, x, used)?;
        if pass.mode.pytorch_sync_gradient
            && layer.weight.is_some_and(|gamma| pass.differs_within_a_group(gamma))
        {
            // Each replica's own γ is applied after the group's sums are taken.
            return Ok(gradients(layer, pass, dy, x, used)?.0);
        }
        // Each replica's own γ goes into its gradient before the group's sums are taken.
        let standardizing = used
            .iter()
            .map(|used| layer.standardizing(used))
            .collect::<kernels::Result<Vec<_>>>()?;
        let dy = dy.transform(|shard, piece, _| {
            layer.scale(piece, &standardizing[shard].gamma, &used[shard].gamma)
        })?;
        return Ok(gradients(layer, pass, &dy, x, &standardizing)?.0);
    }
    let (dx, by_group) = gradients(layer, pass, dy, x, used)?;
    let groups = pass.groups(pass.layout.statistics_group, 0..pass.held.len());
    let row = |sample: usize| groups.partition_point(|group| group.samples.start < sample);
    for (slot, by_group) in [layer.weight, layer.bias].into_iter().zip(by_group) {
        let by_group = Batch::new(layer.channels, by_group);
        pass.set_gradient(slot, |_, run| {
            by_group.channel_sums(
                row(run.samples.start)..row(run.samples.end),
                layer.channels,
                None,
            )
        })?;
    }
    Ok(dx)
}

/// dx, and each group's dγ and dβ.
fn gradients(
    layer: BatchNorm,
    pass: &Pass,
    dy: &Batch,
    x: &Batch,
    used: &[Used],
) -> Result<(Batch, [Vec<Tensor>; 2])> {
    let (mut of_gamma, mut of_beta) = (Vec::new(), Vec::new());
    let mut shared: Vec<Tensor> = Vec::new();
    let dx = dy.transform(|shard, piece, samples| {
        let inputs = used[shard].after(&[piece, &x.pieces()[shard]]);
        match place(pass, shard) {
            Place::Whole(groups) => {
                let kernel =
                    Kernel::BatchNormBackward { groups: shapes(layer, &groups), relu: layer.relu };
                let [dx, dgamma, dbeta] = piece.device().run(kernel, &inputs)?;
                of_gamma.push(dgamma);
                of_beta.push(dbeta);
                Ok(dx)
            }
            Place::Within { group, first } => {
                if first {
                    let [sum, dot] = shared_sums(layer, dy, x, used, group.samples.clone())?;
                    of_gamma.push(dot.zip(Map::Multiply, &used[shard].inverse_std)?);
                    of_beta.push(sum.clone());
                    shared = vec![sum, dot];
                }
                let count = group.samples.len() * layer.size;
                let kernel = Kernel::NormalizeBackward {
                    planes: layer.planes(samples),
                    count,
                    relu: layer.relu,
                };
                apply(kernel, &inputs.into_iter().chain(&shared).collect::<Vec<_>>())
            }
        }
    })?;
    Ok((dx, [of_gamma, of_beta]))
}

/// Σdy and Σdy·(x − mean) over a group that lies in several shards.
fn shared_sums(
    layer: BatchNorm,
    dy: &Batch,
    x: &Batch,
    used: &[Used],
    samples: Range<usize>,
) -> kernels::Result<[Tensor; 2]> {
    let subtree = |samples: Range<usize>| {
        let kernel =
            Kernel::NormalizeSums { planes: layer.planes(samples.len()), relu: layer.relu };
        let (used, dy) = (&used[x.piece_of(samples.start)], dy.rows(samples.clone())?);
        dy.device().run(kernel, &used.after(&[&dy, &x.rows(samples)?]))
    };
    let join = |[sum, dot]: [Tensor; 2], [other_sum, other_dot]: [Tensor; 2]| {
        Ok([add(sum, other_sum)?, add(dot, other_dot)?])
    };
    dy.reduce(samples, Leaves::in_lanes(layer.size), &subtree, &join)
}

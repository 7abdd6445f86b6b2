//! One batch's forward and backward, on all the replicas of a job at once.

use std::ops::Range;

use replicheck_kernels::collective::{self, Batch};
use replicheck_kernels::{Device, Precision, Tensor};

use super::tensor::Slot;
use crate::Result;
use crate::state::Array;
use crate::state::history::{BatchStatistics, LayerTrace};

/// One replica's value of one of the model's tensors.
#[derive(Clone)]
pub enum Held {
    Floats(Tensor),
    Count(i64),
    /// An integer tensor that the pass does not read, or a counter under a strategy that keeps none.
    Absent,
}

impl Held {
    /// Whether the two are known to be equal without a look at their elements.
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Floats(a), Self::Floats(b)) => a.identity() == b.identity(),
            (Self::Count(a), Self::Count(b)) => a == b,
            _ => false,
        }
    }
}

/// A kind of random number.
#[derive(Clone, Copy)]
pub enum Draw {
    /// 0 with this probability p, and else 1 / (1 − p).
    Dropout(f64),
    Uniform,
    Normal,
}

/// How the layers are to behave.
pub struct Mode<'a> {
    pub training: bool,
    /// Whether each tensor gets a gradient; empty where no backward follows.
    pub trainable: &'a [bool],
    pub autocast: Option<Precision>,
    pub unbiased_variance: bool,
    pub statistics_move_in_backward: bool,
    /// Whether SyncBatchNorm applies each replica's own γ to the group's sums, as PyTorch does.
    pub pytorch_sync_gradient: bool,
    /// Given a draw's number in the graph, its kind and a sample's width, the whole batch's values.
    pub draw: &'a dyn Fn(usize, Draw, usize) -> Vec<f32>,
    /// Puts a constant on a device.
    pub constant: &'a dyn Fn(&Array) -> Result<Tensor>,
}

/// Who takes which samples, and who works with whom. Groups are of neighbouring replicas.
pub struct Layout<'a> {
    pub devices: &'a [Device],
    /// The number of samples that each replica takes.
    pub parts: &'a [usize],
    /// Replicas in a group that shares batch statistics.
    pub statistics_group: usize,
    /// Replicas in a group that adds up its gradients.
    pub gradient_group: usize,
    /// Replicas in a group whose samples `batch_sum` adds up.
    pub sum_group: usize,
}

/// Neighbouring replicas, and the samples that they take together.
#[derive(Clone)]
pub struct Run {
    pub replicas: Range<usize>,
    pub samples: Range<usize>,
}

pub struct Pass<'a> {
    pub mode: Mode<'a>,
    pub layout: Layout<'a>,
    /// By replica, then slot. BatchNorm updates its buffers here.
    pub held: Vec<Vec<Held>>,
    /// The pieces of every batch: replicas on one device that hold the same weights, and so run
    /// as one. No result depends on where a shard ends.
    pub shards: Vec<Run>,
    /// By slot, then gradient group; none where a group has no samples.
    pub gradients: Vec<Vec<Option<Tensor>>>,
    /// Where a trace is wanted, the layers so far.
    pub trace: Option<Vec<LayerTrace>>,
    /// What the BatchNorm layer being traced has found.
    pub traced_statistics: Vec<BatchStatistics>,
    /// Each replica's first sample, and then the number of samples.
    bounds: Vec<usize>,
}

impl<'a> Pass<'a> {
    /// `reads` are the tensors whose values the forward reads.
    pub fn new(reads: &[Slot], mode: Mode<'a>, layout: Layout<'a>, held: Vec<Vec<Held>>) -> Self {
        let mut bounds = vec![0];
        layout.parts.iter().for_each(|part| bounds.push(bounds[bounds.len() - 1] + part));
        let gradients =
            vec![vec![None; held.len().div_ceil(layout.gradient_group)]; mode.trainable.len()];
        let mut pass = Self {
            mode,
            layout,
            held,
            shards: Vec::new(),
            gradients,
            trace: None,
            traced_statistics: Vec::new(),
            bounds,
        };
        pass.shards = pass.cut(reads);
        pass
    }

    /// Cuts the replicas into shards, which are all whole statistics groups, or each lie within one.
    fn cut(&self, reads: &[Slot]) -> Vec<Run> {
        let group = self.layout.statistics_group;
        let starts_shard = |replica: usize| {
            replica.is_multiple_of(self.layout.gradient_group)
                || self.device(replica) != self.device(replica - 1)
                || reads
                    .iter()
                    .any(|&slot| !self.held[replica][slot].is(&self.held[replica - 1][slot]))
        };
        let mut cuts: Vec<usize> =
            (0..self.held.len()).filter(|&replica| starts_shard(replica)).collect();
        if cuts.iter().any(|cut| !cut.is_multiple_of(group)) {
            cuts.extend((0..self.held.len()).step_by(group));
        }
        cuts.push(self.held.len());
        cuts.sort_unstable();
        cuts.windows(2)
            .map(|pair| self.run(pair[0]..pair[1]))
            .filter(|shard| !shard.samples.is_empty())
            .collect()
    }

    /// Asks for these tensors on each shard's device at once, so that they travel together.
    pub fn fetch(&self, slots: &[Slot]) -> Result<()> {
        for (shard, run) in self.shards.iter().enumerate() {
            for &slot in slots {
                self.shared(shard, slot).on(self.device(run.replicas.start))?;
            }
        }
        Ok(())
    }

    pub fn run(&self, replicas: Range<usize>) -> Run {
        Run { samples: self.bounds[replicas.start]..self.bounds[replicas.end], replicas }
    }

    /// The groups of `size` replicas that have samples, among those that reach into `replicas`.
    pub fn groups(&self, size: usize, replicas: Range<usize>) -> Vec<Run> {
        let starts = (replicas.start / size * size..replicas.end).step_by(size);
        starts
            .map(|start| self.run(start..(start + size).min(self.held.len())))
            .filter(|run| !run.samples.is_empty())
            .collect()
    }

    /// Each device gets an even share of neighbouring replicas.
    pub fn device(&self, replica: usize) -> &'a Device {
        &self.layout.devices[replica * self.layout.devices.len() / self.held.len()]
    }

    pub fn tensor(&self, replica: usize, slot: Slot) -> &Tensor {
        match &self.held[replica][slot] {
            Held::Floats(tensor) => tensor,
            Held::Count(_) | Held::Absent => unreachable!("layers ask for counters by another way"),
        }
    }

    /// A tensor that all the replicas of a shard read alike.
    pub fn shared(&self, shard: usize, slot: Slot) -> &Tensor {
        self.tensor(self.shards[shard].replicas.start, slot)
    }

    /// A batch made of one tensor for each shard, from its device and its samples.
    pub fn scatter(
        &self,
        width: usize,
        piece: impl Fn(&Device, Range<usize>) -> replicheck_kernels::Result<Tensor>,
    ) -> Result<Batch> {
        let pieces = self
            .shards
            .iter()
            .map(|shard| piece(self.device(shard.replicas.start), shard.samples.clone()));
        Ok(Batch::new(width, pieces.collect::<replicheck_kernels::Result<_>>()?))
    }

    /// The whole batch's `values` on the devices.
    pub fn upload(&self, width: usize, values: &[f32]) -> Result<Batch> {
        self.scatter(width, |device, samples| {
            device.upload(&values[samples.start * width..samples.end * width])
        })
    }

    /// Whether replicas that share batch statistics hold different values of a tensor.
    pub fn differs_within_a_group(&self, slot: Slot) -> bool {
        self.changes_within(slot, self.layout.statistics_group).next().is_some()
    }

    /// The replicas that hold other values of a tensor than the one before them in their gradient group.
    pub fn changes(&self, slot: Slot) -> impl Iterator<Item = usize> {
        self.changes_within(slot, self.layout.gradient_group)
    }

    fn changes_within(&self, slot: Slot, group: usize) -> impl Iterator<Item = usize> {
        let differs = move |replica: usize| {
            let [before, own] = [replica - 1, replica].map(|replica| self.tensor(replica, slot));
            // A digest that fails here fails again, and is reported, when the step is recorded.
            before.identity() != own.identity() && before.digest().ok() != own.digest().ok()
        };
        (0..self.held.len())
            .filter(move |&replica| !replica.is_multiple_of(group) && differs(replica))
    }

    pub fn trains(&self, slot: Slot) -> bool {
        self.mode.trainable.get(slot).is_some_and(|&trainable| trainable)
    }

    /// Sets a trainable parameter's gradient for each group, from the group's samples.
    pub fn set_gradient(
        &mut self,
        slot: Option<Slot>,
        of: impl Fn(&Self, &Run) -> replicheck_kernels::Result<Tensor>,
    ) -> Result<()> {
        let Some(slot) = slot.filter(|&slot| self.trains(slot)) else { return Ok(()) };
        for group in self.groups(self.layout.gradient_group, 0..self.held.len()) {
            let gradient = of(self, &group)?;
            self.add_gradient(slot, group.replicas.start, gradient)?;
        }
        Ok(())
    }

    /// Adds to a trainable parameter's gradient in the group of `replica`.
    pub fn add_gradient(&mut self, slot: Slot, replica: usize, gradient: Tensor) -> Result<()> {
        if self.trains(slot) {
            let sum = &mut self.gradients[slot][replica / self.layout.gradient_group];
            *sum = Some(match sum.take() {
                Some(earlier) => collective::add(earlier, gradient)?,
                None => gradient,
            });
        }
        Ok(())
    }

    pub fn is_traced(&self) -> bool {
        self.trace.is_some()
    }
}

//! What a forward leaves for its backward.

use replicheck_kernels::collective::Batch;
use replicheck_kernels::{Map, Precision, Result, Tensor};

use crate::model::batch_norm::Backward;
use crate::model::graph::{Graph, Node, Step};
use crate::model::operation::Gradient;
use crate::model::pass::Pass;
use crate::model::trace::Tracer;

pub struct Tape<'a> {
    pub output: Batch,
    /// The module's own loss, with a value for each sample.
    pub loss: Option<Batch>,
    pub(super) graph: &'a Graph,
    /// By node; none where no gradient passes.
    pub(super) records: Vec<Option<Record>>,
    pub(super) tracer: Option<Tracer>,
}

pub enum Record {
    /// A parameter that trains.
    Parameter,
    /// One gradient for each input.
    PerSample(Vec<Gradient>),
    /// An operation on shared values, which ran once in each shard.
    Shared {
        gradients: Vec<Vec<Gradient>>,
        /// The replicas at which another run of equal values begins, within a gradient group.
        changes: Vec<usize>,
    },
    BatchSum,
    BatchNorm(Backward),
}

/// The type that autocast rounds a node's values to, if it does.
pub fn precision(pass: &Pass, node: &Node) -> Option<Precision> {
    let autocasts = matches!(&node.step, Step::Operation(operation) if operation.autocasts());
    pass.mode.autocast.filter(|_| autocasts)
}

pub fn rounded(batch: Batch, to: Option<Precision>) -> Result<Batch> {
    to.map_or(Ok(batch.clone()), |to| batch.map(Map::Round(to)))
}

/// A shared value in one shard, which an operation sees as a batch of one sample.
pub fn alone(tensor: &Tensor) -> Batch {
    Batch::new(tensor.len(), vec![tensor.clone()])
}

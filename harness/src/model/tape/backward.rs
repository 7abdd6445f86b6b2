//! Takes the nodes in reverse order. A value with several readers adds their gradients in that order.
//!
//! The gradient of a shared value is a sum over samples. It is kept for each *run*: neighbouring
//! replicas that add up their gradients and have the same bits in that value's tensors. A parameter
//! itself has one run for each gradient group.

use std::collections::BTreeMap;

use replicheck_kernels::collective::{Batch, add};
use replicheck_kernels::{Map, Tensor};

use super::groups;
use super::record::{Record, Tape, alone, precision, rounded};
use crate::Result;
use crate::model::graph::{Graph, Node, NodeId, Step};
use crate::model::operation::Gradient;
use crate::model::pass::{Pass, Run};

struct Backward<'a, 'b> {
    graph: &'a Graph,
    pass: &'a mut Pass<'b>,
    records: Vec<Option<Record>>,
    of_samples: Vec<Option<Batch>>,
    /// By node, then by a run's first replica.
    of_runs: Vec<BTreeMap<usize, Tensor>>,
}

impl Tape<'_> {
    /// From the gradient of the module's own loss, or else of its output. It leaves the parameters'
    /// gradients in the pass.
    pub fn backward(self, pass: &mut Pass, own_loss: bool, gradient: Batch) -> Result<()> {
        let Self { graph, records, tracer, .. } = self;
        let count = graph.nodes.len();
        let (of_samples, of_runs) = (vec![None; count], vec![BTreeMap::new(); count]);
        let mut backward = Backward { graph, pass, records, of_samples, of_runs };
        backward.of_samples[graph.root(own_loss)] = Some(gradient);
        for (id, node) in graph.nodes.iter().enumerate().rev() {
            let in_layer = |error: crate::Error| error.in_layer(&node.name);
            match (backward.records[id].take(), backward.of_samples[id].take()) {
                (Some(Record::Shared { gradients, .. }), _) => {
                    backward.shared(id, gradients).map_err(in_layer)?;
                }
                (Some(record), Some(dy)) => {
                    let given = backward.per_sample(node, record, &dy).map_err(in_layer)?;
                    if let Some(tracer) = &tracer {
                        let given = given.iter().map(|(_, dx)| dx);
                        tracer.backward(backward.pass, id, node, &dy, given)?;
                    }
                    drop(dy);
                    given.into_iter().try_for_each(|(input, dx)| backward.add_rows(input, dx))?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Backward<'_, '_> {
    /// Adds to the gradients of the shared inputs, and gives those of the others.
    fn per_sample(
        &mut self,
        node: &Node,
        record: Record,
        dy: &Batch,
    ) -> Result<Vec<(NodeId, Batch)>> {
        let gradients = match record {
            Record::PerSample(gradients) => gradients,
            Record::BatchSum => {
                return Ok(vec![(node.inputs[0], groups::batch_sum(self.pass, dy)?)]);
            }
            Record::BatchNorm(backward) => {
                let dx = backward(self.pass, dy.clone())?;
                let wanted = dx.filter(|_| self.records[node.inputs[0]].is_some());
                return Ok(wanted.map(|dx| (node.inputs[0], dx)).into_iter().collect());
            }
            Record::Parameter | Record::Shared { .. } => Vec::new(),
        };
        let to = precision(self.pass, node);
        let (dy, mut given) = (rounded(dy.clone(), to)?, Vec::new());
        // Weights come after x. Their gradient frees x before its own gradient needs memory.
        for (gradient, &input) in gradients.into_iter().zip(&node.inputs).rev() {
            match gradient {
                Gradient::None => {}
                Gradient::OfEach(of_each) => given.push((input, rounded(of_each(&dy)?, to)?)),
                Gradient::Summed(summed) => {
                    let runs = self.runs(input);
                    let ranges: Vec<_> = runs.iter().map(|run| run.samples.clone()).collect();
                    for (run, sum) in runs.iter().zip(summed(&dy, &ranges)?) {
                        self.add_sum(input, run.replicas.start, sum)?;
                    }
                }
            }
        }
        Ok(given)
    }

    /// Runs once for each run, with what the forward kept in the run's first shard.
    fn shared(&mut self, id: NodeId, mut by_shard: Vec<Vec<Gradient>>) -> Result<()> {
        let node = &self.graph.nodes[id];
        let to = precision(self.pass, node);
        for (replica, dy) in std::mem::take(&mut self.of_runs[id]) {
            let shard = self.pass.shards.partition_point(|shard| shard.replicas.end <= replica);
            let dy = rounded(alone(&dy), to)?;
            let gradients = std::mem::take(&mut by_shard[shard]);
            for (gradient, &input) in gradients.into_iter().zip(&node.inputs).rev() {
                let dx = match gradient {
                    Gradient::None => continue,
                    Gradient::OfEach(of_each) => rounded(of_each(&dy)?, to)?.pieces()[0].clone(),
                    Gradient::Summed(summed) => summed(&dy, &[(0..1); 1])?.swap_remove(0),
                };
                self.add_sum(input, replica, dx)?;
            }
        }
        Ok(())
    }

    fn changes(&self, id: NodeId) -> &[usize] {
        match &self.records[id] {
            Some(Record::Shared { changes, .. }) => changes,
            _ => &[],
        }
    }

    /// The runs of a shared value that have samples.
    fn runs(&self, id: NodeId) -> Vec<Run> {
        let replicas = self.pass.held.len();
        let mut cuts: Vec<usize> = (0..replicas).step_by(self.pass.layout.gradient_group).collect();
        cuts.extend(self.changes(id).iter().chain([&replicas]));
        cuts.sort_unstable();
        let runs = cuts.windows(2).map(|pair| self.pass.run(pair[0]..pair[1]));
        runs.filter(|run| !run.samples.is_empty()).collect()
    }

    fn add_rows(&mut self, id: NodeId, gradient: Batch) -> Result<()> {
        self.of_samples[id] = Some(match self.of_samples[id].take() {
            Some(earlier) => earlier.zip(Map::Add, &gradient)?,
            None => gradient,
        });
        Ok(())
    }

    /// Adds to a shared value's gradient in the run of `replica`.
    fn add_sum(&mut self, id: NodeId, replica: usize, gradient: Tensor) -> Result<()> {
        if let Step::Tensor(slot) = self.graph.nodes[id].step {
            return self.pass.add_gradient(slot, replica, gradient);
        }
        let (changes, group) = (self.changes(id), self.pass.layout.gradient_group);
        let change = changes[..changes.partition_point(|&change| change <= replica)].last();
        let first = change.copied().unwrap_or(0).max(replica / group * group);
        let sum = match self.of_runs[id].remove(&first) {
            Some(earlier) => add(earlier, gradient)?,
            None => gradient,
        };
        self.of_runs[id].insert(first, sum);
        Ok(())
    }
}

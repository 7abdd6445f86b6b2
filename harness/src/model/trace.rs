//! Records what each node did to the whole batch, for the diagnosis.

use replicheck_kernels::collective::Batch;

use super::graph::{Graph, Kind, Node, NodeId, Step, needed};
use super::pass::Pass;
use crate::Result;
use crate::state::history::{BatchSum, LayerTrace};

pub struct Tracer {
    /// By node: whether it is a sum over the batch that the module's output does not depend on, or
    /// follows one. Its values depend on the split even where the gradients do not.
    reduces_loss: Vec<bool>,
    /// By node: whether a gradient goes from it to a tensor.
    has_gradient: Vec<bool>,
}

impl Tracer {
    pub fn new(graph: &Graph) -> Self {
        let output = Some(graph.results.output).filter(|_| !graph.results.only_loss);
        let in_output = needed(&graph.nodes, output, |node| node.inputs.clone());
        let (mut reduces_loss, mut has_gradient) = (Vec::<bool>::new(), Vec::<bool>::new());
        for (node, in_output) in graph.nodes.iter().zip(in_output) {
            let starts = matches!(node.step, Step::BatchSum) && !in_output;
            reduces_loss.push(starts || node.inputs.iter().any(|&input| reduces_loss[input]));
            let is_tensor = node.slots().iter().any(Option::is_some);
            has_gradient
                .push(is_tensor || node.differentiable_inputs().any(|input| has_gradient[input]));
        }
        Self { reduces_loss, has_gradient }
    }

    /// `inputs` are the per-sample ones.
    pub fn forward<'a>(
        &self,
        pass: &mut Pass,
        id: NodeId,
        node: &Node,
        inputs: impl Iterator<Item = &'a Batch>,
        output: &Batch,
    ) -> Result<()> {
        let (in_loss, is_sum) = (self.reduces_loss[id], matches!(node.step, Step::BatchSum));
        if node.kind == Kind::Shared || matches!(node.step, Step::Input(_)) || in_loss && !is_sum {
            return Ok(());
        }
        let sum =
            is_sum.then(|| batch_sum(pass, output, in_loss, !self.has_gradient[id])).transpose()?;
        let [input, output] = if in_loss { [0; 2] } else { [digest(inputs)?, digest([output])?] };
        let (name, statistics) = (node.name.clone(), std::mem::take(&mut pass.traced_statistics));
        let layer = LayerTrace { name, backward: false, input, output, statistics, sum };
        pass.trace.get_or_insert_default().push(layer);
        Ok(())
    }

    /// `given` are the gradients of the per-sample inputs.
    pub fn backward<'a>(
        &self,
        pass: &mut Pass,
        id: NodeId,
        node: &Node,
        gradient: &Batch,
        given: impl ExactSizeIterator<Item = &'a Batch>,
    ) -> Result<()> {
        if given.len() > 0 && !self.reduces_loss[id] {
            pass.trace.get_or_insert_default().push(LayerTrace {
                name: node.name.clone(),
                backward: true,
                input: digest([gradient])?,
                output: digest(given)?,
                statistics: Vec::new(),
                sum: None,
            });
        }
        Ok(())
    }
}

fn batch_sum(pass: &Pass, sums: &Batch, in_loss: bool, is_fixed: bool) -> Result<BatchSum> {
    let groups = pass.groups(pass.layout.sum_group, 0..pass.held.len());
    let mut counts = Vec::new();
    if in_loss && is_fixed && sums.width() == 1 {
        let values = sums.rows(0..sums.samples())?.download()?;
        counts.extend(groups.iter().map(|group| f64::from(values[group.samples.start])));
    }
    Ok(BatchSum {
        parts: groups.iter().map(|group| group.samples.len()).collect(),
        in_loss,
        counts,
    })
}

/// Of some values, each joined in batch order.
fn digest<'a>(batches: impl IntoIterator<Item = &'a Batch>) -> Result<u64> {
    batches.into_iter().try_fold(0_u64, |earlier, batch| {
        Ok(earlier.rotate_left(1) ^ batch.rows(0..batch.samples())?.digest()?)
    })
}

//! Runs the nodes in order. A value is freed after its last reader.

use replicheck_kernels::collective::Batch;
use replicheck_kernels::{self as kernels, Tensor};

use super::groups;
use super::record::{Record, Tape, alone, precision, rounded};
use crate::Result;
use crate::model::batch_norm::BatchNorm;
use crate::model::graph::{Graph, Kind, Node, NodeId, Step};
use crate::model::operation::{Gradient, Operation};
use crate::model::pass::Pass;
use crate::model::trace::Tracer;

struct Forward<'a, 'b> {
    graph: &'a Graph,
    pass: &'a mut Pass<'b>,
    values: Vec<Option<Batch>>,
    records: Vec<Option<Record>>,
    /// For each shared node, as in [`Record::Shared`].
    changes: Vec<Vec<usize>>,
    /// The ReLUs whose work a BatchNorm has done.
    fused: Vec<bool>,
}

impl<'a> Tape<'a> {
    pub fn forward(graph: &'a Graph, pass: &mut Pass, inputs: &[Batch]) -> Result<Self> {
        pass.fetch(&graph.reads)?;
        let (count, tracer) = (graph.nodes.len(), pass.is_traced().then(|| Tracer::new(graph)));
        let mut is_result = vec![false; count];
        graph.results.nodes().for_each(|id| is_result[id] = true);
        let mut forward = Forward {
            graph,
            pass,
            values: vec![None; count],
            records: (0..count).map(|_| None).collect(),
            changes: vec![Vec::new(); count],
            fused: vec![false; count],
        };
        for (id, node) in graph.running() {
            let read: Vec<Batch> = node.inputs.iter().map(|&input| forward.value(input)).collect();
            for &input in node.inputs.iter().filter(|&&input| !is_result[input]) {
                let readers = graph.readers[input].as_deref().unwrap_or_default();
                forward.values[input].take_if(|_| readers.last() == Some(&id));
            }
            let may_fuse = tracer.is_none() && !is_result[id];
            let ran = forward.run(id, &read, inputs, may_fuse);
            let (y, record) = ran.map_err(|error| error.in_layer(&node.name))?;
            if let Some(tracer) = &tracer {
                let own = node.inputs.iter().zip(&read);
                let own = own.filter(|(input, _)| graph.nodes[**input].kind != Kind::Shared);
                tracer.forward(forward.pass, id, node, own.map(|(_, batch)| batch), &y)?;
            }
            forward.values[id] = Some(y);
            forward.records[id] = forward.kept(node, record);
        }
        for &(slot, id) in &graph.results.updates {
            let value = forward.value(id);
            groups::update(forward.pass, slot, &value, graph.nodes[id].kind);
        }
        let (output, loss) = (graph.results.output, graph.results.loss);
        let (output, loss) = (forward.value(output), loss.map(|id| forward.value(id)));
        Ok(Self { output, loss, graph, records: forward.records, tracer })
    }
}

impl Forward<'_, '_> {
    fn value(&self, id: NodeId) -> Batch {
        self.values[id].clone().expect("a value lives until its last reader")
    }

    fn run(
        &mut self,
        id: NodeId,
        read: &[Batch],
        inputs: &[Batch],
        may_fuse: bool,
    ) -> Result<(Batch, Option<Record>)> {
        let (node, pass) = (&self.graph.nodes[id], &*self.pass);
        Ok(match &node.step {
            Step::Input(index) => (inputs[*index].clone(), None),
            Step::Tensor(slot) => {
                let value = self.in_each_shard(|shard| pass.shared(shard, *slot))?;
                (value, Some(Record::Parameter))
            }
            Step::Constant(array) => {
                let tensor = (pass.mode.constant)(array)?;
                (self.in_each_shard(|_| &tensor)?, None)
            }
            Step::Random { number, draw } => {
                (pass.upload(node.width, &(pass.mode.draw)(*number, *draw, node.width))?, None)
            }
            Step::Spread => {
                let (y, gradient) = groups::spread(pass, &read[0])?;
                (y, Some(Record::PerSample(vec![gradient])))
            }
            Step::BatchSum => (groups::batch_sum(pass, &read[0])?, Some(Record::BatchSum)),
            Step::BatchNorm(layer) => {
                let relu = self.only_relu_reader(id).filter(|_| may_fuse && layer.can_fuse(pass));
                relu.iter().for_each(|&relu| self.fused[relu] = true);
                let layer = BatchNorm { relu: relu.is_some(), ..*layer };
                let tracked = self.records[node.inputs[0]].is_some();
                let (y, backward) = layer.forward(self.pass, read[0].clone(), tracked)?;
                (y, Some(Record::BatchNorm(backward)))
            }
            Step::Operation(_) if self.fused[id] => {
                let unchanged = Gradient::of_each(|dy| Ok(dy.clone()));
                (read[0].clone(), Some(Record::PerSample(vec![unchanged])))
            }
            Step::Operation(operation) if node.kind == Kind::Shared => {
                self.run_shared(id, &**operation, read)?
            }
            Step::Operation(operation) => {
                let (y, gradients) = self.operate(node, &**operation, read)?;
                (y, Some(Record::PerSample(gradients)))
            }
        })
    }

    fn operate(
        &self,
        node: &Node,
        operation: &dyn Operation,
        read: &[Batch],
    ) -> Result<(Batch, Vec<Gradient>)> {
        let to = precision(self.pass, node);
        let read = read.iter().map(|input| rounded(input.clone(), to));
        let (y, mut gradients) = operation.run(&read.collect::<kernels::Result<Vec<_>>>()?)?;
        // This frees what only an unwanted gradient would need.
        for (gradient, &input) in gradients.iter_mut().zip(&node.inputs) {
            if self.records[input].is_none() {
                *gradient = Gradient::None;
            }
        }
        Ok((rounded(y, to)?, gradients))
    }

    fn run_shared(
        &mut self,
        id: NodeId,
        operation: &dyn Operation,
        read: &[Batch],
    ) -> Result<(Batch, Option<Record>)> {
        let node = &self.graph.nodes[id];
        let (mut pieces, mut gradients) = (Vec::new(), Vec::new());
        for shard in 0..self.pass.shards.len() {
            let read: Vec<Batch> = read.iter().map(|input| alone(&input.pieces()[shard])).collect();
            let (y, of_inputs) = self.operate(node, operation, &read)?;
            pieces.push(y.pieces()[0].clone());
            gradients.push(of_inputs);
        }
        let mut changes = Vec::new();
        for &input in &node.inputs {
            match self.graph.nodes[input].step {
                Step::Tensor(slot) => changes.extend(self.pass.changes(slot)),
                _ => changes.extend(&self.changes[input]),
            }
        }
        changes.sort_unstable();
        changes.dedup();
        self.changes[id].clone_from(&changes);
        Ok((Batch::new(node.width, pieces), Some(Record::Shared { gradients, changes })))
    }

    /// A shared value, on each shard's device.
    fn in_each_shard<'t>(&self, tensor: impl Fn(usize) -> &'t Tensor) -> Result<Batch> {
        let shards = self.pass.shards.iter().enumerate();
        let pieces =
            shards.map(|(shard, run)| tensor(shard).on(self.pass.device(run.replicas.start)));
        Ok(Batch::new(tensor(0).len(), pieces.collect::<kernels::Result<_>>()?))
    }

    fn only_relu_reader(&self, id: NodeId) -> Option<NodeId> {
        let &[reader] = self.graph.readers[id].as_deref()? else { return None };
        let step = &self.graph.nodes[reader].step;
        matches!(step, Step::Operation(operation) if operation.is_relu()).then_some(reader)
    }

    /// The record, if a gradient can reach a parameter that trains through this node.
    fn kept(&self, node: &Node, record: Option<Record>) -> Option<Record> {
        let trains = node.slots().into_iter().flatten().any(|slot| self.pass.trains(slot));
        let mut inputs = node.differentiable_inputs();
        record.filter(|_| trains || inputs.any(|input| self.records[input].is_some()))
    }
}

//! The nodes of one mode of a model, in the order in which they run.

use super::batch_norm::BatchNorm;
use super::operation::Operation;
use super::pass::Draw;
use super::tensor::Slot;
use crate::state::Array;

/// A node's index in its graph.
pub type NodeId = usize;

/// What a value depends on. A node has the last kind that any of its inputs has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Tensors and constants alone.
    Shared,
    /// Sums over a group of samples. Each sample of the group has a copy.
    Group,
    Sample,
}

pub enum Step {
    Input(usize),
    Tensor(Slot),
    Constant(Array),
    /// `number` counts the draws before this one.
    Random {
        number: usize,
        draw: Draw,
    },
    /// Gives each sample a copy of a shared value.
    Spread,
    BatchSum,
    BatchNorm(BatchNorm),
    Operation(Box<dyn Operation>),
}

pub struct Node {
    pub step: Step,
    pub inputs: Vec<NodeId>,
    pub kind: Kind,
    /// Elements in its value, or in one sample's.
    pub width: usize,
    /// The layer or module that reports name.
    pub name: String,
}

impl Node {
    /// The inputs that can get a gradient.
    pub fn differentiable_inputs(&self) -> impl Iterator<Item = NodeId> {
        let passes = |&(index, _): &(usize, &NodeId)| match &self.step {
            Step::Operation(operation) => operation.is_differentiable(index),
            _ => true,
        };
        self.inputs.iter().enumerate().filter(passes).map(|(_, &input)| input)
    }

    /// The parameters or buffers that its gradient goes to directly.
    pub fn slots(&self) -> [Option<Slot>; 2] {
        match &self.step {
            Step::Tensor(slot) => [Some(*slot), None],
            Step::BatchNorm(layer) => [layer.weight, layer.bias],
            _ => [None; 2],
        }
    }
}

/// A BatchNorm that uses the batch's statistics.
pub struct BatchNormInfo {
    pub name: String,
    /// Elements in a plane.
    pub size: usize,
    pub cumulative: bool,
    pub weight: Option<Slot>,
}

/// What a graph gives.
#[derive(Clone)]
pub struct Results {
    /// The module's output, or its loss if it has no other.
    pub output: NodeId,
    /// The module's own loss.
    pub loss: Option<NodeId>,
    /// The new values of buffers.
    pub updates: Vec<(Slot, NodeId)>,
    /// Whether `output` is only the loss.
    pub only_loss: bool,
}

impl Results {
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        [self.output].into_iter().chain(self.loss).chain(self.updates.iter().map(|pair| pair.1))
    }
}

pub struct Graph {
    pub(super) nodes: Vec<Node>,
    pub(super) results: Results,
    /// For each node, the nodes that run and read it. A node that does not run has `None`.
    pub(super) readers: Vec<Option<Vec<NodeId>>>,
    /// Inputs that are indices, each with the size of its table.
    pub(super) index_limits: Vec<(usize, usize)>,
    /// The tensors whose values a forward reads.
    pub reads: Vec<Slot>,
    /// The buffers that a pass changes.
    pub writes: Vec<Slot>,
    /// Those of them in which a BatchNorm counts its batches.
    pub counters: Vec<Slot>,
    pub batch_norms: Vec<BatchNormInfo>,
    /// Elements that all the nodes make of one sample.
    pub activations: usize,
    /// Elements that they make once for all samples.
    pub shared_elements: usize,
    /// Elements that the widest node makes of one sample.
    pub widest: usize,
    /// Those of one sample's forward.
    pub multiply_adds: f64,
}

impl Graph {
    pub(super) fn new(nodes: Vec<Node>, results: Results, limits: Vec<(usize, usize)>) -> Self {
        let updates = |node: &Node| matches!(&node.step, Step::BatchNorm(layer) if layer.updates());
        let moving = (0..nodes.len()).filter(|&id| updates(&nodes[id]));
        let runs = needed(&nodes, results.nodes().chain(moving), |node| node.inputs.clone());
        let mut graph = Self {
            readers: runs.iter().map(|runs| runs.then(Vec::new)).collect(),
            index_limits: limits,
            reads: Vec::new(),
            writes: results.updates.iter().map(|pair| pair.0).collect(),
            counters: Vec::new(),
            batch_norms: Vec::new(),
            activations: 0,
            shared_elements: 0,
            widest: 1,
            multiply_adds: 0.0,
            nodes: Vec::new(),
            results,
        };
        for (id, node) in nodes.iter().enumerate().filter(|&(id, _)| runs[id]) {
            graph.count(id, node);
        }
        for slots in [&mut graph.reads, &mut graph.writes, &mut graph.counters] {
            slots.sort_unstable();
            slots.dedup();
        }
        Self { nodes, ..graph }
    }

    fn count(&mut self, id: NodeId, node: &Node) {
        for &input in &node.inputs {
            self.readers[input].get_or_insert_default().push(id);
        }
        self.reads.extend(node.slots().into_iter().flatten());
        match (&node.step, node.kind) {
            (Step::Tensor(_), _) => {}
            (_, Kind::Shared) => self.shared_elements += node.width,
            (Step::Input(_), _) => self.widest = self.widest.max(node.width),
            _ => {
                self.activations += node.width;
                self.widest = self.widest.max(node.width);
            }
        }
        match &node.step {
            Step::Operation(operation) if node.kind != Kind::Shared => {
                self.multiply_adds += operation.multiply_adds();
            }
            Step::BatchNorm(layer) => {
                let running = layer.running.iter().flat_map(|both| [both.mean, both.variance]);
                if layer.fixed {
                    return self.reads.extend(running);
                }
                let counter = layer.running.and_then(|both| both.counter);
                self.counters.extend(counter);
                self.writes.extend(running.chain(counter));
                self.batch_norms.push(BatchNormInfo {
                    name: node.name.clone(),
                    size: layer.size,
                    cumulative: layer.running.is_some_and(|both| both.momentum.is_none()),
                    weight: layer.weight,
                });
            }
            _ => {}
        }
    }

    /// The nodes that run.
    pub(super) fn running(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.nodes.iter().enumerate().filter(|&(id, _)| self.readers[id].is_some())
    }

    pub fn has_own_loss(&self) -> bool {
        self.results.loss.is_some()
    }

    pub fn has_only_a_loss(&self) -> bool {
        self.results.only_loss
    }

    /// Each draw that runs: its number, its kind and its elements in a sample.
    pub fn draws(&self) -> impl Iterator<Item = (usize, Draw, usize)> {
        self.running().filter_map(|(_, node)| match node.step {
            Step::Random { number, draw } => Some((number, draw, node.width)),
            _ => None,
        })
    }

    pub fn sums_over_batch(&self) -> bool {
        self.running().any(|(_, node)| matches!(node.step, Step::BatchSum))
    }

    /// Whether a sample's results depend on the other samples of its batch.
    pub fn joins_samples(&self) -> bool {
        !self.batch_norms.is_empty() || self.sums_over_batch()
    }

    /// The node whose gradient a job's loss gives.
    pub(super) fn root(&self, own_loss: bool) -> NodeId {
        self.results.loss.filter(|_| own_loss).unwrap_or(self.results.output)
    }

    /// The tensors that get a gradient from the module's own loss, or else from its output.
    pub fn reached(&self, own_loss: bool) -> impl Iterator<Item = Slot> {
        let inputs = |node: &Node| node.differentiable_inputs().collect();
        let reached = needed(&self.nodes, [self.root(own_loss)], inputs);
        let nodes = self.nodes.iter().zip(reached).filter(|(_, reached)| *reached);
        nodes.flat_map(|(node, _)| node.slots()).flatten()
    }
}

/// For each node, whether one of `roots` depends on it through `inputs`.
pub(super) fn needed(
    nodes: &[Node],
    roots: impl IntoIterator<Item = NodeId>,
    inputs: impl Fn(&Node) -> Vec<NodeId>,
) -> Vec<bool> {
    let mut needed = vec![false; nodes.len()];
    roots.into_iter().for_each(|root| needed[root] = true);
    for id in (0..nodes.len()).rev() {
        if needed[id] {
            inputs(&nodes[id]).into_iter().for_each(|input| needed[input] = true);
        }
    }
    needed
}

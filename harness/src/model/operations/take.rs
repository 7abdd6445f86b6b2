//! Picks rows by their indices, as an embedding does.

use replicheck_kernels::collective::{Batch, apply};
use replicheck_kernels::{Kernel, Lookup, Result};

use super::axes::around;
use crate::model::builder::{GraphBuilder, Value};
use crate::model::operation::{Gradient, Operation};
use crate::support::keys::Checked;

#[derive(Clone, Copy)]
struct Take {
    /// Of one sample.
    lookup: Lookup,
    /// The input that all samples share, if there is one.
    shared: Option<usize>,
}

const TABLE: usize = 0;
const INDICES: usize = 1;

impl Take {
    fn of(self, samples: usize) -> Lookup {
        let lookup = self.lookup;
        match self.shared {
            Some(TABLE) => Lookup { count: samples * lookup.count, ..lookup },
            Some(_) => Lookup { outer: samples * lookup.outer, ..lookup },
            None => Lookup { batches: samples, ..lookup },
        }
    }
}

impl Operation for Take {
    fn run(&self, inputs: &[Batch]) -> Result<(Batch, Vec<Gradient>)> {
        let (take, indices) = (*self, inputs[INDICES].clone());
        let rows = if take.shared == Some(TABLE) { &indices } else { &inputs[TABLE] };
        let y = rows.transform(|shard, _, samples| {
            let pieces = [TABLE, INDICES].map(|input| &inputs[input].pieces()[shard]);
            apply(Kernel::Take(take.of(samples)), &pieces)
        })?;
        let gradient = match take.shared {
            // One pass over all the samples in order, so their split does not matter.
            Some(TABLE) => Gradient::by_range(move |dy, samples| {
                let kernel = Kernel::TakeBackward(take.of(samples.len()));
                apply(kernel, &[&dy.rows(samples.clone())?, &indices.rows(samples)?])
            }),
            _ => Gradient::by_piece(move |shard, dy, samples| {
                apply(Kernel::TakeBackward(take.of(samples)), &[dy, &indices.pieces()[shard]])
            }),
        };
        Ok((y, vec![gradient, Gradient::None]))
    }

    fn takes_shared(&self, input: usize) -> bool {
        self.shared == Some(input)
    }

    fn is_differentiable(&self, input: usize) -> bool {
        input == TABLE
    }
}

pub fn take(graph: &mut GraphBuilder, x: &Value, indices: &Value, axis: usize) -> Checked<Value> {
    let [outer, size, inner] = around(&x.shape, axis)?;
    let shared = match [x, indices].map(Value::is_shared) {
        [true, false] if outer == 1 => Some(TABLE),
        [false, true] => Some(INDICES),
        _ => None,
    };
    graph.limit_indices(indices, size);
    let lookup = Lookup { batches: 1, outer, size, count: indices.elements(), inner };
    let shape = [&x.shape[..axis], &indices.shape, &x.shape[axis + 1..]].concat();
    graph.operation(Take { lookup, shared }, &[x, indices], &shape)
}

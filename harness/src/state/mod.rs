//! The type in which everything meets: named tensors for each replica.

mod array;
mod component;
mod dtype;
mod float8;
pub mod history;
pub mod names;
mod replicas;
pub mod resident;
mod small;

pub use array::{Array, Chunks, Storage};
pub use component::Component;
pub use dtype::DType;
pub use float8::Float8;
pub use replicas::{Changes, mean};

use std::sync::Arc;

/// One replica's tensors, in the order of their source.
pub type Tensors = indexmap::IndexMap<Arc<str>, Array>;

/// What a job, a checkpoint or a training script holds at one time.
#[derive(Clone, Debug, Default)]
pub struct State {
    /// At least one.
    pub replicas: Vec<Tensors>,
}

impl State {
    pub fn single(tensors: Tensors) -> Self {
        Self { replicas: vec![tensors] }
    }

    /// Keeps the tensors whose names `keep` accepts.
    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        for tensors in &mut self.replicas {
            tensors.retain(|name, _| keep(name));
        }
    }
}

//! What is different from one strategy to another.

use crate::engine::{Framework, Replicas};
use crate::scenario::format::{Eval, Training};
use crate::state::Component;

pub trait Strategy {
    /// The framework that it comes from, whose BatchNorm it also has.
    fn framework(&self) -> Framework;

    /// Whether each replica is a process with its own loss. Only then can a job choose which
    /// gradients and batch statistics it all-reduces.
    fn is_distributed(&self) -> bool {
        false
    }

    /// How many samples of a batch each replica takes.
    fn split(&self, samples: usize, replicas: usize) -> Vec<usize> {
        let size = |replica| samples / replicas + usize::from(replica < samples % replicas);
        (0..replicas).map(size).collect()
    }

    /// Where a component is kept between two forwards.
    fn owner(&self, _component: Component) -> Owner {
        Owner::EachReplica
    }

    fn before_forward(&self, _settings: &Training, _replicas: &mut Replicas, _forward: Forward) {}

    /// Runs after the optimizer's step, and before the EMA's.
    fn after_step(&self, _replicas: &mut Replicas) {}
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    EachReplica,
    /// The other replicas hold only copies.
    FirstReplica,
}

/// The forward that is about to run.
#[derive(Clone, Copy)]
pub enum Forward {
    /// With `no_sync`, more batches follow in the same step.
    Training {
        no_sync: bool,
    },
    Eval(Eval),
}

//! MXNet Gluon, with a default Trainer.

use super::Strategy;
use crate::engine::{Framework, Replicas};

pub struct Gluon;

impl Strategy for Gluon {
    fn framework(&self) -> Framework {
        Framework::Mxnet
    }

    /// A Trainer's first step ends by copying replica 0's model to all replicas.
    fn after_step(&self, replicas: &mut Replicas) {
        if replicas.new_trainer {
            replicas.state.broadcast(|name| name.component().is_model());
            replicas.new_trainer = false;
        }
    }
}

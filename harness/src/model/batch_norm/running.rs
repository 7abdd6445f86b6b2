//! The running statistics, and how a batch updates them.

use replicheck_kernels::{Map, Tensor};

use crate::Result;
use crate::model::pass::{Held, Pass, Run};
use crate::model::tensor::Slot;

#[derive(Clone, Copy)]
pub struct Running {
    pub mean: Slot,
    pub variance: Slot,
    pub counter: Option<Slot>,
    /// The new batch's weight; none for a plain mean over batches.
    pub momentum: Option<f64>,
}

/// One group's batch statistics.
pub struct Measured {
    pub group: Run,
    /// Elements in a channel.
    pub count: usize,
    pub mean: Tensor,
    /// The biased one.
    pub variance: Tensor,
}

impl Running {
    /// Every replica counts the batch; a group with no samples updates nothing else.
    pub fn update(self, pass: &mut Pass, measured: &[Measured]) -> Result<()> {
        for held in &mut pass.held {
            if let Some(Held::Count(batches)) = self.counter.map(|slot| &mut held[slot]) {
                *batches = batches.saturating_add(1);
            }
        }
        for Measured { group, count, mean, variance } in measured {
            let bessel =
                if pass.mode.unbiased_variance { *count as f64 / (count - 1) as f64 } else { 1.0 };
            self.blend(pass, group, self.mean, mean, 1.0)?;
            self.blend(pass, group, self.variance, variance, bessel)?;
        }
        Ok(())
    }

    fn blend(
        self,
        pass: &mut Pass,
        group: &Run,
        slot: Slot,
        batch: &Tensor,
        correction: f64,
    ) -> Result<()> {
        // Neighbours that held one tensor go on sharing one.
        let mut latest: Option<(Tensor, f64, Tensor)> = None;
        for replica in group.replicas.clone() {
            let counter = self.counter.map(|slot| &pass.held[replica][slot]);
            let weight = match (self.momentum, counter) {
                (Some(weight), _) => weight,
                (None, Some(Held::Count(batches))) => 1.0 / *batches as f64,
                (None, _) => {
                    unreachable!("a plan refuses a cumulative average that has no counter")
                }
            };
            let old = pass.tensor(replica, slot).clone();
            let new = match latest
                .filter(|(before, by, _)| before.identity() == old.identity() && *by == weight)
            {
                Some((_, _, new)) => new,
                None => {
                    old.zip(Map::Blend((1.0 - weight) as f32, (weight * correction) as f32), batch)?
                }
            };
            pass.held[replica][slot] = Held::Floats(new.clone());
            latest = Some((old, weight, new));
        }
        Ok(())
    }
}

//! The data on the devices, and the loss of the model's outputs on it.

use std::cell::OnceCell;

use replicheck_kernels::collective::{Batch, apply, scale_planes, sums};
use replicheck_kernels::{Kernel, Map, Planes, Tensor};

use crate::Result;
use crate::model::{Pass, Tape};
use crate::scenario::Data;
use crate::scenario::format::Loss;
use crate::state::Array;

/// Data that goes to the devices when it is first used, and stays there.
pub struct Samples<'a> {
    data: &'a Data,
    inputs: Vec<OnceCell<Tensor>>,
    targets: OnceCell<Tensor>,
}

/// The score of each sample in a batch.
#[derive(Default)]
pub struct Scores {
    pub losses: Vec<f64>,
    /// 1 where the class is right, and else 0. It is empty where there are no classes.
    pub hits: Vec<f64>,
}

/// [`Scores`] that are still on the devices, so that nothing has waited for them.
pub struct PendingScores {
    losses: Vec<Tensor>,
    hits: Vec<Tensor>,
    /// What each of `losses` is still to be divided by.
    divisor: f64,
}

impl PendingScores {
    /// Brings them to the host. The same wait for each device gives the digests of `hashed`.
    pub fn read<'a>(&'a self, hashed: impl IntoIterator<Item = &'a Tensor>) -> Result<Scores> {
        let values = Tensor::read(self.losses.iter().chain(&self.hits), hashed)?;
        let (losses, hits) = values.split_at(self.losses.len());
        Ok(Scores {
            losses: losses.iter().flatten().map(|&loss| f64::from(loss) / self.divisor).collect(),
            hits: hits.iter().flatten().map(|&hit| f64::from(hit)).collect(),
        })
    }
}

/// The mean in `f64`, in the order given; 0 if there are no values.
pub fn mean(values: &[f64]) -> f32 {
    if values.is_empty() { 0.0 } else { (values.iter().sum::<f64>() / values.len() as f64) as f32 }
}

impl<'a> Samples<'a> {
    pub fn new(data: &'a Data) -> Self {
        Self { data, inputs: vec![OnceCell::new(); data.inputs.len()], targets: OnceCell::new() }
    }

    pub fn count(&self) -> usize {
        self.data.samples
    }

    pub fn inputs(&self, pass: &Pass, chosen: &[u32]) -> Result<Vec<Batch>> {
        let inputs = self.data.inputs.iter().zip(&self.inputs);
        inputs.map(|(array, table)| self.rows(array, table, pass, chosen)).collect()
    }

    fn rows(
        &self,
        array: &Array,
        table: &OnceCell<Tensor>,
        pass: &Pass,
        chosen: &[u32],
    ) -> Result<Batch> {
        let table = match table.get() {
            Some(table) => table,
            None => pass
                .device(0)
                .upload(&array.to_f32()?)
                .map(|uploaded| table.get_or_init(|| uploaded))?,
        };
        let (table_rows, width) = (self.count(), table.len() / self.count());
        pass.scatter(width, |device, samples| {
            let (table, rows) = (table.on(device)?, &chosen[samples]);
            if rows.windows(2).all(|pair| pair[0] + 1 == pair[1]) {
                let first = rows[0] as usize;
                return Ok(table.slice(first * width..(first + rows.len()) * width));
            }
            apply(Kernel::Gather { rows: rows.to_vec(), table_rows, width }, &[&table])
        })
    }

    /// Scores a forward. Given each sample's weight, it also gives the gradient that starts the backward.
    pub fn score(
        &self,
        loss: Loss,
        pass: &Pass,
        chosen: &[u32],
        tape: &Tape,
        weights: Option<&[f64]>,
    ) -> Result<(PendingScores, Option<Batch>)> {
        let (y, width) = (&tape.output, tape.output.width());
        let factors = |factor: f64| {
            let factors = weights
                .map(|weights| weights.iter().map(|weight| (weight * factor) as f32).collect());
            pass.upload(1, &factors.unwrap_or_else(|| vec![0.0; chosen.len()]))
        };
        match loss {
            Loss::CrossEntropy => {
                let labels: Vec<f32> =
                    chosen.iter().map(|&sample| self.data.labels()[sample as usize]).collect();
                let (labels, factors) = (pass.upload(1, &labels)?, factors(1.0)?);
                let (mut losses, mut hits) = (Vec::new(), Vec::new());
                let gradient = y.transform(|shard, logits, samples| {
                    let inputs = [logits, &labels.pieces()[shard], &factors.pieces()[shard]];
                    let [loss, hit, gradient] = logits
                        .device()
                        .run(Kernel::CrossEntropy { samples, classes: width }, &inputs)?;
                    losses.push(loss);
                    hits.push(hit);
                    Ok(gradient)
                })?;
                Ok((PendingScores { losses, hits, divisor: 1.0 }, weights.map(|_| gradient)))
            }
            Loss::Model => {
                let losses = tape.loss.iter().flat_map(Batch::pieces).cloned().collect();
                let gradient = weights.map(|_| factors(1.0)).transpose()?;
                Ok((PendingScores { losses, hits: Vec::new(), divisor: 1.0 }, gradient))
            }
            Loss::Mse => {
                let errors = match &self.data.targets {
                    Some(targets) => y.zip(
                        Map::Blend(1.0, -1.0),
                        &self.rows(targets, &self.targets, pass, chosen)?,
                    )?,
                    None => y.clone(),
                };
                let squares = errors.transform(|_, errors, samples| {
                    sums(Planes::rows(samples, width), errors, Some(errors))
                })?;
                let (losses, divisor) = (squares.pieces().to_vec(), width as f64);
                let factors = weights.map(|_| factors(2.0 / width as f64)).transpose()?;
                let gradient = factors.map(|factors| {
                    errors.transform(|shard, errors, _| {
                        scale_planes(errors, &factors.pieces()[shard])
                    })
                });
                Ok((PendingScores { losses, hits: Vec::new(), divisor }, gradient.transpose()?))
            }
        }
    }
}

//! A call as the workers get it: each replica's tensors, samples and random numbers.

use std::cell::OnceCell;
use std::ops::Range;

use serde_json::{Map, Value, json};

use super::settings::processes;
use super::wire::{Frame, Packer};
use crate::Result;
use crate::engine::feed::draw_in_evaluation;
use crate::engine::{Call, Feed, Replicas};
use crate::scenario::format::Loss;
use crate::scenario::{Data, Job, Plan};
use crate::state::{Array, Component, DType, Name, State};

/// The maximum elements in a layer's output, if evaluation can run in chunks.
const CHUNK: usize = 1 << 24;

/// Data on the host, read when it is first used.
struct Table<'a> {
    data: &'a Data,
    inputs: Vec<OnceCell<Vec<f32>>>,
    targets: OnceCell<Vec<f32>>,
}

/// One batch of a call.
pub struct Batch {
    /// The samples' indices in the data, replica after replica.
    pub samples: Vec<u32>,
    pub parts: Vec<usize>,
    /// Each draw's number in the graph, its elements in a sample, and its values.
    draws: Vec<(usize, usize, Vec<f32>)>,
}

pub struct Requests<'a> {
    plan: &'a Plan,
    training: Table<'a>,
    evaluation: Table<'a>,
}

impl<'a> Requests<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let table = |data: &'a Data| Table {
            data,
            inputs: vec![OnceCell::new(); data.inputs.len()],
            targets: OnceCell::new(),
        };
        Self { plan, training: table(&plan.data), evaluation: table(plan.evaluation_data()) }
    }

    pub fn batches(&self, job: &Job, call: &Call) -> Vec<Batch> {
        match call {
            Call::Train { feeds, .. } => {
                feeds.iter().map(|feed| self.training_batch(feed)).collect()
            }
            Call::Forward(feed) => vec![self.training_batch(feed)],
            Call::Eval(eval) => {
                let (samples, gpus) = (self.evaluation.data.samples, job.settings.gpus);
                let shards = if eval.shard {
                    eval.shards(samples, gpus)
                } else {
                    vec![(0..samples as u32).collect(); gpus]
                };
                let parts = shards.iter().map(Vec::len).collect();
                let samples = shards.concat();
                let draws = self.plan.model.evaluation.draws().map(|(number, draw, width)| {
                    (
                        number,
                        width,
                        draw_in_evaluation(self.plan.seed, &samples, number, draw, width),
                    )
                });
                vec![Batch { draws: draws.collect(), samples, parts }]
            }
        }
    }

    fn training_batch(&self, feed: &Feed) -> Batch {
        let draws = self.plan.model.training.draws();
        let draws =
            draws.map(|(number, draw, width)| (number, width, feed.draw(number, draw, width)));
        Batch { samples: feed.samples.clone(), parts: feed.parts.clone(), draws: draws.collect() }
    }

    /// One for each of the job's processes. The optimizer uses the gradients of `imposed`.
    pub fn frames(
        &self,
        job: &Job,
        replicas: &Replicas,
        (call, batches): (&Call, &[Batch]),
        imposed: Option<&State>,
    ) -> Result<Vec<Frame>> {
        let mut message = self.header(call);
        message["job"] = json!(job.name);
        message["sizes"] = batches.iter().map(|batch| json!(batch.parts)).collect();
        message["broadcast_next"] = replicas.broadcast_next.into();
        message["new_trainer"] = replicas.new_trainer.into();
        let trains = matches!(call, Call::Train { .. });
        let is_read = |name: &Name| match name.component() {
            Component::Optimizer | Component::Scheduler | Component::Scaler => trains,
            other => other.is_model() || other == Component::Ema,
        };
        let of_replica = |packer: &mut Packer, replica: usize| {
            let is_state = replica == 0 || !job.first_replica_only();
            let parts = batches.iter().map(|batch| self.part(packer, job, call, batch, replica));
            let parts = parts.collect::<Result<Value>>()?;
            let imposed = match imposed.filter(|_| trains && is_state) {
                Some(state) => packer.tensors(&state.replicas[replica], |name| {
                    name.component() == Component::Gradients
                })?,
                None => json!({}),
            };
            let held = &replicas.state.replicas[replica];
            let tensors = packer.tensors(held, |name| is_state && is_read(name))?;
            Ok(json!({"tensors": tensors, "parts": parts, "imposed": imposed}))
        };
        let each = job.settings.gpus / processes(job);
        let of_process = |process: usize| {
            let (mut packer, own) = (Packer::default(), process * each..(process + 1) * each);
            message["replicas"] =
                own.map(|replica| of_replica(&mut packer, replica)).collect::<Result<_>>()?;
            Ok(packer.finish(&message))
        };
        (0..processes(job)).map(of_process).collect()
    }

    fn header(&self, call: &Call) -> Value {
        let model = &self.plan.model;
        match call {
            Call::Train { .. } => json!({"do": "train"}),
            Call::Forward(_) => json!({"do": "forward"}),
            Call::Eval(eval) => {
                let chunk = model.evaluation_chunk(CHUNK).min(self.evaluation.data.samples);
                json!({"do": "evaluate", "wrapped": eval.wrapped, "ema": eval.ema, "chunk": chunk})
            }
        }
    }

    fn part(
        &self,
        packer: &mut Packer,
        job: &Job,
        call: &Call,
        batch: &Batch,
        replica: usize,
    ) -> Result<Value> {
        let table = if matches!(call, Call::Eval(_)) { &self.evaluation } else { &self.training };
        let (model, own) = (&self.plan.model, batch.positions(replica));
        let chosen = || batch.samples[own.clone()].iter().map(|&sample| sample as usize);
        let mut inputs = Vec::new();
        for ((array, cell), input) in table.data.inputs.iter().zip(&table.inputs).zip(&model.inputs)
        {
            inputs.push(packer.array(&rows(read(array, cell)?, &input.shape, chosen()))?);
        }
        let y = match (job.settings.loss, &table.data.targets) {
            (Loss::Model, _) => None,
            (Loss::CrossEntropy, _) => {
                let labels = chosen().map(|sample| table.data.labels()[sample].into());
                Some(Array::from_values(DType::I64, &[own.len()], labels))
            }
            (Loss::Mse, Some(targets)) => {
                Some(rows(read(targets, &table.targets)?, &model.output, chosen()))
            }
            (Loss::Mse, None) => {
                Some(Array::filled(DType::F32, &[&[own.len()], &model.output[..]].concat(), 0.0))
            }
        };
        let y = y.map(|y| packer.array(&y)).transpose()?;
        let mut draws = Map::new();
        for (number, width, values) in &batch.draws {
            draws.insert(number.to_string(), packer.array(&rows(values, &[*width], own.clone()))?);
        }
        let overflows =
            matches!(call, Call::Train { overflow_on, .. } if *overflow_on == Some(replica));
        Ok(json!({"inputs": inputs, "y": y, "draws": draws, "overflows": overflows}))
    }
}

impl Batch {
    /// The positions of a replica's samples in the batch.
    fn positions(&self, replica: usize) -> Range<usize> {
        let first = self.parts[..replica].iter().sum();
        first..first + self.parts[replica]
    }
}

fn read<'a>(array: &Array, cell: &'a OnceCell<Vec<f32>>) -> Result<&'a [f32]> {
    match cell.get() {
        Some(values) => Ok(values),
        None => array.to_f32().map(|values| cell.get_or_init(|| values).as_slice()),
    }
}

/// Some of a table's rows, each of this shape.
fn rows(table: &[f32], shape: &[usize], chosen: impl Iterator<Item = usize>) -> Array {
    let width: usize = shape.iter().product();
    let rows: Vec<&[f32]> = chosen.map(|row| &table[row * width..][..width]).collect();
    Array::from_f32(&[&[rows.len()], shape].concat(), &rows.concat())
}

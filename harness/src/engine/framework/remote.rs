//! One plan's engine: it sends each call to the workers, and puts their answers into the state.

use std::cell::{Cell, RefCell};

use serde::Deserialize;
use serde_json::{Value, json};

use super::cache::Cache;
use super::requests::{Batch, Requests};
use super::wire::{self, Frame, Locations, Packer};
use super::{Framework, Host};
use crate::Result;
use crate::engine::native::{mean, shares_statistics};
use crate::engine::strategy::Forward;
use crate::engine::{Call, Engine, FrameworkInfo, Replicas, Spread, Trace};
use crate::scenario::{Job, Plan};
use crate::state::history::{Moment, PassTrace};
use crate::state::{Array, Component, Name, State, Tensors, names};

pub struct Remote<'a> {
    host: &'a Host,
    requests: Requests<'a>,
    pub(super) info: FrameworkInfo,
    cache: RefCell<Cache>,
    /// The next call is part of the run, and not a replay.
    announced: Cell<bool>,
}

/// A process's answer to a call.
#[derive(Deserialize)]
struct Answer {
    replicas: Vec<ReplicaAnswer>,
    /// DistributedDataParallel's flag.
    broadcast_next: Option<bool>,
}

#[derive(Deserialize)]
struct ReplicaAnswer {
    tensors: Locations,
    losses: Value,
    hits: Value,
}

/// The score of each sample in a replica's last batch.
struct Scores {
    losses: Vec<f64>,
    /// Empty where there are no classes.
    hits: Vec<f64>,
}

#[derive(Deserialize)]
struct Stored {
    copies: Vec<Locations>,
}

impl<'a> Remote<'a> {
    pub fn new(host: &'a Host, plan: &'a Plan) -> Result<Self> {
        Ok(Self {
            host,
            requests: Requests::new(plan),
            info: host.begin(plan)?,
            cache: RefCell::default(),
            announced: Cell::new(false),
        })
    }

    /// As [`Engine::run`]. The optimizer uses the gradients of `imposed` instead of its own.
    pub(super) fn run_call(
        &self,
        job: &Job,
        replicas: &mut Replicas,
        call: &Call,
        imposed: Option<&State>,
    ) -> Result<Vec<Batch>> {
        if matches!(call, Call::Train { .. }) {
            // A step past the end of a schedule is the scenario's error, and not the framework's.
            replicas.state.replicas.iter().try_for_each(|own| job.next_schedule(own).map(drop))?;
        }
        let batches = self.requests.batches(job, call);
        let requests = self.requests.frames(job, replicas, (call, &batches), imposed)?;
        let ask = |requests: &[Frame]| self.host.ask(requests);
        let answers = match imposed {
            Some(_) => ask(&requests)?.into(),
            None => self.cache.borrow_mut().answer(&requests, !self.announced.take(), ask)?,
        };
        let scores = read_answers(job, replicas, &answers)?;
        set_metrics(replicas, call, &scores);
        if matches!(call, Call::Train { .. }) {
            replicas.new_trainer = false;
            if self.info.framework == Framework::Mxnet {
                let reads = |name: &Name| name.component() == Component::Scheduler;
                replicas.state.update(reads, |tensors| job.next_schedule(tensors))?;
            }
        }
        Ok(batches)
    }

    /// Sends each replica's `wanted` tensors to the first process, which saves and loads them.
    fn through_file(
        &self,
        verb: &str,
        state: &State,
        wanted: fn(&Name) -> bool,
    ) -> Result<Vec<Tensors>> {
        let mut packer = Packer::default();
        let copies = state.replicas.iter().map(|tensors| packer.tensors(tensors, wanted));
        let message = json!({"do": verb, "copies": copies.collect::<Result<Value>>()?});
        let answers = self.host.ask(&[packer.finish(&message)])?;
        let (Stored { copies }, elements) = wire::open(&answers[0])?;
        copies.iter().map(|locations| elements.tensors(locations)).collect()
    }
}

impl Engine for Remote<'_> {
    fn name(&self) -> String {
        self.info.framework.name().into()
    }

    fn device(&self) -> String {
        self.info.device_with_stand_ins()
    }

    fn is_exact(&self) -> bool {
        false
    }

    fn announce(&self, _: &Moment, _: usize) {
        self.announced.set(true);
    }

    fn run(&self, job: &Job, replicas: &mut Replicas, call: &Call, trace: Trace) -> Result<()> {
        let Some(trace) = trace else { return self.run_call(job, replicas, call, None).map(drop) };
        let shared_on_entry = enters_with_shared_statistics(job, replicas, call)?;
        for (index, batch) in self.run_call(job, replicas, call, None)?.into_iter().enumerate() {
            let mut weights = Vec::new();
            if let Call::Train { feeds, overflow_on } = call {
                let divisors = job.divisors(&batch.parts).into_iter().enumerate();
                weights = feeds[index].by_sample(divisors.map(|(replica, divisor)| {
                    if *overflow_on == Some(replica) { f64::INFINITY } else { 1.0 / divisor }
                }));
            }
            let stays_shared =
                job.first_replica_only() || job.statistics_group == job.settings.gpus;
            trace.push(PassTrace {
                samples: batch.samples.iter().map(|&sample| sample as usize).collect(),
                parts: batch.parts,
                weights,
                shared_statistics: shared_on_entry && (index == 0 || stays_shared),
                layers: Vec::new(),
            });
        }
        Ok(())
    }

    fn store(&self, _: &Job, checkpoint: &State) -> Result<State> {
        Ok(State { replicas: self.through_file("store", checkpoint, |_| true)? })
    }

    fn average(&self, checkpoint: &State) -> Option<Result<Tensors>> {
        (self.info.framework == Framework::Mxnet).then(|| {
            let mut first = checkpoint.replicas[0].clone();
            let means =
                self.through_file("average", checkpoint, |name| name.component().is_model())?;
            first.extend(means.into_iter().flatten());
            Ok(first)
        })
    }
}

/// Puts the answers' tensors into the state, and gives each replica's scores.
fn read_answers(job: &Job, replicas: &mut Replicas, answers: &[Frame]) -> Result<Vec<Scores>> {
    let (mut scores, mut before) = (Vec::new(), Tensors::new());
    for frame in answers {
        let (answer, elements) = wire::open::<Answer>(frame)?;
        replicas.broadcast_next = answer.broadcast_next.unwrap_or(replicas.broadcast_next);
        for ReplicaAnswer { tensors, losses, hits } in answer.replicas {
            let mut tensors = elements.tensors(&tensors)?;
            for (name, array) in &mut tensors {
                let fits = |shape: &[usize]| shape == array.shape() || &**name == names::OUTPUT;
                let expected = job.catalogue.get(name);
                if !expected.is_some_and(|expected| {
                    expected.dtype == array.dtype() && fits(&expected.shape)
                }) {
                    return Err(wire::invalid_answer(format!(
                        "the job has no `{name}` of {array:?}"
                    )));
                }
                // Replicas share equal tensors, which keeps the sequence fast.
                if let Some(same) =
                    before.get(name).filter(|same| same.same(array).unwrap_or(false))
                {
                    *array = same.clone();
                }
            }
            replicas.state.replicas[scores.len()].extend(tensors.clone());
            before = tensors;
            let [losses, hits] = [losses, hits].map(|location| elements.array(&location)?.values());
            scores.push(Scores { losses: losses?, hits: hits? });
        }
    }
    Ok(scores)
}

/// Sets `loss` and `accuracy`, which are means over samples.
fn set_metrics(replicas: &mut Replicas, call: &Call, scores: &[Scores]) {
    let scalar = |values: &[f64]| Array::from_f32(&[], &[mean(values)]);
    let whole = Scores {
        losses: scores.iter().flat_map(|scores| scores.losses.clone()).collect(),
        hits: scores.iter().flat_map(|scores| scores.hits.clone()).collect(),
    };
    replicas.spread = match call {
        Call::Eval(eval) if eval.shard => Spread::Shards,
        Call::Eval(_) => Spread::Whole,
        _ => Spread::Parts { loss: mean(&whole.losses) },
    };
    for (tensors, own) in replicas.state.replicas.iter_mut().zip(scores) {
        let counted = if matches!(replicas.spread, Spread::Shards) { &whole } else { own };
        tensors.insert(names::LOSS.into(), scalar(&counted.losses));
        if matches!(call, Call::Eval(_)) && !counted.hits.is_empty() {
            tensors.insert(names::ACCURACY.into(), scalar(&counted.hits));
        }
    }
}

/// Whether all replicas hold one set of running statistics once the call's first pass has begun.
fn enters_with_shared_statistics(job: &Job, replicas: &Replicas, call: &Call) -> Result<bool> {
    let forward = match call {
        Call::Train { feeds, .. } => Forward::Training { no_sync: feeds.len() > 1 },
        Call::Forward(_) => Forward::Training { no_sync: false },
        Call::Eval(eval) => Forward::Eval(*eval),
    };
    let mut replicas = replicas.clone();
    job.before_forward(&mut replicas, forward);
    shares_statistics(&replicas.state)
}

//! Training-mode passes: forwards alone, and the forwards and backwards of a step.

use replicheck_kernels::Tensor;
use replicheck_kernels::collective::add;

use super::samples::{PendingScores, mean};
use super::{Native, on_devices, shares_statistics, transfer, update};
use crate::Result;
use crate::engine::strategy::Forward;
use crate::engine::{Feed, Replicas, Spread, Trace};
use crate::model::{Layout, Mode, Pass, Tape};
use crate::scenario::Job;
use crate::scenario::format::{HalfType, Loss};
use crate::state::history::PassTrace;
use crate::state::{Array, Component, DType, State, names, resident};

/// By slot, then gradient group.
type Gradients = Vec<Vec<Option<Tensor>>>;

/// What each replica's loss is multiplied by before a backward.
struct Weighting {
    scales: Vec<f64>,
    overflow_on: Option<usize>,
}

impl Native<'_> {
    pub(super) fn forward(
        &self,
        job: &Job,
        replicas: &mut Replicas,
        feed: &Feed,
        trace: Trace,
    ) -> Result<()> {
        job.before_forward(replicas, Forward::Training { no_sync: false });
        let (_, scores) = self.pass(job, replicas, feed, None, trace)?;
        read_results(replicas, feed, &scores)
    }

    pub(super) fn train(
        &self,
        job: &Job,
        replicas: &mut Replicas,
        feeds: &[Feed],
        overflow_on: Option<usize>,
        mut trace: Trace,
    ) -> Result<()> {
        free_results(&mut replicas.state);
        let scales = replicas
            .state
            .replicas
            .iter()
            .map(|tensors| tensors.get(names::SCALE).map_or(Ok(1.0), Array::number));
        let weighting = Weighting { scales: scales.collect::<Result<_>>()?, overflow_on };
        let (mut sums, mut last) = (Gradients::new(), None);
        for (index, feed) in feeds.iter().enumerate() {
            job.before_forward(replicas, Forward::Training { no_sync: index + 1 < feeds.len() });
            let (gradients, scores) =
                self.pass(job, replicas, feed, Some(&weighting), trace.as_deref_mut())?;
            sums = if index == 0 { gradients } else { accumulated(sums, gradients)? };
            last = Some((feed, scores));
        }
        self.store_gradients(job, &mut replicas.state, sums)?;
        update::after_backward(&self.plan.model, job, replicas)?;
        last.map_or(Ok(()), |(feed, scores)| read_results(replicas, feed, &scores))
    }

    /// One batch forward, and backward if its losses are weighted. It waits for no device.
    fn pass(
        &self,
        job: &Job,
        replicas: &mut Replicas,
        feed: &Feed,
        weighting: Option<&Weighting>,
        trace: Trace,
    ) -> Result<(Gradients, PendingScores)> {
        let (model, settings) = (&*self.plan.model, &job.settings);
        let mode = Mode {
            training: true,
            trainable: if weighting.is_some() { &job.trainable } else { &[] },
            autocast: settings.autocast.map(HalfType::precision),
            unbiased_variance: job.unbiased_variance(),
            statistics_move_in_backward: job.batch_norm_rules().updates_in_backward,
            pytorch_sync_gradient: job.pytorch_sync_gradient(),
            draw: &|number, draw, width| {
                self.given_draw(number, &feed.samples, width)
                    .unwrap_or_else(|| feed.draw(number, draw, width))
            },
            constant: &|array| self.constant(array),
        };
        let (devices, statistics_group) = (&self.hardware.devices, job.statistics_group);
        let layout = Layout {
            devices,
            parts: &feed.parts,
            statistics_group,
            gradient_group: gradient_group(job),
            sum_group: job.sum_group(),
        };
        let held = replicas.state.replicas.iter().map(|tensors| {
            transfer::read_model(
                (model, &model.training),
                tensors,
                |declared| &declared.model_key,
                mode.constant,
            )
        });
        let held = held.collect::<Result<_>>()?;
        let mut pass = Pass::new(&model.training.reads, mode, layout, held);
        pass.trace = trace.is_some().then(Vec::new);
        let shared_statistics = trace.is_some() && shares_statistics(&replicas.state)?;

        let inputs = self.training.inputs(&pass, &feed.samples)?;
        let tape = Tape::forward(&model.training, &mut pass, &inputs)?;
        let y = tape.output.clone();
        drop(inputs);
        let weights = weighting
            .map(|weighting| weighting.of_samples(job, feed, |replica| weighting.scales[replica]));
        let (scores, dy) =
            self.training.score(settings.loss, &pass, &feed.samples, &tape, weights.as_deref())?;
        if let Some(dy) = dy {
            tape.backward(&mut pass, settings.loss == Loss::Model, dy)?;
        }

        transfer::write_buffers(model, &pass.held, &mut replicas.state)?;
        for (replica, tensors) in replicas.state.replicas.iter_mut().enumerate() {
            let own = pass.run(replica..replica + 1).samples;
            let rows = (!own.is_empty()).then(|| y.rows(own)).transpose()?;
            tensors.insert(names::OUTPUT.into(), transfer::output(model, rows));
            // This gives the name its place in the order. `read_results` sets the value.
            tensors.insert(names::LOSS.into(), Array::from_f32(&[], &[f32::NAN]));
        }
        if let Some(trace) = trace {
            trace.push(PassTrace {
                samples: feed.samples.iter().map(|&sample| sample as usize).collect(),
                parts: feed.parts.clone(),
                weights: weighting
                    .map(|weighting| weighting.of_samples(job, feed, |_| 1.0))
                    .unwrap_or_default(),
                layers: pass.trace.take().unwrap_or_default(),
                shared_statistics,
            });
        }
        Ok((pass.gradients, scores))
    }

    /// Puts each group's gradients into its replicas. A group that had no samples gets zeros.
    fn store_gradients(&self, job: &Job, state: &mut State, gradients: Gradients) -> Result<()> {
        let size = gradient_group(job);
        let declared = self.plan.model.tensors.iter().zip(gradients).zip(&job.trainable);
        for ((declared, by_group), _) in declared.filter(|(_, trains)| **trains) {
            for (first, gradient) in (0..).step_by(size).zip(by_group) {
                let zeros = || self.device_of(job, first).upload(&vec![0.0; declared.elements()]);
                let array = resident::array(&declared.shape, gradient.map_or_else(zeros, Ok)?);
                state.set(first..first + size, &[(declared.grad_key.clone(), array)]);
            }
        }
        Ok(())
    }
}

impl Weighting {
    /// Each sample's weight in the gradient: its replica's `scale`, over an exact integer.
    fn of_samples(&self, job: &Job, feed: &Feed, scale: impl Fn(usize) -> f64) -> Vec<f64> {
        let weight = |(replica, divisor): (usize, f64)| {
            if self.overflow_on == Some(replica) { f64::INFINITY } else { scale(replica) / divisor }
        };
        feed.by_sample(job.divisors(&feed.parts).into_iter().enumerate().map(weight))
    }
}

/// Ends a call with one wait for each device, for the last batch's losses and the state's digests.
fn read_results(replicas: &mut Replicas, feed: &Feed, scores: &PendingScores) -> Result<()> {
    let losses = scores.read(on_devices(&replicas.state))?.losses;
    let mut rest = &losses[..];
    for (tensors, &part) in replicas.state.replicas.iter_mut().zip(&feed.parts) {
        let own;
        (own, rest) = rest.split_at(part);
        tensors.insert(names::LOSS.into(), Array::from_f32(&[], &[mean(own)]));
    }
    replicas.spread = Spread::Parts { loss: mean(&losses) };
    Ok(())
}

fn gradient_group(job: &Job) -> usize {
    if job.averages_gradients() { job.settings.gpus } else { 1 }
}

/// Frees the tensors that the step will compute again. The names stay, and with them their order.
fn free_results(state: &mut State) {
    let nothing = Array::new(DType::F32, &[0], Vec::new());
    for (name, array) in state.replicas.iter_mut().flatten() {
        if &**name == names::OUTPUT || name.component() == Component::Gradients {
            *array = nothing.clone();
        }
    }
}

fn accumulated(mut sums: Gradients, gradients: Gradients) -> Result<Gradients> {
    for (sum, gradient) in sums.iter_mut().flatten().zip(gradients.into_iter().flatten()) {
        *sum = match (sum.take(), gradient) {
            (Some(earlier), Some(later)) => Some(add(earlier, later)?),
            (earlier, later) => earlier.or(later),
        };
    }
    Ok(sums)
}

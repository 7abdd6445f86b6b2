//! Evaluation, in which no replica waits for another.

use super::samples::{Samples, Scores, mean};
use super::{Native, shares_statistics, transfer};
use crate::Result;
use crate::engine::feed::draw_in_evaluation;
use crate::engine::strategy::Forward;
use crate::engine::{Replicas, Spread, Trace};
use crate::model::{Declared, Held, Layout, Mode, Pass, Tape};
use crate::scenario::Job;
use crate::scenario::format::{Eval, HalfType};
use crate::state::history::{LayerTrace, PassTrace};
use crate::state::{Array, Changes, Component, Name, names};

/// The maximum elements in a layer's output, if evaluation can run in chunks.
const CHUNK: usize = 1 << 21;

/// One replica's evaluation.
struct Evaluated {
    output: Array,
    scores: Scores,
    /// Of its first chunk.
    layers: Vec<LayerTrace>,
}

impl Native<'_> {
    pub(super) fn evaluate(
        &self,
        job: &Job,
        replicas: &mut Replicas,
        eval: Eval,
        trace: Trace,
    ) -> Result<()> {
        job.before_forward(replicas, Forward::Eval(eval));
        let (state, count) = (&mut replicas.state, self.evaluation_samples().count());
        let key: fn(&Declared) -> &Name =
            if eval.ema { |declared| &declared.ema_key } else { |declared| &declared.model_key };
        let shards = eval.shards(count, if eval.shard { job.settings.gpus } else { 1 });
        let runs = if eval.shard {
            (0..shards.len()).map(|replica| replica..replica + 1).collect()
        } else {
            state.runs(|name| {
                if eval.ema {
                    name.component() == Component::Ema
                } else {
                    name.component().is_model()
                }
            })?
        };
        let (mut of_shards, mut layers) = (Vec::new(), Vec::new());
        for run in runs {
            let (model, tensors) = (&*self.plan.model, &state.replicas[run.start]);
            let held = transfer::read_model((model, &model.evaluation), tensors, key, &|array| {
                self.constant(array)
            })?;
            let traced = trace.is_some() && !eval.shard && run.start == 0;
            let evaluated = self.evaluate_one(
                job,
                run.start,
                &held,
                &shards[if eval.shard { run.start } else { 0 }],
                traced,
            )?;
            state.set(run.clone(), &[(names::OUTPUT.into(), evaluated.output)]);
            state.set(run, &metrics(&evaluated.scores));
            layers.extend(evaluated.layers);
            of_shards.extend(eval.shard.then_some(evaluated.scores));
        }
        if eval.shard {
            let scores = Scores {
                losses: interleave(&of_shards, |scores| &scores.losses),
                hits: interleave(&of_shards, |scores| &scores.hits),
            };
            state.set(0..shards.len(), &metrics(&scores));
        }
        replicas.spread = if eval.shard { Spread::Shards } else { Spread::Whole };
        if let Some(trace) = trace {
            let samples = shards.iter().flatten().map(|&sample| sample as usize).collect();
            trace.push(PassTrace {
                samples,
                parts: shards.iter().map(Vec::len).collect(),
                weights: Vec::new(),
                shared_statistics: shares_statistics(state)?,
                layers,
            });
        }
        Ok(())
    }

    fn evaluation_samples(&self) -> &Samples<'_> {
        self.evaluation.as_ref().unwrap_or(&self.training)
    }

    fn evaluate_one(
        &self,
        job: &Job,
        replica: usize,
        held: &[Held],
        chosen: &[u32],
        traced: bool,
    ) -> Result<Evaluated> {
        let (model, samples, device) =
            (&*self.plan.model, self.evaluation_samples(), self.device_of(job, replica));
        let (mut outputs, mut scores, mut layers) = (Vec::new(), Scores::default(), None);
        for chunk in chosen.chunks(model.evaluation_chunk(CHUNK)) {
            let mode = Mode {
                training: false,
                trainable: &[],
                autocast: job.settings.autocast.map(HalfType::precision),
                unbiased_variance: false,
                statistics_move_in_backward: false,
                pytorch_sync_gradient: false,
                draw: &|number, draw, width| {
                    self.given_draw(number, chunk, width).unwrap_or_else(|| {
                        draw_in_evaluation(self.plan.seed, chunk, number, draw, width)
                    })
                },
                constant: &|array| self.constant(array),
            };
            let layout = Layout {
                devices: std::slice::from_ref(device),
                parts: &[chunk.len()],
                statistics_group: 1,
                gradient_group: 1,
                sum_group: 1,
            };
            let mut pass = Pass::new(&model.evaluation.reads, mode, layout, vec![held.to_vec()]);
            pass.trace = (traced && layers.is_none()).then(Vec::new);
            let inputs = samples.inputs(&pass, chunk)?;
            let tape = Tape::forward(&model.evaluation, &mut pass, &inputs)?;
            let more = samples.score(job.settings.loss, &pass, chunk, &tape, None)?.0.read([])?;
            scores.losses.extend(more.losses);
            scores.hits.extend(more.hits);
            outputs.extend_from_slice(tape.output.pieces());
            layers = layers.or(pass.trace);
        }
        let rows = (!outputs.is_empty()).then(|| device.concat(&outputs)).transpose()?;
        Ok(Evaluated {
            output: transfer::output(model, rows),
            scores,
            layers: layers.unwrap_or_default(),
        })
    }
}

fn metrics(scores: &Scores) -> Changes {
    let metrics = [(names::LOSS, &scores.losses), (names::ACCURACY, &scores.hits)]
        .into_iter()
        .filter(|(_, values)| !values.is_empty());
    metrics.map(|(name, values)| (name.into(), Array::from_f32(&[], &[mean(values)]))).collect()
}

/// The shards' values in the order of the data, so that their sum has the same bits as without
/// shards.
fn interleave(shards: &[Scores], values: fn(&Scores) -> &Vec<f64>) -> Vec<f64> {
    let rounds = 0..values(&shards[0]).len();
    rounds
        .flat_map(|round| shards.iter().filter_map(move |shard| values(shard).get(round).copied()))
        .collect()
}

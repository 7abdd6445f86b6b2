//! The next batch, by each replica's own position in the data.

use std::cell::RefCell;
use std::ops::Range;

use crate::engine::Feed;
use crate::scenario::{Job, Plan};
use crate::state::{Array, Component, State, names};
use crate::support::random::Key;
use crate::{Error, Result};

pub struct Feeder<'a> {
    plan: &'a Plan,
    /// The order of the latest epoch that was shuffled.
    shuffled: RefCell<Option<(i64, Vec<u32>)>>,
}

impl<'a> Feeder<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self { plan, shuffled: RefCell::default() }
    }

    /// It moves `data.*` and `rng.*` past the batch.
    pub fn next(&self, job: &Job, state: &mut State) -> Result<Feed> {
        let mut feed = Feed {
            samples: Vec::new(),
            parts: Vec::new(),
            seed: self.plan.seed,
            draws: Vec::new(),
        };
        // As under `torchrun`, replicas at different data positions each take their part of their own batch.
        for run in state.runs(|name| name.component() == Component::Data)? {
            let [epoch, position] = self
                .next_batch_start(job, counts(state, run.start, [names::EPOCH, names::POSITION])?);
            let batch =
                position as usize..self.plan.data.samples.min(position as usize + job.batch);
            let parts = job.parts(batch.len());
            let first = batch.start + parts[..run.start].iter().sum::<usize>();
            feed.samples.extend(self.samples(
                job,
                epoch,
                first..first + parts[run.clone()].iter().sum::<usize>(),
            ));
            feed.parts.extend(&parts[run.clone()]);
            let [epoch, position] = self.next_batch_start(job, [epoch, batch.end as i64]);
            state.set(
                run,
                &[
                    (names::EPOCH.into(), Array::integer(epoch)),
                    (names::POSITION.into(), Array::integer(position)),
                ],
            );
        }
        for run in state.runs(|name| name.component() == Component::Rng)? {
            let [stream, draws] = counts(state, run.start, [names::STREAM, names::DRAWS])?;
            feed.draws.extend(run.clone().map(|_| [stream as u64, draws as u64]));
            if self.plan.model.training.draws().next().is_some() {
                state.set(run, &[(names::DRAWS.into(), Array::integer(draws.saturating_add(1)))]);
            }
        }
        if feed.samples.is_empty() {
            return Err(Error::input(format!(
                "the replicas of `{}` are at different places in the data, and none has a sample",
                job.name
            )));
        }
        job.check_parts(&self.plan.model, &feed.parts, true).map_err(Error::input)?;
        Ok(feed)
    }

    /// The position itself if a batch begins there, otherwise the start of the next epoch.
    fn next_batch_start(&self, job: &Job, [epoch, position]: [i64; 2]) -> [i64; 2] {
        let least = if job.settings.drop_last { job.batch } else { 1 };
        let fits = (0..=self.plan.data.samples as i64 - least as i64).contains(&position);
        if fits { [epoch, position] } else { [epoch.saturating_add(1), 0] }
    }

    fn samples(&self, job: &Job, epoch: i64, places: Range<usize>) -> Vec<u32> {
        if !job.settings.shuffle {
            return places.map(|place| place as u32).collect();
        }
        let mut shuffled = self.shuffled.borrow_mut();
        shuffled.take_if(|(known, _)| *known != epoch);
        let draw = || {
            (
                epoch,
                Key::new(self.plan.seed, "shuffle", &[epoch as u64])
                    .stream(0)
                    .permutation(self.plan.data.samples),
            )
        };
        shuffled.get_or_insert_with(draw).1[places].to_vec()
    }
}

fn counts(state: &State, replica: usize, [first, second]: [&str; 2]) -> Result<[i64; 2]> {
    let tensors = &state.replicas[replica];
    Ok([tensors[first].number()? as i64, tensors[second].number()? as i64])
}

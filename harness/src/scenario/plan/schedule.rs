//! A job's schedule: the rates and the momentum that it keeps in a state, and their step.

use super::Job;
use crate::model::Slot;
use crate::scenario::format::{Rule, Scheduler};
use crate::state::{Array, Changes, DType, Name, Tensors, names};
use crate::{Error, Result};

/// What the optimizer uses for one parameter in one step.
pub struct Hyperparameters {
    pub rule: Rule,
    pub rate: f64,
    pub weight_decay: f64,
}

impl Job {
    pub(super) fn first_schedule(&self) -> Changes {
        let scheduler = self.settings.scheduler;
        let rates = self.groups.iter().map(|group| {
            let rate = scheduler.map_or(group.lr, |scheduler| scheduler.first_rate(group.lr));
            number(group.rate_key.clone(), rate)
        });
        rates.chain(self.momentum(0)).collect()
    }

    /// The scheduler's step, for one replica.
    pub fn next_schedule(&self, tensors: &Tensors) -> Result<Changes> {
        let count = (tensors[names::SCHEDULED].number()? as i64).saturating_add(1);
        let mut changes = vec![(names::SCHEDULED.into(), Array::integer(count))];
        let Some(scheduler) = self.settings.scheduler else { return Ok(changes) };
        let epoch = count.max(1) as u64;
        if let Scheduler::OneCycle(cycle) = scheduler
            && epoch > cycle.total_steps as u64
        {
            return Err(Error::input(format!(
                "`{}` cannot take step {epoch}: the `total_steps` of its `one_cycle` is {}",
                self.name, cycle.total_steps
            )));
        }
        for group in &self.groups {
            let rate = scheduler.next_rate(group.lr, tensors[&group.rate_key].number()?, epoch);
            changes.push(number(group.rate_key.clone(), rate));
        }
        changes.extend(self.momentum(epoch));
        Ok(changes)
    }

    pub fn hyperparameters(&self, slot: Slot, tensors: &Tensors) -> Result<Hyperparameters> {
        let (group, mut rule) = (&self.groups[self.group_of[slot]], self.settings.optimizer.rule);
        if self.settings.momentum_cycle().is_some() {
            rule = rule.with_momentum(tensors[names::MOMENTUM].number()?);
        }
        let rate = tensors[&group.rate_key].number()?;
        Ok(Hyperparameters { rule, rate, weight_decay: group.weight_decay })
    }

    fn momentum(&self, epoch: u64) -> Option<(Name, Array)> {
        let cycle = self.settings.momentum_cycle()?;
        Some(number(names::MOMENTUM.into(), cycle.momentum(epoch)))
    }
}

fn number(name: Name, value: f64) -> (Name, Array) {
    (name, Array::scalar(DType::F64, value))
}

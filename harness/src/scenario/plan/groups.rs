//! The optimizer's parameter groups.

use crate::model::{Model, Slot};
use crate::scenario::format::{Scheduler, Training};
use crate::state::{Name, names};
use crate::support::keys::{self, Checked, Within};

pub struct ParameterGroup {
    /// Its parameters, frozen or not, as the optimizer lists them.
    pub slots: Vec<Slot>,
    /// The rate before any schedule.
    pub lr: f64,
    pub weight_decay: f64,
    /// The name of its current rate in a state.
    pub rate_key: Name,
}

/// First come the `parameters` that no group takes, if there are any, and then the file's groups.
pub fn of(
    settings: &Training,
    model: &Model,
    parameters: Vec<Slot>,
) -> Checked<Vec<ParameterGroup>> {
    let optimizer = &settings.optimizer;
    let name = |slot: &Slot| model.tensors[*slot].name.as_str();
    let all = Vec::from_iter(parameters.iter().map(name));
    let has_max_lr =
        matches!(settings.scheduler, Some(Scheduler::OneCycle(cycle)) if cycle.max_lr.is_some());
    let (mut rest, mut groups) = (parameters, Vec::new());
    for (index, group) in optimizer.param_groups.iter().enumerate() {
        let slots = Vec::from_iter(rest.extract_if(.., |slot| group.params.matches(name(slot))));
        let is_used = "match a parameter that no earlier group has taken";
        let has_effect = "be left out, or else the scheduler's `max_lr`, which replaces it";
        group
            .params
            .check("params", &all)
            .and(keys::require(!slots.is_empty(), "params", is_used))
            .and(keys::require(group.lr.is_none() || !has_max_lr, "lr", has_effect))
            .within(index)
            .within("param_groups")
            .within("optimizer")?;
        groups.push((slots, group.lr, group.weight_decay));
    }
    if !rest.is_empty() || groups.is_empty() {
        groups.insert(0, (rest, None, None));
    }
    let numbered = groups.into_iter().enumerate();
    let groups = numbered.map(|(number, (slots, lr, weight_decay))| ParameterGroup {
        slots,
        lr: lr.unwrap_or(optimizer.lr()),
        weight_decay: weight_decay.unwrap_or(optimizer.weight_decay()),
        rate_key: names::rate(number).into(),
    });
    Ok(groups.collect())
}

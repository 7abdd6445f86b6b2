//! How much memory a run will take, so that it is refused and not killed.

use std::collections::HashMap;
use std::sync::OnceLock;

use indicatif::HumanBytes;

use super::{Job, Plan, Step, Task};
use crate::model::Role;
use crate::scenario::format::Training;
use crate::support::keys::{Checked, Problem};

/// Bytes that the history keeps of a step, apart from its replicas' digests.
const MOMENT: f64 = 1000.0;
/// Bytes that a tensor takes on a replica, apart from its elements.
const BOOKKEEPING: f64 = 250.0;

/// Bytes that this process could take, where the system says.
pub fn available_memory() -> u64 {
    static AVAILABLE: OnceLock<u64> = OnceLock::new();
    *AVAILABLE.get_or_init(|| {
        let Ok(mut system) = sysinfo::System::new() else { return u64::MAX };
        system.refresh_memory();
        let limits = [
            Some(system.available_memory()),
            system.cgroup_limits().map(|limits| limits.total_memory),
        ];
        limits.into_iter().flatten().filter(|&bytes| bytes > 0).min().unwrap_or(u64::MAX)
    })
}

/// The estimate, if it fits.
pub fn check(plan: &Plan) -> Checked<u64> {
    let model = &plan.model;
    let batch = plan.jobs.iter().map(|job| job.batch.min(plan.data.samples)).max().unwrap_or(0);
    let samples = plan.data.samples + plan.eval_data.as_ref().map_or(0, |data| data.samples);
    let gpus = plan.jobs.iter().map(|job| job.settings.gpus).max().unwrap_or(1);
    let [input, output] =
        [&model.input, &model.output].map(|shape| shape.iter().product::<usize>() as f64);
    let evaluates =
        plan.steps.iter().flat_map(Step::all).any(|step| matches!(step.task, Task::Eval(_)));
    let evaluated = if evaluates { plan.evaluation_data().samples as f64 } else { 0.0 };
    let whole = model.normalizers.iter().any(|layer| layer.batch_statistics_in_evaluation);
    let in_flight = (batch as f64).max(if whole { evaluated } else { 0.0 });
    let outputs = |job: &Job| {
        evaluated
            * output
            * if job.statistics_group == job.settings.gpus { 1.0 } else { job.settings.gpus as f64 }
    };
    let saves = plan.steps.iter().flat_map(Step::all).filter_map(|step| match &step.task {
        Task::Save(save) => Some((&save.to, step.job)),
        _ => None,
    });
    let saves: HashMap<_, _> = saves.collect();
    let parts = [
        // A checkpoint has neither gradients, nor the old tensors of a step.
        ("the checkpoints", saves.values().map(|&job| held(plan, &plan.jobs[job]) / 2.0).sum()),
        (
            "the jobs' tensors",
            plan.jobs.iter().map(|job| held(plan, job) + 4.0 * outputs(job)).sum::<f64>(),
        ),
        ("a batch's activations", 4.0 * in_flight * (model.activations + 3 * model.widest) as f64),
        ("the data", 8.0 * samples as f64 * input),
        ("the history of its steps", plan.work as f64 * (MOMENT + 24.0 * gpus as f64)),
    ];
    fitting(&parts)
}

/// Labels are drawn while planning, so their number is checked first.
pub fn check_data(samples: usize, width: usize) -> Checked<()> {
    fitting(&[("the data", 8.0 * samples as f64 * (width + 1) as f64)]).map(drop)
}

fn held(plan: &Plan, job: &Job) -> f64 {
    let Training { gpus, ema, optimizer, seed_per_replica, init_sync, .. } = &job.settings;
    let elements = |parameters: bool| {
        let chosen = plan
            .model
            .tensors
            .iter()
            .filter(|tensor| (tensor.role == Role::Parameter) == parameters);
        chosen.map(|tensor| tensor.elements() as f64).sum::<f64>()
    };
    // Replicas share what they hold alike. A step keeps the old tensors until it has the new ones.
    let distinct =
        if job.averages_gradients() && (*init_sync || !seed_per_replica) { 1 } else { *gpus };
    let copies = 1 + 2 * (1 + optimizer.slots().len() + usize::from(ema.is_some()));
    let each = 8.0 * elements(false) + BOOKKEEPING * job.catalogue.len() as f64;
    4.0 * elements(true) * (distinct * copies) as f64 + *gpus as f64 * each
}

fn fitting(parts: &[(&str, f64)]) -> Checked<u64> {
    let total = parts.iter().map(|(_, bytes)| bytes).sum::<f64>() as u64;
    if total <= available_memory() {
        return Ok(total);
    }
    let large = parts.iter().filter(|(_, bytes)| *bytes >= total as f64 / 10.0);
    let large: Vec<String> =
        large.map(|(what, bytes)| format!("{} for {what}", HumanBytes(*bytes as u64))).collect();
    let (total, available) = (HumanBytes(total), HumanBytes(available_memory()));
    Err(Problem::new(format!(
        "the scenario needs about {total} of memory ({}), and {available} is available",
        large.join(", ")
    )))
}

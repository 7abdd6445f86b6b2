//! How much memory a run will take, so that it is refused and not killed.

use std::collections::HashMap;

use super::{Job, Plan, PlannedEntry, PlannedKind};
use crate::scenario::format::Training;
use crate::support::keys::Checked;
use crate::support::memory::require_memory;

/// Bytes that the history keeps of a step, apart from its replicas' digests.
const MOMENT: f64 = 1000.0;
/// Bytes that a tensor takes on a replica, apart from its elements.
const BOOKKEEPING: f64 = 250.0;

/// The estimate, if it fits.
pub fn check(plan: &Plan) -> Checked<u64> {
    let model = &plan.model;
    let batch = plan.jobs.iter().map(|job| job.batch.min(plan.data.samples)).max().unwrap_or(0);
    let samples = plan.data.samples + plan.eval_data.as_ref().map_or(0, |data| data.samples);
    let gpus = plan.jobs.iter().map(|job| job.settings.gpus).max().unwrap_or(1);
    let elements = |shape: &[usize]| shape.iter().product::<usize>() as f64;
    let input: f64 = model.inputs.iter().map(|input| elements(&input.shape)).sum();
    let (output, graph) = (elements(&model.output), &model.training);
    let evaluates = plan
        .entries
        .iter()
        .flat_map(PlannedEntry::all)
        .any(|entry| matches!(entry.kind, PlannedKind::Eval(_)));
    let evaluated = if evaluates { plan.evaluation_data().samples as f64 } else { 0.0 };
    let whole = model.evaluation.joins_samples();
    let in_flight = (batch as f64).max(if whole { evaluated } else { 0.0 });
    let outputs = |job: &Job| {
        evaluated
            * output
            * if job.statistics_group == job.settings.gpus { 1.0 } else { job.settings.gpus as f64 }
    };
    let saves =
        plan.entries.iter().flat_map(PlannedEntry::all).filter_map(|entry| match &entry.kind {
            PlannedKind::Save(save) => Some((&save.to, entry.job)),
            _ => None,
        });
    let saves: HashMap<_, _> = saves.collect();
    let parts = [
        // A checkpoint has neither gradients, nor the old tensors of a step.
        (
            "the checkpoints",
            saves.values().map(|&job| job_bytes(plan, &plan.jobs[job]) / 2.0).sum(),
        ),
        (
            "the jobs' tensors",
            plan.jobs.iter().map(|job| job_bytes(plan, job) + 4.0 * outputs(job)).sum::<f64>(),
        ),
        (
            "a batch's activations",
            4.0 * in_flight * (graph.activations + 3 * model.widest()) as f64,
        ),
        ("the values that its samples share", 8.0 * graph.shared_elements as f64),
        ("the data", 8.0 * samples as f64 * input),
        ("the history of its steps", plan.work as f64 * (MOMENT + 24.0 * gpus as f64)),
    ];
    require_memory(&parts)
}

fn job_bytes(plan: &Plan, job: &Job) -> f64 {
    let Training { gpus, ema, optimizer, seed_per_replica, init_sync, .. } = &job.settings;
    let elements = |parameters: bool| {
        let chosen = plan.model.tensors.iter().filter(|tensor| tensor.is_parameter() == parameters);
        chosen.map(|tensor| tensor.elements() as f64).sum::<f64>()
    };
    // Replicas share equal tensors. A step keeps the old tensors until it has the new ones.
    let distinct =
        if job.averages_gradients() && (*init_sync || !seed_per_replica) { 1 } else { *gpus };
    let slots = job.settings.optimizer_slots().len() - usize::from(optimizer.counts_steps());
    let copies = 1 + 2 * (1 + slots + usize::from(ema.is_some()));
    let each = 8.0 * elements(false) + BOOKKEEPING * job.catalogue.len() as f64;
    4.0 * elements(true) * (distinct * copies) as f64 + *gpus as f64 * each
}

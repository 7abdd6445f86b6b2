//! A plan as the workers need it, with PyTorch's names for classes and their arguments.

use serde_json::{Map, Value, json};

use super::wire::{Frame, Packer};
use crate::Result;
use crate::model::{Source, as_floats};
use crate::scenario::format::{Optimizer, Rule, Scheduler, Weighting};
use crate::scenario::{Job, Plan};
use crate::state::Array;

/// How many processes a job's replicas are spread over.
pub fn processes(job: &Job) -> usize {
    if job.strategy().is_distributed() { job.settings.gpus } else { 1 }
}

pub fn of_plan(plan: &Plan, gpus: &[usize]) -> Result<Frame> {
    let jobs: Map<_, _> =
        plan.jobs.iter().map(|job| (job.name.to_string(), of_job(plan, job))).collect();
    let mut packer = Packer::default();
    let model = match &plan.model.source {
        Source::Layers(outline) => json!({"layers": outline}),
        Source::File { graph, constants, .. } => {
            let packed = constants.iter().map(|(name, array)| {
                let floats = Array::from_f32(array.shape(), &as_floats(array)?);
                Ok((name.to_string(), packer.array(&floats)?))
            });
            json!({"graph": graph, "constants": packed.collect::<Result<Map<_, _>>>()?})
        }
    };
    let output = &plan.model.output;
    Ok(packer.finish(
        &json!({"do": "begin", "model": model, "output": output, "jobs": jobs, "gpus": gpus}),
    ))
}

fn of_job(plan: &Plan, job: &Job) -> Value {
    let settings = &job.settings;
    let name = |slot: &usize| plan.model.tensors[*slot].name.as_str();
    let frozen = job.optimizer_order.iter().filter(|&&slot| !job.trainable[slot]);
    let groups = job.groups.iter().map(|group| {
        json!({
            "params": group.slots.iter().map(name).collect::<Value>(),
            "lr": group.lr,
            "weight_decay": group.weight_decay,
            "rate_key": *group.rate_key,
        })
    });
    let grad_scaler = settings.grad_scaler.as_ref().map(|scaler| {
        json!({
            "growth_factor": scaler.growth_factor,
            "backoff_factor": scaler.backoff_factor,
            "growth_interval": scaler.growth_interval,
        })
    });
    json!({
        "replicas": settings.gpus,
        "distributed": job.strategy().is_distributed(),
        "own_split": settings.split.is_some(),
        "statistics_group": job.statistics_group,
        "sum_group": job.sum_group(),
        "pytorch_sync_gradient": job.pytorch_sync_gradient(),
        "broadcast_buffers": settings.broadcast_buffers,
        "sync_gradients": settings.sync_gradients,
        "samples_count_equally": settings.loss_weighting == Weighting::Samples,
        "accumulate": settings.accumulate,
        "autocast": settings.autocast.map(|narrow| narrow.dtype().name()),
        "parameters": job.optimizer_order.iter().map(name).collect::<Value>(),
        "frozen": frozen.map(name).collect::<Value>(),
        "optimizer": optimizer(&settings.optimizer),
        "groups": groups.collect::<Value>(),
        "slots": settings.optimizer_slots(),
        "scheduler": settings.scheduler.map(|keys| scheduler(keys, job)),
        "grad_scaler": grad_scaler,
        "clip_grad_norm": settings.clip_grad_norm,
        "ema": settings.ema.as_ref().map(|ema| ema.decay),
    })
}

fn optimizer(optimizer: &Optimizer) -> (&'static str, Value) {
    let (class, mut keys) = match optimizer.rule {
        Rule::Sgd(sgd) => (
            "SGD",
            json!({"momentum": sgd.momentum, "dampening": sgd.dampening, "nesterov": sgd.nesterov}),
        ),
        Rule::RmsProp(rms) => (
            "RMSprop",
            json!({"alpha": rms.alpha, "eps": rms.eps, "momentum": rms.momentum, "centered": rms.centered}),
        ),
        Rule::Adam(adam) | Rule::AdamW(adam) => (
            if optimizer.decouples_decay() { "AdamW" } else { "Adam" },
            json!({"betas": adam.betas, "eps": adam.eps, "amsgrad": adam.amsgrad}),
        ),
        Rule::Adamax(adamax) => ("Adamax", json!({"betas": adamax.betas, "eps": adamax.eps})),
    };
    keys["lr"] = optimizer.lr().into();
    keys["weight_decay"] = optimizer.weight_decay().into();
    keys["maximize"] = optimizer.maximize.into();
    (class, keys)
}

fn scheduler(scheduler: Scheduler, job: &Job) -> (&'static str, Value) {
    match scheduler {
        Scheduler::Step { step_size, gamma } => {
            ("StepLR", json!({"step_size": step_size, "gamma": gamma}))
        }
        Scheduler::Cosine { t_max, eta_min } => {
            ("CosineAnnealingLR", json!({"T_max": t_max, "eta_min": eta_min}))
        }
        Scheduler::Linear { start_factor, end_factor, total_iters } => (
            "LinearLR",
            json!({"start_factor": start_factor, "end_factor": end_factor, "total_iters": total_iters}),
        ),
        Scheduler::OneCycle(cycle) => {
            let highest = job.groups.iter().map(|group| cycle.max_lr.unwrap_or(group.lr));
            let keys = json!({
                "max_lr": highest.collect::<Value>(),
                "total_steps": cycle.total_steps,
                "pct_start": cycle.pct_start,
                "anneal_strategy": cycle.anneal_strategy,
                "cycle_momentum": cycle.cycle_momentum,
                "base_momentum": cycle.base_momentum,
                "max_momentum": cycle.max_momentum,
                "div_factor": cycle.div_factor,
                "final_div_factor": cycle.final_div_factor,
                "three_phase": cycle.three_phase,
            });
            ("OneCycleLR", keys)
        }
        // PyTorch has no class for it, so the worker writes it as a function.
        Scheduler::WarmupCosine { warmup_steps, total_steps, start_factor, end_factor } => (
            "LambdaLR",
            json!({"warmup": warmup_steps, "total": total_steps, "start": start_factor, "end": end_factor}),
        ),
    }
}

//! What a framework cannot do, and which of its parts are replaced by stand-ins.

use super::Framework;
use crate::compare::tolerance;
use crate::model::Start;
use crate::scenario::format::{HalfType, Rule};
use crate::scenario::{Job, Plan};
use crate::{Error, Result};

/// Each replica is a process or a context with its own threads, so the limit is low.
const MAX_REPLICAS: usize = 64;

/// Refuses a plan that the framework cannot run. With `--torchrun`, any number of replicas is allowed.
pub fn check(framework: Framework, plan: &Plan, has_torchrun: bool) -> Result<()> {
    for job in &plan.jobs {
        let settings = &job.settings;
        let reason = match (framework, job.strategy().framework()) {
            (Framework::Torch, Framework::Mxnet) => {
                Some("its `strategy` is `gluon`, which mxnet runs".into())
            }
            (Framework::Mxnet, Framework::Torch) => {
                Some("its `strategy` is not `gluon`, and torch runs it".into())
            }
            _ if settings.gpus > MAX_REPLICAS && !has_torchrun => {
                Some(format!("`gpus` is {}, and may be {MAX_REPLICAS} at most", settings.gpus))
            }
            _ if !job.trainable.contains(&true) => Some("it has no parameter to train".into()),
            (Framework::Torch, _) if !job.strategy().is_distributed() && job.sum_group() > 1 && plan.model.training.sums_over_batch() => {
                Some("its model takes a sum over the whole batch, which DataParallel's replicas cannot do".into())
            }
            (Framework::Torch, _) => (!job.unbiased_variance())
                .then(|| "PyTorch has no biased `running_variance`".into()),
            (Framework::Mxnet, _) => {
                not_in_gluon(plan, job).map(|what| format!("Gluon has no {what}"))
            }
        };
        if let Some(reason) = reason {
            return Err(Error::input(format!(
                "the {} engine cannot run the job `{}`: {reason}",
                framework.name(),
                job.name
            )));
        }
    }
    Ok(())
}

fn not_in_gluon(plan: &Plan, job: &Job) -> Option<&'static str> {
    let (settings, optimizer) = (&job.settings, &job.settings.optimizer);
    let weight_norm =
        plan.model.tensors.iter().any(|tensor| matches!(tensor.start, Start::NormsOfNext));
    let unsupported = [
        (plan.model.is_imported(), "way to run an imported model"),
        (weight_norm, "`weight_norm`"),
        (job.unbiased_variance(), "unbiased `running_variance` on the CPU"),
        (settings.grad_scaler.is_some(), "`grad_scaler` on the CPU"),
        (settings.autocast.is_some(), "`autocast` on the CPU"),
        (settings.ema.is_some(), "`ema`"),
        (!optimizer.param_groups.is_empty(), "`param_groups`"),
        (settings.momentum_cycle().is_some(), "`cycle_momentum`"),
        (optimizer.maximize, "`maximize`"),
        (optimizer.decouples_decay(), "`adamw` with PyTorch's formula"),
        (matches!(optimizer.rule, Rule::RmsProp(_)), "`rmsprop` with PyTorch's formula"),
        (matches!(optimizer.rule, Rule::Adamax(_)), "`adamax` with PyTorch's formula"),
        (matches!(optimizer.rule, Rule::Adam(adam) if adam.amsgrad), "`amsgrad`"),
        (matches!(optimizer.rule, Rule::Sgd(sgd) if sgd.dampening != 0.0), "`dampening`"),
    ];
    unsupported.into_iter().find_map(|(wanted, what)| wanted.then_some(what))
}

/// The relative difference that counts as rounding in one call.
pub fn rounding(job: &Job) -> f64 {
    tolerance::one_call(job.settings.autocast.map(HalfType::dtype))
}

/// A part of a run that is not the framework's own.
pub struct StandIn {
    pub name: &'static str,
    pub note: &'static str,
}

pub fn stand_ins(framework: Framework, plan: &Plan, on_gpus: bool) -> Vec<StandIn> {
    let any = |uses: &dyn Fn(&Job) -> bool| plan.jobs.iter().any(uses);
    let copied = |job: &Job| job.first_replica_only() && (!on_gpus || job.settings.split.is_some());
    let synced =
        |job: &Job| job.statistics_group > 1 && !plan.model.training.batch_norms.is_empty();
    let exact = any(&|job| synced(job) && !job.pytorch_sync_gradient());
    let possible = [
        (
            plan.model.is_imported(),
            "the module",
            "The imported module's own code did not run. Its stand-in was the graph file, run with \
             PyTorch's operators and autograd",
        ),
        (
            exact && !on_gpus,
            "SyncBatchNorm",
            "SyncBatchNorm runs only on GPUs. Its stand-in was BatchNorm of the gathered batch",
        ),
        (
            exact && on_gpus,
            "SyncBatchNorm with different γ",
            "PyTorch's SyncBatchNorm gives the exact gradient only while all replicas hold the same \
             γ. In any other step its stand-in was BatchNorm of the gathered batch. With \
             `sync_batch_norm_gradient = \"pytorch\"` it runs in every step",
        ),
        (
            !on_gpus && any(&|job| synced(job) && job.pytorch_sync_gradient()),
            "SyncBatchNorm's kernels",
            "PyTorch's own SyncBatchNorm function ran. Its five kernels exist for GPUs only, and \
             their stand-ins were tensor operations on the CPU",
        ),
        (
            any(&|job| copied(job) && job.settings.gpus > 1),
            "DataParallel",
            "DataParallel splits a batch only on GPUs, and takes no `split`. Its stand-in was a \
             forward for each part, with copies of replica 0's buffers",
        ),
        (
            any(&|job| job.settings.autocast.is_some()),
            "autocast",
            "torch.autocast also rounds parameter gradients, which a scenario's `autocast` \
             does not. Its stand-in was casts around each linear and conv2d layer",
        ),
        (
            framework == Framework::Mxnet && any(&|job| job.settings.scheduler.is_some()),
            "the scheduler",
            "MXNet has none of PyTorch's schedulers. replicheck set the rate of each step",
        ),
    ];
    let used = possible.into_iter().filter(|(used, ..)| *used);
    used.map(|(_, name, note)| StandIn { name, note }).collect()
}

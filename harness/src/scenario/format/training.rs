//! The keys of `[training]` and `[jobs.NAME]`.

use replicheck_kernels::Precision;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{OneCycle, Optimizer, Scheduler};
use crate::state::DType;
use crate::support::keys::{self, Checked, MAX_ELEMENTS, Patterns, Within};

pub const MAX_REPLICAS: usize = 65_536;

/// How a job trains.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Training {
    /// The number of replicas. They are logical: any number runs on one CPU or GPU.
    pub gpus: usize,
    pub strategy: Strategy,
    /// Samples in a batch, over all replicas. Default: all the samples.
    pub batch: Option<usize>,
    /// Each replica's part of a batch, such as [5, 1, 0, 2]. Default: the strategy's.
    pub split: Option<Vec<usize>>,
    /// Whether each epoch has a new order, drawn from the seed and the epoch.
    pub shuffle: bool,
    /// Whether a short last batch is dropped.
    pub drop_last: bool,
    pub loss: Loss,
    pub optimizer: Optimizer,
    pub scheduler: Option<Scheduler>,
    pub grad_scaler: Option<GradScaler>,
    /// The type to which linear layers, convolutions and matrix products round their inputs, weights and results.
    pub autocast: Option<HalfType>,
    /// Consecutive batches in a step.
    pub accumulate: usize,
    /// The largest norm that the gradient keeps.
    pub clip_grad_norm: Option<f64>,
    pub ema: Option<Ema>,
    /// Parameters that get no gradient and no optimizer state, such as ["conv1.*"].
    pub frozen: Patterns,
    /// Parameters that the optimizer lists first, in this order.
    pub parameter_order: Patterns,
    /// What the starting weights are drawn from. Default: the seed.
    pub init_seed: Option<u64>,
    /// Whether each replica draws its own starting weights.
    pub seed_per_replica: bool,
    /// Whether each replica has its own dropout stream.
    pub rng_per_replica: bool,
    /// Which variance the running variance takes. Default: the strategy's.
    pub running_variance: Option<Variance>,
    pub loss_weighting: Weighting,
    /// Under `ddp`, whether replica 0's buffers are sent to all before a forward.
    pub broadcast_buffers: bool,
    /// Whether replica 0's start is copied to all.
    pub init_sync: bool,
    /// Under `ddp`, false trains through `.module`: nothing is averaged or broadcast.
    pub sync_gradients: bool,
    /// Under `ddp`, true or the size of the groups of neighbours that share batch statistics.
    pub sync_batch_norm: Sharing,
    /// The gradient where replicas that share batch statistics hold different γ. Default: "exact".
    pub sync_batch_norm_gradient: Option<SyncGradient>,
}

impl Default for Training {
    fn default() -> Self {
        Self {
            gpus: 1,
            strategy: Strategy::Ddp,
            batch: None,
            split: None,
            shuffle: false,
            drop_last: true,
            loss: Loss::CrossEntropy,
            optimizer: Optimizer::default(),
            scheduler: None,
            grad_scaler: None,
            autocast: None,
            accumulate: 1,
            clip_grad_norm: None,
            ema: None,
            frozen: Patterns::default(),
            parameter_order: Patterns::default(),
            init_seed: None,
            seed_per_replica: false,
            rng_per_replica: false,
            running_variance: None,
            loss_weighting: Weighting::Replicas,
            broadcast_buffers: true,
            init_sync: true,
            sync_gradients: true,
            sync_batch_norm: Sharing::All(false),
            sync_batch_norm_gradient: None,
        }
    }
}

impl Training {
    /// The schedule, if it also sets the optimizer's momentum.
    pub fn momentum_cycle(&self) -> Option<OneCycle> {
        match self.scheduler {
            Some(Scheduler::OneCycle(cycle)) if cycle.cycle_momentum => Some(cycle),
            _ => None,
        }
    }

    /// The optimizer's state for each parameter, with `step` last if there is one.
    pub fn optimizer_slots(&self) -> Vec<&'static str> {
        // A momentum that a schedule sets needs its buffer, whatever its value is at first.
        let rule = self.optimizer.rule;
        let mut slots = self.momentum_cycle().map_or(rule, |_| rule.with_momentum(1.0)).slots();
        slots.extend(self.optimizer.counts_steps().then_some("step"));
        slots
    }

    /// Checks the values that need no knowledge of the model or the data.
    pub fn check(&self) -> Checked<()> {
        keys::between("gpus", self.gpus, 1..=MAX_REPLICAS)?;
        keys::between("accumulate", self.accumulate, 1..=65_536)?;
        self.batch.map(|batch| keys::count("batch", batch)).transpose()?;
        self.split
            .iter()
            .flatten()
            .try_for_each(|&part| keys::between("split", part, 0..=MAX_ELEMENTS).map(drop))?;
        self.optimizer.check().within("optimizer")?;
        self.scheduler.iter().try_for_each(Scheduler::check).within("scheduler")?;
        self.grad_scaler.iter().try_for_each(GradScaler::check).within("grad_scaler")?;
        self.ema.iter().try_for_each(|ema| keys::fraction("decay", ema.decay)).within("ema")?;
        keys::require(
            self.clip_grad_norm.is_none_or(|norm| norm >= 0.0),
            "clip_grad_norm",
            "be 0 or more",
        )?;
        keys::require(
            !matches!(self.sync_batch_norm, Sharing::Groups(0)),
            "sync_batch_norm",
            "be true, false, or 1 or more",
        )
    }
}

/// How replicas work together.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    /// PyTorch's DistributedDataParallel. The default.
    #[serde(alias = "DistributedDataParallel")]
    Ddp,
    /// PyTorch's nn.DataParallel.
    DataParallel,
    /// MXNet Gluon, with a default Trainer.
    Gluon,
}

/// A mean over samples.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    /// Of logits against class labels. The default.
    #[serde(alias = "CrossEntropyLoss")]
    CrossEntropy,
    /// The mean squared error.
    #[serde(alias = "MSELoss")]
    Mse,
    /// An imported module's own output `loss`.
    Model,
}

/// A 16-bit floating-point type.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum HalfType {
    #[serde(alias = "Float16", alias = "FP16", alias = "Half")]
    F16,
    #[serde(alias = "BFloat16")]
    Bf16,
}

impl HalfType {
    pub fn precision(self) -> Precision {
        match self {
            Self::F16 => Precision::F16,
            Self::Bf16 => Precision::BF16,
        }
    }

    pub fn dtype(self) -> DType {
        match self {
            Self::F16 => DType::F16,
            Self::Bf16 => DType::BF16,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Variance {
    Unbiased,
    Biased,
}

/// Under `ddp`, what counts equally in the gradient.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Weighting {
    /// Each replica, whatever its part. The default.
    Replicas,
    /// Each sample.
    Samples,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false, or the number of replicas in a group")]
pub enum Sharing {
    All(bool),
    Groups(usize),
}

/// The input gradient of SyncBatchNorm. The two are the same while replicas hold the same γ.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SyncGradient {
    /// The true gradient of the loss. The default.
    Exact,
    /// As PyTorch computes it: each replica applies its own γ to the group's sums.
    Pytorch,
}

/// PyTorch's GradScaler.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct GradScaler {
    /// What the loss is multiplied by at first.
    pub init_scale: f64,
    /// What the scale is multiplied by after `growth_interval` finite steps.
    pub growth_factor: f64,
    /// What it is multiplied by when a step is skipped.
    pub backoff_factor: f64,
    /// Finite steps in a row before the scale grows.
    pub growth_interval: usize,
}

impl Default for GradScaler {
    fn default() -> Self {
        Self {
            init_scale: 65_536.0,
            growth_factor: 2.0,
            backoff_factor: 0.5,
            growth_interval: 2000,
        }
    }
}

impl GradScaler {
    fn check(&self) -> Checked<()> {
        let scale = self.init_scale as f32;
        keys::require(
            scale > 0.0 && scale.is_finite(),
            "init_scale",
            "be above 0, and finite in f32",
        )?;
        keys::require(self.growth_factor > 1.0, "growth_factor", "be above 1")?;
        keys::require(
            self.backoff_factor > 0.0 && self.backoff_factor < 1.0,
            "backoff_factor",
            "be above 0 and below 1",
        )?;
        keys::count("growth_interval", self.growth_interval).map(drop)
    }
}

/// An exponential average of the parameters, with copied buffers, as PyTorch's AveragedModel.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Ema {
    /// The old average's weight.
    pub decay: f64,
}

impl Default for Ema {
    fn default() -> Self {
        Self { decay: 0.999 }
    }
}

//! The optimizers, with PyTorch's keys and defaults.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::support::keys::{self, Checked, Patterns, Within};

/// An optimizer, with PyTorch's keys and defaults. Default: `sgd`, with lr 0.1.
#[derive(Clone, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Optimizer {
    /// The learning rate.
    lr: Option<f64>,
    /// The fraction of a parameter that is added to its gradient, or by which AdamW shrinks it.
    weight_decay: Option<f64>,
    /// Whether the loss is made larger.
    #[serde(default)]
    pub maximize: bool,
    /// Parameters with their own settings. Each belongs to the first group that matches it.
    #[serde(default)]
    pub param_groups: Vec<GroupKeys>,
    #[serde(rename = "type")]
    #[schemars(flatten)]
    pub rule: Rule,
}

/// Some parameters, with their own settings.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GroupKeys {
    /// Patterns of parameters, such as ["*.bias", "norm*"].
    pub params: Patterns,
    /// Default: the optimizer's.
    pub lr: Option<f64>,
    /// Default: the optimizer's.
    pub weight_decay: Option<f64>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(tag = "type")]
pub enum Rule {
    Sgd(Sgd),
    RmsProp(RmsProp),
    Adam(Adam),
    AdamW(Adam),
    Adamax(Adamax),
}

/// Stochastic gradient descent.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Sgd {
    /// The fraction of the buffer that is kept.
    pub momentum: f64,
    /// The fraction of the gradient that is left out of the buffer.
    pub dampening: f64,
    /// Whether the step looks ahead.
    pub nesterov: bool,
}

/// Steps divided by the gradient's running root mean square.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RmsProp {
    /// The fraction of the mean square that is kept.
    pub alpha: f64,
    /// What is added to the divisor.
    pub eps: f64,
    /// The fraction of the buffer that is kept.
    pub momentum: f64,
    /// Whether the gradient's running mean is taken out of the divisor.
    pub centered: bool,
}

/// Adam, or AdamW.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Adam {
    /// The fractions of the two moments that are kept.
    pub betas: [f64; 2],
    /// What is added to the divisor.
    pub eps: f64,
    /// Whether the second moment's maximum is used.
    pub amsgrad: bool,
    /// Whether the decay is AdamW's.
    pub decoupled_weight_decay: bool,
}

/// Adam with the infinity norm.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Adamax {
    /// The fractions of the first moment and of the norm that are kept.
    pub betas: [f64; 2],
    /// What is added to the gradient's magnitude.
    pub eps: f64,
}

impl Default for Optimizer {
    fn default() -> Self {
        Self {
            lr: Some(0.1),
            weight_decay: None,
            maximize: false,
            param_groups: Vec::new(),
            rule: Rule::Sgd(Sgd::default()),
        }
    }
}

impl Default for RmsProp {
    fn default() -> Self {
        Self { alpha: 0.99, eps: 1e-8, momentum: 0.0, centered: false }
    }
}

impl Default for Adam {
    fn default() -> Self {
        Self { betas: [0.9, 0.999], eps: 1e-8, amsgrad: false, decoupled_weight_decay: false }
    }
}

impl Default for Adamax {
    fn default() -> Self {
        Self { betas: [0.9, 0.999], eps: 1e-8 }
    }
}

impl Rule {
    /// The rule with a schedule's value as its `momentum`, or as the first of its `betas`.
    pub fn with_momentum(mut self, value: f64) -> Self {
        match &mut self {
            Self::Sgd(Sgd { momentum, .. })
            | Self::RmsProp(RmsProp { momentum, .. })
            | Self::Adam(Adam { betas: [momentum, _], .. })
            | Self::AdamW(Adam { betas: [momentum, _], .. })
            | Self::Adamax(Adamax { betas: [momentum, _], .. }) => *momentum = value,
        }
        self
    }

    /// The tensors of a parameter's shape that it keeps, in the order that the kernel takes them.
    pub fn slots(self) -> Vec<&'static str> {
        let listed: &[(&str, bool)] = match self {
            Self::Sgd(sgd) => &[("momentum_buffer", sgd.momentum != 0.0)],
            Self::RmsProp(rms) => &[
                ("square_avg", true),
                ("grad_avg", rms.centered),
                ("momentum_buffer", rms.momentum as f32 != 0.0),
            ],
            Self::Adam(adam) | Self::AdamW(adam) => {
                &[("exp_avg", true), ("exp_avg_sq", true), ("max_exp_avg_sq", adam.amsgrad)]
            }
            Self::Adamax(_) => &[("exp_avg", true), ("exp_inf", true)],
        };
        listed.iter().filter(|(_, kept)| *kept).map(|(name, _)| *name).collect()
    }
}

impl GroupKeys {
    fn check(&self) -> Checked<()> {
        self.lr.iter().try_for_each(|&rate| keys::not_negative("lr", rate))?;
        self.weight_decay.iter().try_for_each(|&decay| keys::not_negative("weight_decay", decay))
    }
}

impl Optimizer {
    pub fn lr(&self) -> f64 {
        self.lr.unwrap_or(match self.rule {
            Rule::Sgd(_) | Rule::Adam(_) | Rule::AdamW(_) => 1e-3,
            Rule::RmsProp(_) => 1e-2,
            Rule::Adamax(_) => 2e-3,
        })
    }

    pub fn weight_decay(&self) -> f64 {
        self.weight_decay.unwrap_or(if matches!(self.rule, Rule::AdamW(_)) { 0.01 } else { 0.0 })
    }

    pub fn decouples_decay(&self) -> bool {
        matches!(self.rule, Rule::AdamW(_) | Rule::Adam(Adam { decoupled_weight_decay: true, .. }))
    }

    pub fn counts_steps(&self) -> bool {
        !matches!(self.rule, Rule::Sgd(_))
    }

    pub(super) fn check(&self) -> Checked<()> {
        keys::not_negative("lr", self.lr())?;
        keys::not_negative("weight_decay", self.weight_decay())?;
        for (index, group) in self.param_groups.iter().enumerate() {
            group.check().within(index).within("param_groups")?;
        }
        match self.rule {
            Rule::Sgd(Sgd { momentum, dampening, nesterov }) => {
                keys::not_negative("momentum", momentum)?;
                keys::fraction("dampening", dampening)?;
                keys::require(
                    !nesterov || momentum > 0.0 && dampening == 0.0,
                    "nesterov",
                    "have a `momentum`, and no `dampening`",
                )
            }
            Rule::RmsProp(RmsProp { alpha, eps, momentum, .. }) => keys::fraction("alpha", alpha)
                .and(keys::not_negative("eps", eps))
                .and(keys::not_negative("momentum", momentum)),
            Rule::Adam(Adam { betas, eps, .. })
            | Rule::AdamW(Adam { betas, eps, .. })
            | Rule::Adamax(Adamax { betas, eps }) => {
                keys::require(
                    betas.iter().all(|beta| (0.0..1.0).contains(beta)),
                    "betas",
                    "both be 0 or more, and below 1",
                )?;
                keys::not_negative("eps", eps)
            }
        }
    }
}

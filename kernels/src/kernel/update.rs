//! One optimizer step on one element. Every operation in a formula rounds on its own.

use crate::math::max;

/// An optimizer step, with its scalars computed on the host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Update {
    /// The learning rate, over the first moment's bias correction where there is one.
    pub rate: f32,
    /// The fraction of the parameter that is added to the gradient. Zero adds nothing, not 0 · ∞.
    pub weight_decay: f32,
    /// What the parameter is first multiplied by: AdamW's decay, and 1 otherwise.
    pub shrink: f32,
    /// How the gradient becomes a direction.
    pub method: Method,
}

/// An optimizer's rule. A `gain` is one minus the matching decay, subtracted in `f64`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "the fields are PyTorch's hyperparameters")]
#[non_exhaustive]
pub enum Method {
    /// No slots.
    Sgd,
    /// Slot: the momentum buffer.
    Momentum { momentum: f32, gain: f32, nesterov: bool },
    /// Slots: the mean square; the mean if `centered`; the buffer if `momentum` is not zero.
    RmsProp { alpha: f32, gain: f32, eps: f32, centered: bool, momentum: f32 },
    /// Slots: the two moments; the second's maximum if `amsgrad`. `correction` is √(1 − β₂ᵗ).
    Adam { gain1: f32, beta2: f32, gain2: f32, correction: f32, eps: f32, amsgrad: bool },
    /// Slots: the first moment and the infinity norm.
    Adamax { gain1: f32, beta2: f32, eps: f32 },
}

impl Update {
    /// The maximum number of tensors of state that a method keeps for a parameter.
    pub const MAX_SLOTS: usize = 3;

    /// The released name of [`MAX_SLOTS`](Self::MAX_SLOTS).
    #[deprecated = "use `MAX_SLOTS`"]
    pub const MOST_SLOTS: usize = Self::MAX_SLOTS;

    /// How many tensors of state this method keeps for a parameter.
    pub fn slots(&self) -> usize {
        match self.method {
            Method::Sgd => 0,
            Method::Momentum { .. } => 1,
            Method::RmsProp { centered, momentum, .. } => {
                1 + usize::from(centered) + usize::from(momentum != 0.0)
            }
            Method::Adam { amsgrad, .. } => 2 + usize::from(amsgrad),
            Method::Adamax { .. } => 2,
        }
    }

    /// Returns the new parameter, and updates its slots.
    #[inline(always)]
    pub fn apply(&self, parameter: f32, gradient: f32, slots: &mut [f32; Self::MAX_SLOTS]) -> f32 {
        let g = if self.weight_decay == 0.0 {
            gradient
        } else {
            gradient + parameter * self.weight_decay
        };
        let direction = match self.method {
            Method::Sgd => g,
            Method::Momentum { momentum, gain, nesterov } => {
                slots[0] = slots[0] * momentum + g * gain;
                if nesterov { g + slots[0] * momentum } else { slots[0] }
            }
            Method::RmsProp { alpha, gain, eps, centered, momentum } => {
                slots[0] = slots[0] * alpha + g * gain * g;
                let mut spread = slots[0];
                if centered {
                    slots[1] += (g - slots[1]) * gain;
                    spread -= slots[1] * slots[1];
                }
                let scaled = g / (spread.sqrt() + eps);
                if momentum == 0.0 {
                    scaled
                } else {
                    let buffer = if centered { &mut slots[2] } else { &mut slots[1] };
                    *buffer = *buffer * momentum + scaled;
                    *buffer
                }
            }
            Method::Adam { gain1, beta2, gain2, correction, eps, amsgrad } => {
                slots[0] += (g - slots[0]) * gain1;
                slots[1] = slots[1] * beta2 + g * gain2 * g;
                slots[2] = if amsgrad { max(slots[2], slots[1]) } else { slots[1] };
                slots[0] / (slots[2].sqrt() / correction + eps)
            }
            Method::Adamax { gain1, beta2, eps } => {
                slots[0] += (g - slots[0]) * gain1;
                slots[1] = max(slots[1] * beta2, g.abs() + eps);
                slots[0] / slots[1]
            }
        };
        parameter * self.shrink - direction * self.rate
    }
}

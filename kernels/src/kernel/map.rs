//! Element-by-element operations. Every operation in a formula rounds on its own.

use crate::math::{round_to_f16, sigmoid};

/// A floating-point type narrower than `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// IEEE half precision.
    F16,
    /// bfloat16.
    BF16,
}

/// A function of one input `a`, or of two, `a` and `b`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Map {
    /// `a` where it is positive or NaN, else +0.
    Relu,
    /// a · sigmoid(a).
    Silu,
    /// sigmoid(a).
    Sigmoid,
    /// √a.
    Sqrt,
    /// 1 / √(a + ε).
    InverseStd(f32),
    /// `a` times a constant.
    Scale(f32),
    /// `a` over a constant.
    DivideBy(f32),
    /// `a` rounded to a narrower type, ties to even.
    Round(Precision),
    /// The gradient `a` through a ReLU whose output was `b`.
    ReluBackward,
    /// The gradient `a` through a SiLU whose input was `b`.
    SiluBackward,
    /// The gradient `a` through a sigmoid whose output was `b`.
    SigmoidBackward,
    /// a + b.
    Add,
    /// a · b.
    Multiply,
    /// a / b.
    Divide,
    /// The two inputs, each times its constant, added.
    Blend(f32, f32),
    /// a + (b − a) times a constant, as in `torch.lerp`.
    Lerp(f32),
}

impl Map {
    /// Whether it reads a second input.
    pub fn is_binary(self) -> bool {
        use Map::*;
        !matches!(
            self,
            Relu | Silu | Sigmoid | Sqrt | InverseStd(_) | Scale(_) | DivideBy(_) | Round(_)
        )
    }

    /// The formula. A function of one input ignores `b`.
    #[inline(always)]
    pub fn apply(self, a: f32, b: f32) -> f32 {
        match self {
            Map::Relu if a <= 0.0 => 0.0,
            Map::Relu => a,
            Map::Silu => a * sigmoid(a),
            Map::Sigmoid => sigmoid(a),
            Map::Sqrt => a.sqrt(),
            Map::InverseStd(eps) => 1.0 / (a + eps).sqrt(),
            Map::Scale(factor) => a * factor,
            Map::DivideBy(divisor) => a / divisor,
            Map::Round(Precision::F16) => round_to_f16(a),
            Map::Round(Precision::BF16) => half::bf16::from_f32(a).to_f32(),
            Map::ReluBackward if b <= 0.0 => 0.0,
            Map::ReluBackward => a,
            Map::SiluBackward => {
                let gate = sigmoid(b);
                a * (gate * (1.0 + b * (1.0 - gate)))
            }
            Map::SigmoidBackward => a * (b * (1.0 - b)),
            Map::Add => a + b,
            Map::Multiply => a * b,
            Map::Divide => a / b,
            Map::Blend(of_a, of_b) => a * of_a + b * of_b,
            Map::Lerp(share) => a + (b - a) * share,
        }
    }
}

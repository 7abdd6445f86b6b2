//! Element-by-element operations. Every operation in a formula rounds on its own.

use crate::math::{self, round_to_f16, sigmoid};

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
    /// a · Φ(a), where Φ is the normal distribution function.
    Gelu,
    /// The approximation of [`Gelu`](Self::Gelu) with tanh.
    GeluTanh,
    /// tanh(a).
    Tanh,
    /// erf(a).
    Erf,
    /// eᵃ.
    Exp,
    /// The natural logarithm of `a`.
    Log,
    /// log(1 + a).
    Log1p,
    /// |a|.
    Abs,
    /// sin(a).
    Sin,
    /// cos(a).
    Cos,
    /// The largest whole number that is not above `a`.
    Floor,
    /// `a` raised to a low bound, then lowered to a high one. NaN stays NaN.
    Clamp(f32, f32),
    /// The gradient `a` through a ReLU whose output was `b`.
    ReluBackward,
    /// The gradient `a` through a SiLU whose input was `b`.
    SiluBackward,
    /// The gradient `a` through a sigmoid whose output was `b`.
    SigmoidBackward,
    /// The gradient `a` through [`Gelu`](Self::Gelu), whose input was `b`.
    GeluBackward,
    /// The gradient `a` through [`GeluTanh`](Self::GeluTanh), whose input was `b`.
    GeluTanhBackward,
    /// The gradient `a` through [`Erf`](Self::Erf), whose input was `b`.
    ErfBackward,
    /// The gradient `a` through [`Log1p`](Self::Log1p), whose input was `b`.
    Log1pBackward,
    /// The gradient `a` through [`Abs`](Self::Abs), whose input was `b`.
    AbsBackward,
    /// The gradient `a` through [`Sin`](Self::Sin), whose input was `b`.
    SinBackward,
    /// The gradient `a` through [`Cos`](Self::Cos), whose input was `b`.
    CosBackward,
    /// The gradient `a` through [`Tanh`](Self::Tanh), whose output was `b`.
    TanhBackward,
    /// The gradient `a` through [`Sqrt`](Self::Sqrt), whose output was `b`.
    SqrtBackward,
    /// The gradient `a` through [`Clamp`](Self::Clamp), whose output was `b`: +0 at a bound.
    ClampBackward(f32, f32),
    /// a − b.
    Subtract,
    /// 1 where a = b, else 0.
    Equal,
    /// 1 where a < b, else 0.
    Less,
    /// 1 where a ≤ b, else 0.
    LessEqual,
    /// `a` where `b` is not zero, else a constant.
    KeepWhere(f32),
    /// `a` where `b` is zero, else a constant.
    KeepUnless(f32),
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
        ) && !matches!(
            self,
            Gelu | GeluTanh | Tanh | Erf | Exp | Log | Log1p | Abs | Sin | Cos | Floor | Clamp(..)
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
            Map::Gelu => math::gelu(a),
            Map::GeluTanh => math::gelu_tanh(a),
            Map::Tanh => math::tanh(a),
            Map::Erf => math::erf(a),
            Map::Exp => math::exp(a),
            Map::Log => math::log(a),
            Map::Log1p => math::log1p(a),
            Map::Abs => a.abs(),
            Map::Sin => math::sin(a),
            Map::Cos => math::cos(a),
            Map::Floor => a.floor(),
            Map::Clamp(low, high) => {
                let raised = if a < low { low } else { a };
                if raised > high { high } else { raised }
            }
            Map::ReluBackward if b <= 0.0 => 0.0,
            Map::ReluBackward => a,
            Map::SiluBackward => {
                let gate = sigmoid(b);
                a * (gate * (1.0 + b * (1.0 - gate)))
            }
            Map::SigmoidBackward => a * (b * (1.0 - b)),
            Map::GeluBackward => a * math::gelu_slope(b),
            Map::GeluTanhBackward => a * math::gelu_tanh_slope(b),
            Map::ErfBackward => a * math::erf_slope(b),
            Map::Log1pBackward => a / (1.0 + b),
            Map::AbsBackward => a * (f32::from(b > 0.0) - f32::from(b < 0.0)),
            Map::SinBackward => a * math::cos(b),
            Map::CosBackward => a * -math::sin(b),
            Map::TanhBackward => a * (1.0 - b * b),
            Map::SqrtBackward => a / (b + b),
            Map::ClampBackward(low, high) if (b <= low) | (b >= high) => 0.0,
            Map::ClampBackward(..) => a,
            Map::Subtract => a - b,
            Map::Equal => f32::from(a == b),
            Map::Less => f32::from(a < b),
            Map::LessEqual => f32::from(a <= b),
            Map::KeepWhere(other) if b == 0.0 => other,
            Map::KeepUnless(other) if b != 0.0 => other,
            Map::KeepWhere(_) | Map::KeepUnless(_) => a,
            Map::Add => a + b,
            Map::Multiply => a * b,
            Map::Divide => a / b,
            Map::Blend(of_a, of_b) => a * of_a + b * of_b,
            Map::Lerp(share) => a + (b - a) * share,
        }
    }
}

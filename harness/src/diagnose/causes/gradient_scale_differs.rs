//! The gradients of two runs differ by a factor.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::observations::{How, Scale};
use crate::finding::{Cause, Description, Fix, wording};

impl Cause {
    pub(crate) const GRADIENT_SCALE_DIFFERS: Self = Self::new(&Description {
        id: "gradient-scale-differs",
        title: "the gradients differ by a factor",
        signature: "With the same weights, the gradients that the optimizers of two runs get agree \
            in direction and differ by a factor: for the whole model, for some layers, or for each \
            shard.",
        meaning: "A loss that is not divided by the number of accumulated passes, or a sum where \
            DDP takes a mean, scales the whole gradient. Clipping by the norm of one shard or one \
            pass does so by another factor in each step. With SGD that is another learning rate. \
            Adam hides most of it, but not from clipping or from its `eps`.",
        fix: Fix::Anywhere(
            "Make the loss a mean over the whole batch, and remember that DDP divides by the \
                number of ranks. Clip once for each step, by the norm over all shards.",
        ),
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let [subject, reference] = case.labels;
    Ok(case.varied(|at, found| {
        let How::Scale(Scale { factors, is_whole, by_shard, steps }) = found.how else {
            return None;
        };
        let [low, high] = factors.map(factor);
        let factor = if low == high { low } else { format!("from {low} to {high}") };
        let when =
            steps.map_or(format!("In {at}"), |steps| format!("On average over {steps} steps"));
        let which = match is_whole {
            true => "the gradient is".into(),
            false => format!("in {}, the gradient is", wording::tensors(&found.tensors)),
        };
        let shards = if by_shard { " Each shard has its own factor." } else { "" };
        Some(format!(
            "{when}, {which} {factor} times as large in {subject} as in {reference}.{shards}"
        ))
    }))
}

/// With the digits that tell it from 1.
fn factor(value: f64) -> String {
    let digits = (2.0 - (value - 1.0).abs().min(value).log10().floor()).clamp(1.0, 8.0) as usize;
    format!("{value:.digits$}").trim_end_matches('0').trim_end_matches('.').into()
}

//! Cross-entropy over each sample's logits.

use super::sums;
use crate::Planes;
use crate::kernel::index_below;
use crate::math::{exp, ln};

pub fn cross_entropy(
    classes: usize,
    logits: &[f32],
    labels: &[f32],
    weights: &[f32],
) -> [Vec<f32>; 3] {
    let [mut losses, mut hits, mut gradient] = [const { Vec::new() }; 3];
    for ((row, &label), &weight) in logits.chunks(classes).zip(labels).zip(weights) {
        let Some(label) = index_below(label, classes) else {
            losses.push(f32::NAN);
            hits.push(0.0);
            gradient.resize(gradient.len() + classes, f32::NAN);
            continue;
        };
        // The first NaN if there is one, else the first of the largest.
        let beats = |class: usize, best: usize| {
            !row[best].is_nan() && (row[class] > row[best] || row[class].is_nan())
        };
        let best =
            (1..classes).fold(0, |best, class| if beats(class, best) { class } else { best });
        let powers: Vec<f32> = row.iter().map(|logit| exp(logit - row[best])).collect();
        let total = sums::by_channel(Planes::rows(1, classes), |_, class| powers[class])[0];
        losses.push(ln(total) - (row[label] - row[best]));
        hits.push(f32::from(best == label));
        gradient.extend(
            (0..classes).map(|class| (powers[class] / total - f32::from(class == label)) * weight),
        );
    }
    [losses, hits, gradient]
}

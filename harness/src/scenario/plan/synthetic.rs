//! Data that is drawn from the seed, and that a model can learn.

use crate::model::Model;
use crate::state::{Array, DType};
use crate::support::random::Key;

/// Inputs and labels. A sample is noise, on its class's pattern, on its class's level for each
/// channel: the levels survive pooling, and the pattern separates the classes in a single channel.
pub fn draw(model: &Model, samples: usize, seed: u64, purpose: &str) -> (Array, Vec<f32>) {
    let (classes, shape) = (model.classes(), &model.inputs[0].shape);
    let [of_label, of_noise] = [0, 1].map(|part| Key::new(seed, purpose, &[part]));
    let mut stream = of_label.stream(0);
    let labels: Vec<f32> = (0..samples).map(|_| stream.below(classes) as f32).collect();

    let (of_class, drawn) = (Key::new(seed, "class", &[]), labels.clone());
    let (channels, size) =
        (shape.first().copied().unwrap_or(1), shape.iter().skip(1).product::<usize>());
    let make = move || {
        let mut bytes = Vec::with_capacity(4 * samples * channels * size);
        for (sample, &label) in drawn.iter().enumerate() {
            let (mut class, mut noise) = (of_class.stream(label as usize), of_noise.stream(sample));
            for _ in 0..channels {
                let level = class.signed();
                (0..size).for_each(|_| {
                    bytes.extend((level + class.signed() + noise.signed()).to_le_bytes())
                });
            }
        }
        bytes
    };
    (Array::made(DType::F32, &[&[samples], &shape[..]].concat(), make), labels)
}

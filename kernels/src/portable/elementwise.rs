//! Element-wise kernels.

use crate::Update;

pub fn update(
    update: &Update,
    parameter: &[f32],
    gradient: &[f32],
    slots: &[&[f32]],
) -> Vec<Vec<f32>> {
    let mut outputs = vec![Vec::with_capacity(parameter.len()); 1 + slots.len()];
    for at in 0..parameter.len() {
        let mut state =
            std::array::from_fn(|slot| slots.get(slot).map_or(0.0, |values| values[at]));
        outputs[0].push(update.apply(parameter[at], gradient[at], &mut state));
        for (output, value) in outputs[1..].iter_mut().zip(state) {
            output.push(value);
        }
    }
    outputs
}

pub fn gather(table: &[f32], rows: &[u32], width: usize) -> Vec<f32> {
    rows.iter().flat_map(|&row| &table[row as usize * width..][..width]).copied().collect()
}

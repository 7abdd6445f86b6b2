//! One batch: each replica's samples and dropout masks.

use crate::support::random::Key;

pub struct Feed {
    /// The samples' indices in the data, replica after replica.
    pub samples: Vec<u32>,
    /// How many each replica takes.
    pub parts: Vec<usize>,
    pub seed: u64,
    /// Each replica's dropout stream, and how many batches it has drawn masks for.
    pub draws: Vec<[u64; 2]>,
}

impl Feed {
    /// The factor for each element of the whole batch, in the dropout layer with this number.
    pub fn mask(&self, layer: usize, p: f64, width: usize) -> Vec<f32> {
        let kept = (1.0 / (1.0 - p)) as f32;
        let mut mask = Vec::with_capacity(self.samples.len() * width);
        let mut position = 0;
        for (&part, &[stream, draws]) in self.parts.iter().zip(&self.draws) {
            let key = Key::new(self.seed, "dropout", &[stream, draws, layer as u64]);
            for mut stream in (position..position + part).map(|position| key.stream(position)) {
                mask.extend(
                    (0..width).map(|_| if f64::from(stream.unit()) < p { 0.0 } else { kept }),
                );
            }
            position += part;
        }
        mask
    }

    /// A value for each sample, from one for each replica.
    pub fn by_sample<T: Clone>(&self, by_replica: impl IntoIterator<Item = T>) -> Vec<T> {
        by_replica
            .into_iter()
            .zip(&self.parts)
            .flat_map(|(value, &part)| std::iter::repeat_n(value, part))
            .collect()
    }
}

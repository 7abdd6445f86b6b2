//! One batch: each replica's samples and random numbers.

use rayon::prelude::*;

use crate::model::Draw;
use crate::support::random::{Key, Stream};

/// The elements that are worth a thread's time.
const TASK: usize = 1 << 15;

pub struct Feed {
    /// The samples' indices in the data, replica after replica.
    pub samples: Vec<u32>,
    /// How many each replica takes.
    pub parts: Vec<usize>,
    pub seed: u64,
    /// Each replica's random stream, and how many batches it has drawn for.
    pub draws: Vec<[u64; 2]>,
}

impl Feed {
    /// The whole batch's values of the draw with this number in the training graph.
    pub fn draw(&self, number: usize, draw: Draw, width: usize) -> Vec<f32> {
        let key = |&[stream, draws]: &[u64; 2]| {
            Key::new(self.seed, "dropout", &[stream, draws, number as u64])
        };
        let keys = self.by_sample(self.draws.iter().map(key));
        drawn(draw, keys.len(), width, |position| keys[position].stream(position))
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

/// The values of a draw in the evaluation graph. A sample of the data gets the same ones each time.
pub fn draw_in_evaluation(
    seed: u64,
    samples: &[u32],
    number: usize,
    draw: Draw,
    width: usize,
) -> Vec<f32> {
    let key = Key::new(seed, "evaluation", &[number as u64]);
    drawn(draw, samples.len(), width, |position| key.stream(samples[position] as usize))
}

fn drawn(
    draw: Draw,
    samples: usize,
    width: usize,
    stream: impl Fn(usize) -> Stream + Sync,
) -> Vec<f32> {
    let mut values = vec![0.0; samples * width];
    let rows = values.par_chunks_mut(width).with_min_len(TASK.div_ceil(width)).enumerate();
    rows.for_each(|(position, row)| match (draw, stream(position)) {
        (Draw::Uniform, mut stream) => stream.fill_units(row, |unit| unit),
        (Draw::Normal, mut stream) => row.fill_with(|| stream.normal()),
        (Draw::Dropout(p), mut stream) => {
            let kept = (1.0 / (1.0 - p)) as f32;
            stream.fill_units(row, |unit| if f64::from(unit) < p { 0.0 } else { kept });
        }
    });
    values
}

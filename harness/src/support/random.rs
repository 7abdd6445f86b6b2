//! Random numbers that depend on what they are for, and on nothing drawn before.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use replicheck_kernels::math;

/// A family of streams: one seed's, for one purpose.
#[derive(Clone, Copy)]
pub struct Key([u8; 32]);

impl Key {
    pub fn new(seed: u64, purpose: &str, counters: &[u64]) -> Self {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&seed.to_le_bytes()).update(purpose.as_bytes()).update(&[0]);
        counters.iter().for_each(|counter| _ = hasher.update(&counter.to_le_bytes()));
        Self(hasher.finalize().into())
    }

    /// The stream of one sample, class or replica.
    pub fn stream(self, index: usize) -> Stream {
        let mut generator = ChaCha8Rng::from_seed(self.0);
        generator.set_stream(index as u64);
        Stream(generator)
    }
}

/// Conversions are ours, since a library's may change between its versions.
pub struct Stream(ChaCha8Rng);

impl Stream {
    pub fn bits(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// Uniform in [0, 1), from a word's upper 24 bits.
    pub fn unit(&mut self) -> f32 {
        unit(self.0.next_u32())
    }

    /// Sets each element to `convert` of the next [`unit`](Self::unit).
    pub fn fill_units(&mut self, values: &mut [f32], convert: impl Fn(f32) -> f32) {
        self.0.fill_bytes(bytemuck::cast_slice_mut(values));
        for value in values {
            *value = convert(unit(u32::from_le(value.to_bits())));
        }
    }

    /// Standard normal, by the Box–Muller transform of two words.
    pub fn normal(&mut self) -> f32 {
        let radius = (-2.0 * math::ln(1.0 - self.unit())).sqrt();
        radius * math::cos(std::f32::consts::TAU * self.unit())
    }

    /// Uniform in [−1, 1).
    pub fn signed(&mut self) -> f32 {
        self.unit() * 2.0 - 1.0
    }

    /// Uniform among the numbers below `bound`.
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.bits()) * bound as u128) >> 64) as usize
    }

    /// The numbers below `count`, in a uniformly drawn order.
    pub fn permutation(&mut self, count: usize) -> Vec<u32> {
        let mut order: Vec<u32> = (0..count as u32).collect();
        for index in 1..count {
            order.swap(index, self.below(index + 1));
        }
        order
    }
}

fn unit(word: u32) -> f32 {
    (word >> 8) as f32 / 16_777_216.0
}

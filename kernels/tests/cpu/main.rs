//! The CPU device gives the portable device's bits, and those bits are accurate, the same on every
//! platform, and the same for every split of a batch.

mod accuracy;
mod functions;
mod invalid;
mod same_bits;
mod splits;
mod version_one;

use proptest::test_runner::{Config, RngSeed};

/// The same cases in every run, unless `PROPTEST_CASES` or `PROPTEST_RNG_SEED` asks for others.
fn seeded(cases: u32) -> Config {
    let default = Config::default();
    let asked = |variable| std::env::var_os(variable).is_some();
    Config {
        cases: if asked("PROPTEST_CASES") { default.cases } else { cases },
        rng_seed: if asked("PROPTEST_RNG_SEED") { default.rng_seed } else { RngSeed::Fixed(1) },
        failure_persistence: None,
        ..default
    }
}

//! The rules that Seawall's edge and origin must agree on. No I/O and no clock; builds for wasm.

pub mod cors;
pub mod freshness;
pub mod ids;
pub mod keys;
pub mod limits;
pub mod problem;
pub mod register;
pub mod token;
pub mod url;
pub mod wire;

/// Property tests run from a fixed seed, so that a failure repeats.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

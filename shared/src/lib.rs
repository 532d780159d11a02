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

/// The `<seawall-like>` element, which both tiers serve at `/v1/button.js`.
pub const BUTTON_JS: &str = include_str!("../assets/button.js");

/// The `Content-Type` of [`BUTTON_JS`], and of any other script.
pub const SCRIPT_TYPE: &str = "text/javascript; charset=utf-8";

/// Property tests run from a fixed seed, so that a failure repeats.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

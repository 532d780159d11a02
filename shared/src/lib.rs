//! Seawall's rules that need no I/O and no clock. It builds for wasm.
//!
//! Programs use it through what `seawall-origin` re-exports. What is hidden here is for the edge and the origin alone,
//! and may change in any release.

#[doc(hidden)]
pub mod address;
#[doc(hidden)]
pub mod bodies;
#[doc(hidden)]
pub mod cors;
#[doc(hidden)]
pub mod freshness;
pub mod ids;
#[doc(hidden)]
pub mod ignored;
#[doc(hidden)]
pub mod jwks;
#[doc(hidden)]
pub mod keys;
#[doc(hidden)]
pub mod lanes;
#[doc(hidden)]
pub mod limits;
pub mod problem;
#[doc(hidden)]
pub mod register;
#[doc(hidden)]
pub mod token;
#[doc(hidden)]
pub mod url;
#[doc(hidden)]
pub mod wire;

/// The `<seawall-like>` element, which both tiers serve at `/v1/button.js`.
#[doc(hidden)]
pub const BUTTON_JS: &str = include_str!("../assets/button.js");

/// The `Content-Type` of [`BUTTON_JS`], and of any other script.
#[doc(hidden)]
pub const SCRIPT_TYPE: &str = "text/javascript; charset=utf-8";

/// Property tests run from a fixed seed, so that a failure repeats.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

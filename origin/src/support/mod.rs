//! Small mechanisms that know nothing of likes or items.

pub mod batcher;
pub mod breaker;
pub mod clock;
mod defence;
mod error;
pub mod finding;
pub mod hash;
pub mod pace;
pub mod roster;
#[cfg(test)]
pub mod simulation;
pub mod tasks;

use seawall_shared::problem::Problem;

pub use self::defence::Defence;
pub use self::error::{Reported, StoreError, StoreResult, within};

/// Chooses the cryptography behind every TLS connection, unless the program that we are part of already has.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with nothing more than a C compiler")]
pub fn prepare_tls() {
    _ = rustls::crypto::ring::default_provider().install_default();
}

/// A value that no other call, on any origin, will produce: 16 hex digits.
pub fn unique_token() -> String {
    format!("{:016x}", fastrand::u64(..))
}

/// Adds up to half again at random, so that keys written together do not expire together.
pub fn jittered_ms(ttl: std::time::Duration) -> u64 {
    let ms = clock::millis(ttl).max(1);
    ms + fastrand::u64(..=ms / 2)
}

/// Collects values by key, in the order of the keys.
pub fn grouped<K: Ord, V>(pairs: impl IntoIterator<Item = (K, V)>) -> std::collections::BTreeMap<K, Vec<V>> {
    let mut groups = std::collections::BTreeMap::<K, Vec<V>>::new();
    for (key, value) in pairs {
        groups.entry(key).or_default().push(value);
    }
    groups
}

/// One answer for each question. Those that have none yet are asked together, unless there are none.
pub async fn fill_gaps<Q, A, F: Future<Output = Vec<A>>>(
    questions: impl IntoIterator<Item = Q>,
    known: Vec<Option<A>>,
    ask: impl FnOnce(Vec<Q>) -> F,
) -> Vec<A> {
    let open = Vec::from_iter(questions.into_iter().zip(&known).filter(|(_, known)| known.is_none()).map(|(it, _)| it));
    let mut found = if open.is_empty() { Vec::new() } else { ask(open).await }.into_iter();
    known.into_iter().filter_map(|known| known.or_else(|| found.next())).collect()
}

/// The result of a batch of one.
pub fn only<T>(mut results: Vec<Result<T, Problem>>) -> Result<T, Problem> {
    results.pop().unwrap_or_else(|| Err(Problem::unavailable("the request got no result")))
}

/// Property tests run from a fixed seed, so that a failure repeats.
#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

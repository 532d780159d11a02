//! Connections to Redis and MySQL. Every call has a timeout and goes through a circuit breaker.

pub mod breaker;
mod connect;
mod error;
pub mod format;
pub mod mysql;
pub mod redis;

pub use connect::Stores;
pub use error::{Reported, StoreError, StoreResult};

/// Chooses the cryptography behind every TLS connection, unless the program that we are part of already has.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with nothing more than a C compiler")]
pub fn prepare_tls() {
    _ = rustls::crypto::ring::default_provider().install_default();
}

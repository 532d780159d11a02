//! The only folders that know a store. Every call has a timeout, and every server that a request can wait for has a circuit breaker.

#[cfg(feature = "kafka")]
pub mod kafka;
pub mod mysql;
pub mod redis;
#[cfg(test)]
pub mod simulated;
pub mod sqlite;
pub mod web;

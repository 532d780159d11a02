//! Cargo wants a target. Only the dependencies are built.

//! The hash tables of the protocol. In tests their order is the same in every run, so that a simulation repeats.

#[cfg(not(test))]
pub type Hasher = foldhash::fast::RandomState;
#[cfg(test)]
pub type Hasher = foldhash::fast::FixedState;

pub type HashMap<K, V> = std::collections::HashMap<K, V, Hasher>;
pub type HashSet<T> = std::collections::HashSet<T, Hasher>;
